//! Brings the tables up to date.

pub(crate) mod blame;
pub(crate) mod compaction;
pub(crate) mod draft;
pub(crate) mod pass;
pub(crate) mod publish;
pub(crate) mod selection;
pub(crate) mod sinks;
pub(crate) mod stream;
pub(crate) mod view;
