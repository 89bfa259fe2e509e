//! Brings source files into the queues.

pub(crate) mod load;
pub(crate) mod quarantine;
pub(crate) mod replay;
pub(crate) mod sweep;
