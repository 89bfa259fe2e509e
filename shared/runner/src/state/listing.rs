//! The files that a source has now.

use std::collections::{BTreeMap, BTreeSet};

use sluice_ledger::Objects;
use sluice_model::{Error, FileSource, Format, Location, ObjectInfo, PathPattern, Result};

/// A batch read looks for a Delta log beside the files of so many of its folders.
const CHECKED_FOLDERS: usize = 16;

/// The path's one file, or else None if it must be listed.
pub(crate) async fn single_file(objects: &dyn Objects, path: &PathPattern) -> Result<Option<ObjectInfo>> {
    if path.is_folder || path.has_glob() { Ok(None) } else { objects.stat(&path.root).await }
}

/// The files that a source reads, in the order of their names.
pub async fn list_source(objects: &dyn Objects, source: &FileSource) -> Result<Vec<ObjectInfo>> {
    let mut found = BTreeMap::new();
    for path in &source.paths {
        let files = match single_file(objects, path).await? {
            Some(file) => vec![file],
            None => objects.list_all(&path.root).await?,
        };
        for file in files.into_iter().filter(|file| source.reads(&file.location)) {
            found.insert(file.location.clone(), file);
        }
    }
    Ok(found.into_values().collect())
}

/// As in Spark, a batch read of a path that is not there fails, and is not taken for one of no rows.
pub async fn list_batch_source(objects: &dyn Objects, source: &FileSource) -> Result<Vec<ObjectInfo>> {
    let files = list_source(objects, source).await?;
    let parquet_files = files.iter().filter(|_| source.format == Format::Parquet);
    for log in
        parquet_files.map(|file| delta_log_of(&file.location)).collect::<BTreeSet<_>>().iter().take(CHECKED_FOLDERS)
    {
        if objects.has_folder(log).await? {
            return Err(delta_table(log));
        }
    }

    for path in &source.paths {
        let has_files = files.iter().any(|file| path.matches(&file.location));
        let is_empty_folder = !has_files && path.is_folder && objects.has_folder(&path.root).await?;
        if !has_files && !is_empty_folder {
            return Err(Error::new("PATH_NOT_FOUND", format!("there is no file at {path}"))
                .advise("Check the path. A folder that may be empty must exist, and its path must end with /."));
        }
    }
    Ok(files)
}

/// Where the log would be if the file belonged to a Delta table: above its `key=value` folders.
pub(crate) fn delta_log_of(file: &Location) -> Location {
    let mut folder = file.parent();
    while folder.without_slash().rsplit('/').next().is_some_and(|name| name.contains('=')) {
        folder = folder.parent();
    }
    folder.join("_delta_log")
}

pub(crate) fn delta_table(log: &Location) -> Error {
    Error::unsupported(format!("reading a Delta table's folder as Parquet: {log} tells which of its files are current"))
        .advise("Its files also hold rows that were deleted or changed. Export the table to a folder of its own.")
}
