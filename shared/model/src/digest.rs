//! BLAKE3 digests, which identify keys, contents and definitions.
//!
//! Every file is hashed whole before it is read, and SHA-256 is several times slower on a processor with no
//! instructions for it.

use std::{fmt, io};

use blake3::Hasher;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).to_string())
    }

    /// Of all that `reader` gives, with its size.
    pub fn of_reader(reader: impl io::Read) -> io::Result<(u64, Self)> {
        let mut hasher = Hasher::new();
        hasher.update_reader(reader)?;
        Ok((hasher.count(), Self(hasher.finalize().to_string())))
    }

    /// The digest of a value's JSON form.
    pub fn of(value: &impl Serialize) -> Self {
        let mut hasher = Hasher::new();
        // Hashing cannot fail, and our types have string keys only.
        let _ = serde_json::to_writer(&mut hasher, value);
        Self(hasher.finalize().to_string())
    }

    /// Enough to notice a change, where many digests are stored.
    pub fn shortened(mut self) -> Self {
        self.0.truncate(12);
        self
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
