//! A source file: what is known of it, and its bytes.

use std::io::{self, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Location, Timestamp};

/// The serde form is part of the stored formats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectInfo {
    pub location: Location,
    pub size: u64,
    pub modified: Timestamp,
    /// Changes whenever the bytes do, and is the same from a listing as from a read: an ETag, or size and time.
    pub stamp: String,
    /// S3's version id. A listing has none.
    pub version: Option<String>,
    /// Whether it must be restored before it can be read. A listing says so of any object in an archive's storage
    /// class, and only `stat` knows.
    #[serde(skip)]
    pub archived: bool,
}

impl ObjectInfo {
    /// Whether both describe one upload. Equal bytes have one ETag, so versions decide where both have one.
    pub fn is_same_version(&self, other: &Self) -> bool {
        let versions = self.version.as_ref().zip(other.version.as_ref());
        self.stamp == other.stamp && versions.is_none_or(|(own, other)| own == other)
    }
}

/// Bytes that can be read any number of times.
#[derive(Clone)]
pub enum Body {
    Memory(Arc<[u8]>),
    /// Starts a reading of a file. It gives the same bytes each time, or fails.
    File(Arc<dyn Fn() -> io::Result<Box<dyn Read + Send>> + Send + Sync>),
}

impl Body {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Self::File(open) => open()?,
        })
    }

    /// The first `bytes` bytes.
    pub fn prefix(&self, bytes: u64) -> Self {
        let whole = self.clone();
        Self::File(Arc::new(move || Ok(Box::new(whole.open()?.take(bytes)))))
    }
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Body")
    }
}
