//! Reads and decodes a table's next rows while the current ones are in use.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread::{Builder, JoinHandle};

use bytes::Bytes;
use sluice_model::{Error, Location, Result};

use crate::array::Batches;
use crate::formats::parquet::Decoder;
use crate::io::Storage;

const MOST_FILES: usize = 16;
const MOST_BYTES: u64 = 64 << 20;

/// The bytes of each file, in order. Nothing is read until the first is asked for.
pub struct ReadAhead {
    storage: Arc<dyn Storage>,
    /// With their sizes.
    waiting: VecDeque<(Location, u64)>,
    reading: VecDeque<(u64, std::io::Result<JoinHandle<Result<Bytes>>>)>,
}

impl ReadAhead {
    pub fn new(storage: &Arc<dyn Storage>, files: impl Iterator<Item = (Location, u64)>) -> Self {
        Self { storage: storage.clone(), waiting: files.collect(), reading: VecDeque::new() }
    }

    fn has_room(&self, size: u64) -> bool {
        let held: u64 = self.reading.iter().map(|(size, _)| size).sum();
        self.reading.is_empty() || (self.reading.len() < MOST_FILES && held.saturating_add(size) <= MOST_BYTES)
    }

    fn fill(&mut self) {
        while self.waiting.front().is_some_and(|(_, size)| self.has_room(*size))
            && let Some((location, size)) = self.waiting.pop_front()
        {
            let storage = self.storage.clone();
            self.reading.push_back((size, Builder::new().spawn(move || storage.read(&location))));
        }
    }
}

impl Iterator for ReadAhead {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        self.fill();
        let joined = self.reading.pop_front()?.1.map_err(Error::outage).map(JoinHandle::join);
        self.fill();
        Some(joined.and_then(|read| read.unwrap_or_else(|_| Err(Error::internal("a reader stopped")))))
    }
}

/// Decodes each row group on another thread, while the one before it is in use.
pub fn decode_ahead(mut decoder: Decoder) -> Result<Batches<'static>> {
    if decoder.groups_left() < 2 {
        return Ok(Box::new(decoder));
    }
    let (batches, received) = sync_channel(0);
    let thread =
        Builder::new().spawn(move || decoder.all(|batch| batches.send(batch).is_ok())).map_err(Error::outage)?;
    // A closed channel alone does not show that every row came.
    let failure = std::iter::once_with(|| thread.join().err().map(|_| Err(Error::internal("a decoder stopped"))));
    Ok(Box::new(received.into_iter().chain(failure.flatten())))
}
