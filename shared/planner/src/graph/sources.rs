//! Checks a file source as it is written, before any file is looked at, and again once its columns are known.

use std::collections::HashSet;

use sluice_builtins::Pattern;
use sluice_model::{Bindings, Error, Field, FileSource, Format, ReadOptions, Result, Type};

use super::auto_loader::AutoLoader;
use crate::tree::Files;

pub fn source(files: &Files, bindings: &Bindings) -> Result<FileSource> {
    let (format, options) = match AutoLoader::of(files)? {
        Some(loader) => (loader.format, loader.options),
        None => {
            let options = files.options.iter().map(|(name, value)| (&**name, &**value));
            (Format::parse(&files.format)?, ReadOptions::parse(options)?)
        }
    };
    options.encoding()?;
    for pattern in
        [&options.date_format, &options.timestamp_format, &options.timestamp_ntz_format].into_iter().flatten()
    {
        Pattern::for_parsing(pattern)?;
    }
    if files.paths.is_empty() {
        return Err(Error::new("PATH_NOT_FOUND", "the reader is given no path"));
    }
    let mut source = FileSource::new(&files.paths, format, options, files.streaming, bindings)?;
    source.inferred = files.schema.is_none();
    source.schema.data = files.schema.clone().unwrap_or_default();
    if format == Format::Text && source.inferred {
        source.inferred = false;
        source.schema.data = vec![Field::new("value", Type::String)];
    }
    if format == Format::Text && source.schema.data.first().is_none_or(|column| column.ty != Type::String) {
        return Err(Error::new("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "the format `text` gives one STRING column"));
    }
    check_columns(&source).map(|()| source)
}

/// Lays what the options say about columns over those that were found, which are stored without it.
pub fn complete(mut source: FileSource, files: &Files) -> Result<FileSource> {
    if let Some(loader) = AutoLoader::of(files)? {
        loader.shape(&mut source.schema, files.schema.as_deref().unwrap_or_default());
        source.hinted = loader.hinted();
        check_columns(&source)?;
    }
    Ok(source)
}

fn check_columns(source: &FileSource) -> Result<()> {
    let mut names = HashSet::new();
    for column in &source.schema.data {
        if !names.insert(column.name.to_lowercase()) {
            let message = format!("the schema has `{}` twice, in the same or another case", column.name);
            return Err(Error::new("COLUMN_ALREADY_EXISTS", message).advise("Declare a schema that has one of them."));
        }
        if source.format == Format::Csv && column.ty.is_nested() {
            let message = format!("a CSV file cannot hold `{}`, which is {}", column.name, column.ty.sql());
            return Err(Error::new("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
                .advise("Declare it as STRING and convert it in the query."));
        }
    }
    source.corrupt_column().map(drop)
}
