//! Work that was started and has had no outcome. It may be under way, or it may have killed its function.

use serde::{Deserialize, Serialize};
use sluice_model::{Digest, Timestamp};

use crate::{FileKey, Key, Ledger};

const MOST_ATTEMPTS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempts {
    /// What was attempted. The count starts again when it changes.
    pub of: Digest,
    /// When the function of each attempt must have ended.
    #[serde(default)]
    pub deadlines: Vec<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Prospect {
    /// The record to store before another attempt.
    Open(Attempts),
    /// Three attempts have had no outcome, but one may still be running.
    InFlight,
    /// Three attempts have passed their deadlines.
    Hopeless,
}

impl Attempts {
    pub fn prospect(last: Option<&Self>, of: Digest, now: Timestamp, deadline: Timestamp) -> Prospect {
        let mut deadlines = last.filter(|last| last.of == of).map(|last| last.deadlines.clone()).unwrap_or_default();
        if deadlines.len() < MOST_ATTEMPTS {
            deadlines.push(deadline);
            Prospect::Open(Self { of, deadlines })
        } else if deadlines.iter().all(|deadline| *deadline < now) {
            Prospect::Hopeless
        } else {
            Prospect::InFlight
        }
    }
}

impl Ledger {
    pub fn attempts_key(&self, file: &FileKey) -> Key {
        self.key("attempts", file.0.to_string())
    }
}
