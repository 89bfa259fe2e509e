//! Temporary folders that a later run removes if their own is killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use sluice_model::Result;
use tempfile::TempDir;

use crate::folder::failed;

const PREFIX: &str = "sluice-scratch-";
/// Where a folder is until its lock is held.
const NEW_PREFIX: &str = "sluice-new-";

/// Its process holds a lock on it, which tells it from one that is left over.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let root = std::env::temp_dir();
        Self::remove_left_over();
        Self::create(&root).map_err(|error| failed("write to", &root, error))
    }

    fn create(root: &Path) -> io::Result<Self> {
        let new = TempDir::with_prefix_in(NEW_PREFIX, root.canonicalize()?)?;
        let lock = File::open(new.path())?;
        lock.lock()?;

        let name = new.path().file_name().unwrap_or_default().to_string_lossy().replace(NEW_PREFIX, PREFIX);
        let path = new.path().with_file_name(name);
        fs::rename(new.path(), &path)?;
        Ok(Self { path, _lock: lock })
    }

    /// What cannot be removed is another user's, and does no harm.
    fn remove_left_over() {
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
            let is_scratch = entry.file_name().to_string_lossy().starts_with(PREFIX);
            if is_scratch
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
                && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
