//! Reads the leaves of a plan: a table's Parquet files, or source files with their folders' values and `_metadata`.

use std::cell::RefCell;
use std::io::Read;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use sluice_builtins::{Env, cast_value};
use sluice_model::{
    Body, CastMode, Error, Field, FileSource, Format, Location, ObjectInfo, Result, Rows, SourceSchema, Type, Value,
    Zone, same_name,
};

use crate::array::batch::unread;
use crate::array::conform::Conform;
use crate::array::{Batch, Batches, column};
use crate::formats::parquet::Decoder;
use crate::formats::rescue::ParquetReader;
use crate::formats::text;
use crate::io::Storage;
use crate::io::read_ahead::{ReadAhead, decode_ahead};
use crate::io::skipping::Filters;
use crate::query::run::deferred;

/// What Hadoop escapes in a path's URI.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub fn stored(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
) -> Result<Batches<'static>> {
    stored_where(storage, rows, columns, needed, &Filters::default())
}

/// Leaves out the files in which no row can pass the filters.
pub fn stored_where(
    storage: &Arc<dyn Storage>,
    rows: &[Rows],
    columns: &[Field],
    needed: &[bool],
    filters: &Filters,
) -> Result<Batches<'static>> {
    let (mut files, mut sizes) = (Vec::new(), Vec::new());
    for rows in rows.iter().filter(|rows| !rows.files.is_empty()) {
        let conform = Conform::new(&rows.layout.columns, columns)?;
        let shared = Rc::new((rows.layout.clone(), conform.needed(needed), conform));
        for file in rows.files.iter().filter(|file| filters.admit_stored(file, &rows.layout, columns)) {
            files.push((file.location.clone(), file.partition.clone(), shared.clone()));
            sizes.push((file.location.clone(), file.bytes));
        }
    }
    let contents = files.into_iter().zip(ReadAhead::new(storage, sizes.into_iter()));
    Ok(Box::new(contents.flat_map(move |((location, partition, shared), bytes)| {
        deferred(move || {
            let (layout, needed, _) = &*shared;
            let decoder = Decoder::by_id(bytes?, layout, needed, &partition);
            let batches = decode_ahead(decoder.map_err(|error| error.in_file(&location))?)?;
            Ok(Box::new(batches.map(move |batch| shared.2.apply(&batch.map_err(|error| error.in_file(&location))?))))
        })
    })))
}

pub fn files(
    storage: &Arc<dyn Storage>,
    source: &Arc<FileSource>,
    files: &[ObjectInfo],
    needed: &[bool],
    filters: &Filters,
    env: &Rc<Env>,
    notices: &Rc<RefCell<Vec<String>>>,
) -> Batches<'static> {
    let shared = Rc::new((storage.clone(), source.clone(), needed.to_vec(), env.clone(), notices.clone()));
    let admitted = |location: &Location| filters.admit_source(|at| from_folders(source, location, env.zone)(at)?.ok());
    let locations: Vec<_> = files.iter().map(|file| file.location.clone()).filter(admitted).collect();
    Box::new(locations.into_iter().flat_map(move |location| {
        let shared = shared.clone();
        deferred(move || {
            let (storage, source, needed, env, _) = &*shared;
            let Some((info, body)) = storage.fetch(&location)? else { return Ok(Box::new(std::iter::empty())) };
            let mut file =
                SourceFile::open(source, &info, &body, needed, env).map_err(|error| error.in_file(&location))?;
            Ok(Box::new(std::iter::from_fn(move || {
                let piece = file.next().map_err(|error| error.in_file(&location)).transpose();
                if piece.is_none() {
                    shared.4.borrow_mut().extend(file.notices().iter().map(|notice| format!("{location}: {notice}")));
                }
                piece.map(|piece| piece.map(|(batch, _)| batch))
            })))
        })
    }))
}

pub fn whole(body: &Body) -> Result<Bytes> {
    let mut bytes = Vec::new();
    body.open().and_then(|mut reader| reader.read_to_end(&mut bytes)).map_err(Error::outage)?;
    Ok(bytes.into())
}

enum Content {
    Text(Box<dyn text::Reader>),
    Parquet(Box<ParquetReader>),
    Empty,
}

enum Column {
    /// The next of the file's own.
    Inside,
    Constant(Value, Type),
    Unread,
}

