//! The CSV and JSON readers. They stream a file in bounded memory, and read what its author meant or refuse it.

mod blocks;
mod csv;
mod decode;
mod documents;
mod header;
mod infer;
mod json;
mod places;
mod records;
mod rows;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::rc::Rc;

use polars::prelude::Series;
use sluice_builtins::Env;
use sluice_model::{Body, Error, FileSource, Format, Result, Zone};

use decode::Input;
pub(crate) use infer::{Inference, infer_text};

/// The longest row or JSON record, and so the longest field, in bytes of UTF-8.
const MAX_RECORD_BYTES: usize = 32 << 20;
/// Spark's default for `maxColumns`.
pub(crate) const MAX_COLUMNS: usize = 20_480;
/// The most that a gzip file may unpack to.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;

pub(crate) struct Piece {
    /// One for each column of the source's `schema.data`.
    pub columns: Vec<Series>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
}

pub(crate) trait Reader {
    /// A piece has at least one row. After an error the reader is spent.
    fn next(&mut self) -> Result<Option<Piece>>;

    /// Complete once the last piece is read.
    fn notices(&self) -> Vec<String>;
}

/// The ending of `path` tells whether the file is compressed.
pub(crate) fn open(
    source: &FileSource,
    path: &str,
    bytes: Box<dyn Read + Send>,
    env: Rc<Env>,
) -> Result<Box<dyn Reader>> {
    let input = Input::open(path, bytes, &source.options)?;
    match source.format {
        Format::Csv => Ok(Box::new(blocks::CsvReader::open(source, path, input, &env)?)),
        Format::Json => Ok(Box::new(json::JsonReader::open(source, path, input, env)?)),
        Format::Parquet => Err(Error::internal("Parquet is not a text format")),
    }
}

/// The position in the source's `schema.data` of the column that comes first in the file.
pub(crate) fn first_column(source: &FileSource, path: &str, body: &Body) -> Result<Option<usize>> {
    let input = Input::open(path, body.open().map_err(Error::outage)?, &source.options)?;
    match source.format {
        Format::Json => json::first_column(source, input),
        _ => {
            let (parser, _) = csv::Parser::start(source, path, input, &Env::new(Zone::UTC, 0, 0))?;
            let placed = parser.placement.fields.iter().enumerate().filter_map(|(at, field)| Some(((*field)?, at)));
            Ok(placed.min().map(|(_, column)| column))
        }
    }
}
