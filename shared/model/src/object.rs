//! A source file: what is known of it, and its bytes.

use std::io::{self, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Location;

/// The serde form is part of the stored formats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectInfo {
    pub location: Location,
    pub size: u64,
    /// Microseconds since 1970.
    pub modified: i64,
    /// Changes whenever the bytes do, and is the same from a listing as from a read: an ETag, or size and time.
    pub stamp: String,
    /// S3's version id. A listing has none.
    pub version: Option<String>,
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
}

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Body")
    }
}
