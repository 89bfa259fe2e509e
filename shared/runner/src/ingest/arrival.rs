//! A file that is announced, and one try at loading it.

use serde::{Deserialize, Serialize};
use sluice_ledger::{Fetched, FileKey, Generations, Quarantine, Stored};
use sluice_model::{Digest, Location, Pipeline, Result, Timestamp};

use crate::stage::readers::Reader;
use crate::state::context::Context;
use crate::state::report::{FileOutcome, Ingested};

/// A function records an attempt before a file of this size.
const LARGE_BYTES: u64 = 1 << 20;

/// A file to load. The serde form is what a sweep sends to the ingest function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub location: Location,
    pub version: Option<String>,
    pub size: Option<u64>,
    /// Its place in the queue, where that is not the time at which it is loaded.
    pub order: Option<Timestamp>,
    /// For a version that is not simply the current one, the content that it must have.
    #[serde(skip)]
    pub content: Option<Digest>,
    /// Set if the user asked for it, whatever its record says.
    #[serde(skip)]
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Retry {
    pub decision: Option<Decision>,
    /// Lets a replacement go on although its rebuild could change other rows.
    pub force: bool,
}

/// What the user says of a file that may repeat rows which are loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Append,
    Replace,
}

impl Arrival {
    pub fn new(location: Location) -> Self {
        Self { location, version: None, size: None, order: None, content: None, retry: None }
    }

    /// The file that a record is about.
    pub(crate) fn of_record(record: &Quarantine) -> Self {
        let arrival = Self { size: Some(record.file.size), ..Self::new(record.file.location.clone()) };
        match record.by_content {
            true => Self { version: record.file.version.clone(), content: record.content.clone(), ..arrival },
            false => arrival,
        }
    }

    pub(crate) fn is_large(&self) -> bool {
        self.size.is_some_and(|size| size >= LARGE_BYTES)
    }
}

/// The outcome for a file that adds to no streaming table, or that was removed.
pub fn passing(pipeline: &Pipeline, location: &Location) -> Ingested {
    let is_read = pipeline.flows().any(|(_, flow)| flow.file_sources().any(|source| source.reads(location)));
    let may_matter = is_read || !pipeline.blocked.is_empty();
    Ingested::new(location, if may_matter { FileOutcome::Noted } else { FileOutcome::Ignored })
}

/// One try at a file, with everything that was read for it.
pub(super) struct Load<'a> {
    pub context: &'a Context,
    pub pipeline: &'a Pipeline,
    pub arrival: &'a Arrival,
    pub readers: Vec<Reader<'a>>,
    pub key: FileKey,
    pub file: Fetched,
    pub records: Vec<Stored<Quarantine>>,
    pub stored_generations: Stored<Generations>,
    pub generations: Generations,
    pub started: Timestamp,
}

impl Load<'_> {
    pub fn decision(&self) -> Option<Decision> {
        self.arrival.retry.and_then(|retry| retry.decision)
    }

    /// Whether no later upload has overwritten the file.
    pub async fn is_current(&self) -> Result<bool> {
        let current = self.context.objects().stat(&self.arrival.location).await?;
        Ok(current.is_none_or(|current| current.is_same_version(&self.file.info)))
    }
}
