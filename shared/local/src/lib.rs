//! The ledger's services on one machine: files in folders, and checkpoints and the catalog in SQLite.
//!
//! This crate knows nothing of the protocol that runs on them. Its calls block the thread that polls them.

mod catalog;
mod checkpoints;
mod folder;
mod lock;
mod replace;
mod scratch;
mod source;
mod store;
#[cfg(test)]
mod tests;

pub use folder::Folder;
pub use lock::lock;
pub use scratch::Scratch;
pub use store::Store;
