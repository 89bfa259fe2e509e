//! Auto Loader's rescued data: the values of a row that have no column, or do not fit theirs, kept as JSON.

use std::rc::Rc;

use bytes::Bytes;
use sluice_builtins::Env;
use sluice_builtins::json::{quote, write};
use sluice_model::{Drift, Error, Field, FileSource, ReadOptions, Result, SourceSchema, Type, Value, find_field};

use crate::array::{Batch, column};
use crate::formats::parquet::{self, Decoder};

pub struct Rescue {
    /// The data column that takes the JSON.
    pub column: Option<usize>,
    refuses_new_columns: bool,
    schema: SourceSchema,
    /// The last member, which names the file.
    origin: String,
    /// Those of the row so far, each with a comma after it.
    members: String,
}

impl Rescue {
    pub fn new(source: &FileSource, path: &str) -> Self {
        Self {
            column: source.rescued_column(),
            refuses_new_columns: source.options.refuses_new_columns,
            schema: source.schema.clone(),
            origin: format!("\"_file_path\":{}", quote(path)),
            members: String::new(),
        }
    }

    /// Whether it must hear of the columns that the schema lacks.
    pub fn is_active(&self) -> bool {
        self.column.is_some() || self.refuses_new_columns
    }

    /// Whether to rescue a column of the file that filled none of the schema's. It may refuse the file instead.
    pub fn wants(&self, name: &str) -> Result<bool> {
        if !self.is_active() || find_field(&self.schema.partitions, name).is_some() {
            return Ok(false);
        }
        if self.refuses_new_columns && find_field(&self.schema.data, name).is_none() {
            let shown: String = name.chars().take(100).collect();
            return Err(Error::new("UNKNOWN_FIELD_EXCEPTION", format!("the file has the new column `{shown}`"))
                .advise("Add it to the schema or to `schemaHints`, or set another `schemaEvolutionMode`."));
        }
        Ok(self.column.is_some())
    }

    pub fn add(&mut self, name: &str, json: &str) {
        if json != "null" {
            self.members.extend([quote(name).as_str(), ":", json, ","]);
        }
    }

    /// Ends a row. None if nothing of it was rescued.
    pub fn take(&mut self) -> Option<String> {
        let members = std::mem::take(&mut self.members);
        (!members.is_empty()).then(|| format!("{{{members}{}}}", self.origin))
    }
}

/// A source's Parquet file, as batches of its `schema.data`.
pub struct ParquetReader {
    decoder: Decoder,
    columns: Vec<Field>,
    /// The columns for which the file has a type that does not fit. They are null.
    misfits: Vec<usize>,
    /// The file's columns that are rescued. The decoder gives them after the schema's.
    strays: Vec<Field>,
    rescue: Rescue,
    env: Rc<Env>,
}

impl ParquetReader {
    pub fn open(source: &FileSource, path: &str, bytes: Bytes, mut needed: Vec<bool>, env: Rc<Env>) -> Result<Self> {
        let (columns, rescue) = (source.schema.data.clone(), Rescue::new(source, path));
        let (mut misfits, mut strays) = (Vec::new(), Vec::new());
        let in_file = if rescue.is_active() { parquet::schema(&bytes)? } else { Vec::new() };
        for found in in_file {
            let rescued = match find_field(&columns, &found.name).filter(|at| Some(*at) != rescue.column) {
                None => rescue.wants(&found.name)?,
                Some(at) if rescue.column.is_none() || columns[at].ty == found.ty => false,
                Some(at) if Decoder::by_name(bytes.clone(), &columns[at..=at], &[true]).is_err() => {
                    misfits.push(at);
                    true
                }
                Some(at) => exceeds(&found.ty, &columns[at].ty),
            };
            if rescued {
                strays.push(found);
            }
        }
        for at in misfits.iter().chain(&rescue.column) {
            needed[*at] = false;
        }
        needed.resize(columns.len() + strays.len(), true);
        let decoder = Decoder::by_name(bytes, &[columns.as_slice(), strays.as_slice()].concat(), &needed)?;
        Ok(Self { decoder, columns, misfits, strays, rescue, env })
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.decoder.next().transpose()? else { return Ok(None) };
        let strays = batch.columns.split_off(self.columns.len());
        for at in self.misfits.iter().chain(&self.rescue.column) {
            batch.columns[*at] = column::nulls(&self.columns[*at].ty, batch.height);
        }
        let Some(at) = self.rescue.column.filter(|_| !strays.is_empty()) else { return Ok(Some(batch)) };
        let values = strays.iter().zip(&self.strays).map(|(series, field)| column::values(series, &field.ty));
        let values = values.collect::<Result<Vec<_>>>()?;
        // The default formats stop at milliseconds.
        let options = ReadOptions {
            timestamp_format: Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX".to_owned()),
            timestamp_ntz_format: Some("yyyy-MM-dd'T'HH:mm:ss.SSSSSS".to_owned()),
            ..ReadOptions::default()
        };
        let mut rescued = Vec::new();
        for row in 0..batch.height {
            for (field, values) in self.strays.iter().zip(&values) {
                self.rescue.add(&field.name, &write(&values[row], &field.ty, false, &options, &self.env)?);
            }
            rescued.push(self.rescue.take().map_or(Value::Null, Value::from));
        }
        batch.columns[at] = column::series(&rescued, &Type::String)?;
        Ok(Some(batch))
    }

    pub fn notice(&self) -> Option<String> {
        let names: Vec<_> = self.strays.iter().map(|field| format!("`{}`", field.name)).collect();
        (!names.is_empty()).then(|| format!("{} {}.", Drift::Rescued, names.join(", ")))
    }
}

/// Whether `found` has a field, at any depth, that `wanted` lacks.
fn exceeds(found: &Type, wanted: &Type) -> bool {
    let known = wanted.children();
    found
        .children()
        .iter()
        .any(|child| find_field(&known, &child.name).is_none_or(|at| exceeds(&child.ty, &known[at].ty)))
}
