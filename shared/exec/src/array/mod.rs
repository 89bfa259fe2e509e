//! Rows in memory: batches of Polars' columns, and the values inside them.

pub mod batch;
pub mod column;
pub mod conform;
pub mod convert;
pub mod order;
pub mod prefix;
pub mod strings;

pub use batch::{Batch, Batches, types};
