//! What is known of each source file: receipts, the last version seen, and quarantine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sluice_model::{Digest, Location, ObjectInfo, Result, TableName};

use crate::{Held, Key, Ledger, Payload, Stored};

/// Stands for a file's location in a sort key, which the location itself could overflow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileKey(Digest);

impl FileKey {
    pub fn of(location: &Location) -> Self {
        Self(Digest::of_bytes(location.as_str().as_bytes()))
    }
}

/// A flow that reads files, with the table that it writes to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub table: TableName,
    pub flow: String,
}

impl Slot {
    fn key(&self) -> String {
        format!("{:.24}", Digest::of(&(self.table.to_string(), &self.flow)))
    }
}

/// Says that these bytes, under this key, are in the flow's table or in its queue. It lasts as long as its generation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub slot: Slot,
    pub generation: u64,
    pub file: ObjectInfo,
    pub content: Digest,
    /// The queue entry that was written with it.
    pub entry: crate::EntryId,
    /// See [`crate::Entry::sources`].
    pub sources: Vec<Digest>,
    pub time: i64,
    pub rows: u64,
    pub notices: Vec<String>,
    /// How many of its rows broke each expectation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub violations: BTreeMap<String, u64>,
    /// The staged rows, from which the table can be rebuilt without another file's.
    pub payload: Held<Payload>,
    /// Set when the file is unloaded or replaced, so that no rebuild takes it along.
    pub withdrawn: bool,
}

/// Lets a sweep skip a file without reading it, and tells an overwritten key from a new one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub generation: u64,
    /// Of the version that was handled last.
    pub stamp: String,
}

pub struct Marks(BTreeMap<Slot, BTreeMap<String, Seen>>);

impl Marks {
    pub fn get(&self, file: &FileKey, slot: &Slot) -> Option<&Seen> {
        self.0.get(slot)?.get(&file.0.to_string())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantine {
    pub file: ObjectInfo,
    /// None if the file could not be read to its end.
    pub content: Option<Digest>,
    /// Of the flows that read the file. It is tried again when they change.
    pub definition: Digest,
    pub flow: Option<String>,
    pub reason: String,
    pub time: i64,
    pub standing: Standing,
    /// Whether the record is about this content, and not about the key's current version.
    pub by_content: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Quarantined,
    Dismissed,
    Unloaded,
}

impl Ledger {
    pub fn receipt_key(&self, file: &FileKey, slot: &Slot, generation: u64, content: &Digest) -> Key {
        self.key("receipts", format!("{}#{}#{generation}#{content}", file.0, slot.key()))
    }

    /// Those of one file, or all.
    pub async fn receipts(&self, file: Option<&FileKey>) -> Result<Vec<Stored<Receipt>>> {
        self.query(self.key("receipts", file.map(|file| file.0.to_string()).unwrap_or_default()), usize::MAX).await
    }

    pub fn seen_key(&self, file: &FileKey, slot: &Slot) -> Key {
        self.key("seen", format!("{}#{}", file.0, slot.key()))
    }

    /// The marks of every file that these flows have handled.
    pub async fn all_seen(&self, slots: impl Iterator<Item = Slot>) -> Result<Marks> {
        let mut by_key: BTreeMap<_, _> = slots.map(|slot| (slot.key(), (slot, BTreeMap::new()))).collect();
        for stored in self.query::<Seen>(self.key("seen", ""), usize::MAX).await? {
            if let Some(((file, slot), mark)) = stored.key.sk.split_once('#').zip(stored.value)
                && let Some((_, marks)) = by_key.get_mut(slot)
            {
                marks.insert(file.to_owned(), mark);
            }
        }
        Ok(Marks(by_key.into_values().collect()))
    }

    /// A key has one record for its current version, and one for each content that is unloaded or failed in a rebuild.
    pub fn quarantine_key(&self, file: &FileKey, content: Option<&Digest>) -> Key {
        self.key("quarantine", format!("{}#{}", file.0, content.map(Digest::to_string).unwrap_or_default()))
    }

    /// Those of one file, or all.
    pub async fn quarantined(&self, file: Option<&FileKey>) -> Result<Vec<Stored<Quarantine>>> {
        self.query(self.key("quarantine", file.map(|file| file.0.to_string()).unwrap_or_default()), usize::MAX).await
    }

    pub fn attempt_key(&self, file: &FileKey) -> Key {
        self.key("attempts", file.0.to_string())
    }
}
