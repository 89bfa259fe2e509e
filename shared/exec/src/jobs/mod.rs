//! The work that the runner asks for: stage a file, run or merge a flow, infer a schema, rewrite, export, query.

mod engine;
mod evolve;
mod merge;
mod run;
mod schema;
mod stage;
mod state;
mod versions;

pub use engine::{Answer, Engine};
