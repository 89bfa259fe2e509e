//! Parquet files in memory: written as Iceberg asks, and read by field id or by name.

mod adapt;
mod compress;
mod decode;
mod dictionary;
mod encode;
mod stats;
mod stored;
#[cfg(test)]
mod tests;
mod written;

pub use decode::{Decoder, schema};
pub use encode::{Encoder, FILE_BYTES};
