//! File formats: bytes to batches, and batches to bytes. Nothing here opens a file or runs a query.

pub mod misfit;
pub mod observed;
pub mod output;
pub mod parquet;
pub mod rescue;
pub mod text;
pub mod wording;