/// One source file, as batches of [`FileSource::columns`].
pub struct SourceFile {
    content: Content,
    columns: Vec<Column>,
    /// Keeps a scratch file in place.
    _body: Body,
}

impl SourceFile {
    pub fn open(source: &FileSource, info: &ObjectInfo, body: &Body, needed: &[bool], env: &Rc<Env>) -> Result<Self> {
        let folder_value = from_folders(source, &info.location, env.zone);
        let (mut inner, mut inner_needed, mut columns) = (source.clone(), Vec::new(), Vec::new());
        inner.schema = SourceSchema::default();
        let fields = source.schema.data.iter().chain(&source.schema.partitions);
        for (at, field) in fields.enumerate() {
            columns.push(match folder_value(at) {
                None => {
                    inner.schema.data.push(field.clone());
                    inner_needed.push(needed[at]);
                    Column::Inside
                }
                Some(value) => {
                    inner.schema.partitions.push(field.clone());
                    Column::Constant(value?, field.ty.clone())
                }
            });
        }
        columns.push(match needed.last() {
            Some(true) => Column::Constant(metadata(info), FileSource::metadata_type()),
            _ => Column::Unread,
        });
        let path = file_path(info);
        let content = match source.format {
            Format::Parquet if info.size == 0 => Content::Empty,
            Format::Parquet => {
                Content::Parquet(Box::new(ParquetReader::open(&inner, &path, whole(body)?, inner_needed, env.clone())?))
            }
            _ => Content::Text(text::open(&inner, &path, body.open().map_err(Error::outage)?, env.clone())?),
        };
        Ok(Self { content, columns, _body: body.clone() })
    }

    /// A batch, with the line of each row if the file is text.
    pub fn next(&mut self) -> Result<Option<(Batch, Vec<u64>)>> {
        let piece = match &mut self.content {
            Content::Text(reader) => {
                reader.next()?.map(|piece| (Batch { columns: piece.columns, height: piece.lines.len() }, piece.lines))
            }
            Content::Parquet(reader) => reader.next()?.map(|batch| (batch, Vec::new())),
            Content::Empty => None,
        };
        let Some((Batch { columns, height }, lines)) = piece else { return Ok(None) };
        let mut inside = columns.into_iter();
        let columns = self.columns.iter().map(|column| match column {
            Column::Inside => inside.next().ok_or_else(|| Error::internal("a reader gave too few columns")),
            Column::Constant(value, ty) => column::repeat(value, ty, height),
            Column::Unread => Ok(unread(height)),
        });
        Ok(Some((Batch { columns: columns.collect::<Result<_>>()?, height }, lines)))
    }

    pub fn notices(&self) -> Vec<String> {
        match &self.content {
            Content::Text(reader) => reader.notices(),
            Content::Parquet(reader) => reader.notice().into_iter().collect(),
            Content::Empty => Vec::new(),
        }
    }
}

/// The value that a file's `key=value` folders give a column. None for one that does not come from them.
fn from_folders(source: &FileSource, location: &Location, zone: Zone) -> impl Fn(usize) -> Option<Result<Value>> {
    let (SourceSchema { data, partitions }, folders) = (&source.schema, source.partition_values(location));
    move |column| {
        let field = data.iter().chain(partitions).nth(column)?;
        let folder = folders.iter().rfind(|(key, _)| same_name(key, &field.name));
        let text = folder.map(|(_, text)| text.clone()).or((column >= data.len()).then_some(None))?;
        Some(cast_value(text.into(), &Type::String, &field.ty, CastMode::Ansi, zone))
    }
}

fn file_path(info: &ObjectInfo) -> String {
    let escape =
        |c: char| if c.is_ascii() { utf8_percent_encode(&c.to_string(), ESCAPED).to_string() } else { c.to_string() };
    let uri: String = info.location.as_str().chars().map(escape).collect();
    if info.location.is_s3() { uri } else { format!("file:{uri}") }
}

fn metadata(info: &ObjectInfo) -> Value {
    let (path, size) = (file_path(info), Value::Int(info.size as i64));
    let name = path.rsplit('/').next().unwrap_or_default().to_owned();
    let modified = info.modified - info.modified.rem_euclid(1000);
    Value::List(vec![path.into(), name.into(), size.clone(), 0.into(), size, modified.into()])
}
