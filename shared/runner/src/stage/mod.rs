//! Turns one source file into staged Parquet files.

pub(crate) mod readers;
