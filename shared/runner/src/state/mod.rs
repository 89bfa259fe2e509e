//! What every other part needs: the services of a run, what the tables and the checkpoints record, and the report.

pub(crate) mod context;
pub(crate) mod edits;
pub(crate) mod history;
pub(crate) mod listing;
pub(crate) mod progress;
pub(crate) mod receipts;
pub(crate) mod report;
pub(crate) mod selection;
