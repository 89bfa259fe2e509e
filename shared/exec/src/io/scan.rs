//! Reads the leaves of a plan: a table's Parquet files, or a source's files.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use sluice_builtins::Env;
use sluice_model::{DataFile, Field, FileSource, Layout, Location, ObjectInfo, Result, Rows};

use crate::array::Batches;
use crate::array::batch::deferred;
use crate::array::conform::Conform;
use crate::formats::parquet::Decoder;
use crate::io::Storage;
use crate::io::read_ahead::{ReadAhead, decode_ahead};
use crate::io::skipping::Filters;
use crate::io::source_file::{SourceFile, from_folders};

/// How the files of one layout are read as the wanted columns.
struct StoredScan {
    layout: Layout,
    /// Of the layout's columns.
    needed: Vec<bool>,
    conform: Conform,
    columns: Vec<Field>,
    filters: Filters,
}

impl StoredScan {
    fn read(self: Rc<Self>, file: DataFile, bytes: Bytes) -> Result<Batches<'static>> {
        let decoder = Decoder::by_id(bytes, &self.layout, &self.needed, &file.partition);
        let mut decoder = decoder.map_err(|error| error.in_file(&file.location))?;
        decoder.retain_groups(|rows, stats| self.filters.admit_rows(rows, &self.layout, &self.columns, stats));

        let batches = decode_ahead(decoder);
        Ok(Box::new(
            batches.map(move |batch| self.conform.apply(&batch.map_err(|error| error.in_file(&file.location))?)),
        ))
    }
}

pub fn stored(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
) -> Result<Batches<'static>> {
    stored_where(storage, rows, columns, needed, &Filters::default())
}

/// For rows that were staged from source files, whose stream may have widened its types since.
pub fn staged(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
) -> Result<Batches<'static>> {
    let conform = |layout: &Layout| Ok(Conform::converting(&layout.columns, columns));
    scan(storage, rows, columns, needed, conform, &Filters::default())
}

/// Leaves out the files and row groups in which no row can pass the filters.
pub fn stored_where(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
    filters: &Filters,
) -> Result<Batches<'static>> {
    let conform = |layout: &Layout| Conform::new(&layout.columns, columns);
    scan(storage, rows, columns, needed, conform, filters)
}

fn scan(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
    conform: impl Fn(&Layout) -> Result<Conform>,
    filters: &Filters,
) -> Result<Batches<'static>> {
    let mut files = Vec::new();
    for rows in rows.iter().filter(|rows| !rows.files.is_empty()) {
        let conform = conform(&rows.layout)?;
        let scan = Rc::new(StoredScan {
            layout: rows.layout.clone(),
            needed: conform.needed(needed),
            conform,
            columns: columns.to_vec(),
            filters: filters.clone(),
        });
        let admitted = rows.files.iter().filter(|file| filters.admit_stored(file, &rows.layout, columns));
        files.extend(admitted.map(|file| (scan.clone(), file.clone())));
    }

    let contents = ReadAhead::new(storage, files.iter().map(|(_, file)| (file.location.clone(), file.bytes)));
    let read = |((scan, file), bytes): ((Rc<StoredScan>, _), Result<_>)| deferred(move || scan.read(file, bytes?));
    Ok(Box::new(files.into_iter().zip(contents).flat_map(read)))
}

/// A batch read of a source.
pub struct SourceScan {
    pub storage: Arc<dyn Storage>,
    pub source: Arc<FileSource>,
    pub needed: Vec<bool>,
    pub env: Rc<Env>,
    /// Takes each file's notices once all of it is read.
    pub notices: Rc<RefCell<Vec<String>>>,
}

impl SourceScan {
    /// Leaves out the files whose `key=value` folders cannot pass the filters.
    pub fn read(self, files: &[ObjectInfo], filters: &Filters) -> Batches<'static> {
        let is_admitted = |location: &Location| {
            let folder_value = from_folders(&self.source, location, self.env.zone);
            filters.admit_source(|at| folder_value(at)?.ok())
        };
        let locations: Vec<_> = files.iter().map(|file| file.location.clone()).filter(is_admitted).collect();

        let scan = Rc::new(self);
        Box::new(locations.into_iter().flat_map(move |location| {
            let scan = scan.clone();
            deferred(move || scan.read_file(location))
        }))
    }

    fn read_file(self: Rc<Self>, location: Location) -> Result<Batches<'static>> {
        let fetched = self.storage.fetch(&location).map_err(|error| error.in_file(&location))?;
        let Some((info, body)) = fetched else { return Ok(Box::new(std::iter::empty())) };
        let opened = SourceFile::open(&self.source, &info, &body, &self.needed, &self.env);
        let mut file = opened.map_err(|error| error.in_file(&location))?;

        Ok(Box::new(std::iter::from_fn(move || {
            let piece = file.next().map_err(|error| error.in_file(&location)).transpose();
            if piece.is_none() {
                self.notices.borrow_mut().extend(file.notices().iter().map(|notice| format!("{location}: {notice}")));
            }
            piece.map(|piece| piece.map(|piece| piece.batch))
        })))
    }
}
