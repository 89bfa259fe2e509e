//! Rows as a whole file of CSV, JSON lines or Parquet.

use csv::{QuoteStyle, Writer, WriterBuilder};
use sluice_builtins::cells::csv_text;
use sluice_builtins::{Env, json};
use sluice_model::{Error, Field, Format, Layout, ReadOptions, Result, Type, Value};

use crate::array::Batch;
use crate::array::column::Cells;
use crate::formats::parquet::Encoder;

#[derive(Clone, Copy, Debug)]
pub struct CsvStyle {
    pub header: bool,
    pub separator: u8,
}

pub fn write(format: Format, columns: &[Field], batches: &[Batch], csv: &CsvStyle, env: &Env) -> Result<Vec<u8>> {
    match format {
        Format::Csv => write_csv(columns, batches, csv, env),
        Format::Text => Err(Error::internal("a sink of the format text")),
        Format::Json => {
            let (ty, options, mut file) = (Type::Struct(columns.into()), ReadOptions::default(), Vec::new());
            each_row(columns, batches, |row| {
                file.extend_from_slice(json::write(&Value::List(row), &ty, false, &options, env)?.as_bytes());
                file.push(b'\n');
                Ok(())
            })?;
            Ok(file)
        }
        Format::Parquet => {
            let mut encoder = Encoder::new(&Layout::fresh(columns))?;
            batches.iter().try_for_each(|batch| encoder.push(batch))?;
            Ok(encoder.finish()?.bytes)
        }
    }
}

fn each_row(columns: &[Field], batches: &[Batch], mut visit: impl FnMut(Vec<Value>) -> Result<()>) -> Result<()> {
    for batch in batches {
        let cells = batch.columns.iter().zip(columns).map(|(series, field)| Cells::new(series, &field.ty));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        (0..batch.height).try_for_each(|row| visit(cells.iter().map(|column| column.get(row)).collect()))?;
    }
    Ok(())
}

fn write_csv(columns: &[Field], batches: &[Batch], style: &CsvStyle, env: &Env) -> Result<Vec<u8>> {
    if let Some(field) = columns.iter().find(|field| field.ty.is_nested()) {
        let message = format!("CSV cannot hold the column `{}` of type {}", field.name, field.ty.sql());
        return Err(Error::new("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
            .advise("Convert the column with to_json, or write JSON or Parquet."));
    }
    let (mut file, options) = (CsvFile::new(style.separator), ReadOptions::default());
    if style.header {
        file.header(columns)?;
    }
    each_row(columns, batches, |row| {
        let text = |(value, field): (&Value, &Field)| {
            (!matches!(value, Value::Null)).then(|| csv_text(value, &field.ty, &options, env)).transpose()
        };
        file.row(&row.iter().zip(columns).map(text).collect::<Result<Vec<_>>>()?)
    })?;
    file.finish()
}

/// Quotes an empty string and not a null, which the csv crate's own quoting cannot tell apart.
pub struct CsvFile {
    writer: Writer<Vec<u8>>,
    separator: u8,
}

impl CsvFile {
    pub fn new(separator: u8) -> Self {
        let writer = WriterBuilder::new().delimiter(separator).quote_style(QuoteStyle::Never).from_writer(Vec::new());
        Self { writer, separator }
    }

    pub fn header(&mut self, columns: &[Field]) -> Result<()> {
        self.row(&columns.iter().map(|field| Some(&field.name)).collect::<Vec<_>>())
    }

    pub fn row(&mut self, cells: &[Option<impl AsRef<str>>]) -> Result<()> {
        let special = |byte: u8| byte == self.separator || matches!(byte, b'"' | b'\n' | b'\r');
        let quoted = |text: &str| match text.is_empty() || text.bytes().any(special) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text.to_owned(),
        };
        let cells = cells.iter().map(|cell| cell.as_ref().map_or_else(String::new, |text| quoted(text.as_ref())));
        self.writer.write_record(cells).map_err(Error::internal)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(Error::internal)
    }
}
