//! The local form of the lease: a file lock, which ends with its process.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use sluice_model::Result;

use crate::folder::failed;
use crate::replace::create_folders;

/// Holds the storage until the file is dropped. `waiting` is called before blocking on another holder.
pub fn lock(storage: &Path, waiting: impl FnOnce()) -> Result<File> {
    let path = storage.join("sluice.lock");
    create_folders(storage).and_then(|()| acquire(&path, waiting)).map_err(|error| failed("lock", &path, error))
}

fn acquire(path: &Path, waiting: impl FnOnce()) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            waiting();
            file.lock()?;
        }
        Err(TryLockError::Error(error)) => return Err(error),
    }
    Ok(file)
}
