//! Reads and writes whole sets of files: a table's, or a source's.

pub mod read_ahead;
pub mod scan;
pub mod skipping;
pub mod source_file;
pub mod writer;

use bytes::Bytes;
use sluice_model::{Body, Location, ObjectInfo, Result};

/// The files that the engine reads and writes. Each call blocks.
pub trait Storage: Send + Sync {
    /// A table's own file, which never changes.
    fn read(&self, location: &Location) -> Result<Bytes>;

    /// A source file. None if it has been deleted since it was listed.
    fn fetch(&self, location: &Location) -> Result<Option<(ObjectInfo, Body)>>;

    fn put(&self, location: &Location, bytes: Bytes) -> Result<()>;
}
