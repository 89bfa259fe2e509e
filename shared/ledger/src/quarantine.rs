//! The record of a file that is kept out of the tables.

use serde::{Deserialize, Serialize};
use sluice_model::{Digest, ObjectInfo, Result, Timestamp};

use crate::{FileKey, Key, Ledger, Stored};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quarantine {
    pub file: ObjectInfo,
    /// None if the file could not be read to its end.
    pub content: Option<Digest>,
    /// Of the flows that read the file. It is tried again when they change.
    pub definition: Digest,
    pub flow: Option<String>,
    pub reason: String,
    pub time: Timestamp,
    pub standing: Standing,
    #[serde(default)]
    pub cause: Cause,
    /// Whether the record is about this content, and not about the key's current version.
    pub by_content: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Quarantined,
    Dismissed,
    Unloaded,
    /// A flow with `onOverwrite=ignore` passed over it. Other flows may have loaded it.
    Ignored,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The file does not fit its flows.
    #[default]
    Fault,
    /// It may repeat rows that are loaded. The digest is of the overwrite options and generations that it met.
    Doubt(Digest),
    /// It is archived, or too large to fetch. No edit of a flow changes that.
    Unreachable,
}

impl Quarantine {
    /// Whether it is about these bytes, or this upload where its bytes are not known.
    pub fn is_about(&self, file: &ObjectInfo, content: &Digest) -> bool {
        self.content.as_ref().map_or(self.file.stamp == file.stamp, |own| own == content)
    }
}

impl Ledger {
    /// A key has one record for its current version, and one for each content that is recorded `by_content`.
    pub fn quarantine_key(&self, file: &FileKey, content: Option<&Digest>) -> Key {
        self.key("quarantine", format!("{}#{}", file.0, content.map(Digest::to_string).unwrap_or_default()))
    }

    /// Those of one file, or all.
    pub async fn quarantined(&self, file: Option<&FileKey>) -> Result<Vec<Stored<Quarantine>>> {
        self.query(self.key("quarantine", file.map(|file| file.0.to_string()).unwrap_or_default()), usize::MAX).await
    }
}
