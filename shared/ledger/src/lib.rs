//! Checkpoints and the records of the commit protocol, over a few small traits. No Polars and no AWS.
//!
//! `docs/guarantees.md` describes the protocol and the stored forms of these records.

mod files;
mod lease;
mod queue;
mod record;
mod schemas;
mod services;
mod sinks;
mod state;

pub use files::{FileKey, Marks, Quarantine, Receipt, Seen, Slot, Standing};
pub use lease::Lease;
pub use queue::{Derived, Entry, EntryId, Payload};
pub use record::{FORMAT_VERSION, Held, Ledger, Stored, decode, encode};
pub use services::{
    Catalog, Checkpoints, Clock, Condition, Fetched, Key, Listing, Objects, Outcome, Page, Pointer, Services, Write,
};
pub use sinks::SinkCatalog;
pub use state::{Attempt, Generation, Generations, Settled, State};

/// In the microseconds of [`Clock::now`].
pub const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3_600 * SECOND;
