//! The work that the runner asks for: stage a file, run or merge a flow, infer a schema, rewrite, export, query.

pub mod engine;
mod merge;
mod schema;
mod stage;
pub mod state;

pub use engine::{Answer, Engine};
