//! Runs typed plans on Polars' columns, and reads and writes files.
//!
//! Everything here is synchronous, and reaches files only through [`Storage`]. It knows nothing of checkpoints.

mod batch;
mod column;
mod conform;
mod engine;
mod evaluate;
mod kernels;
mod lead;
mod merge;
mod operators;
mod output;
mod parquet;
mod parsed;
mod read_ahead;
mod rescue;
mod run;
mod scan;
mod schema;
mod skipping;
mod stage;
mod state;
#[cfg(test)]
mod testing;
mod text;
mod texts;
mod writer;

use bytes::Bytes;
use sluice_model::{Body, Location, ObjectInfo, Result};

use batch::{Batch, Batches};
pub use engine::{Answer, Engine};
pub use output::CsvFile;

/// The files that the engine reads and writes. Each call blocks.
pub trait Storage: Send + Sync {
    /// A table's own file, which never changes.
    fn read(&self, location: &Location) -> Result<Bytes>;

    /// A source file. None if it has been deleted since it was listed.
    fn fetch(&self, location: &Location) -> Result<Option<(ObjectInfo, Body)>>;

    fn put(&self, location: &Location, bytes: Bytes) -> Result<()>;
}
