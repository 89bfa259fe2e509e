//! What the tables and the checkpoints record, and what a run reports.

pub(crate) mod edits;
pub(crate) mod history;
pub(crate) mod progress;
pub(crate) mod report;
