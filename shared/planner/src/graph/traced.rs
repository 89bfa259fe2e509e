//! Keeps a project's Python from running on columns that it did not see when it was traced.
//!
//! A loop over `df.columns` is unrolled at tracing. A column that came later would pass it untouched, unmasked for one.

use std::collections::{BTreeMap, BTreeSet};

use sluice_model::{Digest, Error, Field, FileSource, Result};

use crate::tree::Files;

/// The column names, in lower case, of each inferred source and outside table that a question about columns reached.
/// The serde form is part of a package.
pub type ColumnsSeen = BTreeMap<String, BTreeSet<String>>;

/// The same on every stage, because placeholders are left in.
pub fn files_key(files: &Files) -> String {
    Digest::of(&(&files.paths, &files.format, &files.options, files.streaming)).to_string()
}

pub fn names<'a>(columns: impl IntoIterator<Item = &'a Field>) -> BTreeSet<String> {
    columns.into_iter().map(|column| column.name.to_lowercase()).collect()
}

/// A stream that evolves goes on with the columns that were seen, and holds only the files that have others.
pub fn limit_source(source: &mut FileSource, seen: &BTreeSet<String>) -> Result<()> {
    if source.options.evolves {
        source.is_traced = true;
        source.schema.data.retain(|column| seen.contains(&column.name.to_lowercase()));
        source.schema.partitions.retain(|column| seen.contains(&column.name.to_lowercase()));
    }
    check_columns(source.schema.data.iter().chain(&source.schema.partitions), seen)
}

pub fn check_columns<'a>(columns: impl IntoIterator<Item = &'a Field>, seen: &BTreeSet<String>) -> Result<()> {
    let Some(new) = names(columns).difference(seen).next().cloned() else { return Ok(()) };
    let message = format!("the project's Python looks at the columns, and was traced before there was `{new}`");
    Err(Error::new("SCHEMA_NOT_TRACED", message).advise("Package the project again, and deploy it."))
}
