//! Reads and decodes a table's next rows while the current ones are in use.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use bytes::Bytes;
use sluice_model::{Error, Location, Result};

use crate::array::Batches;
use crate::array::CORES;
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

/// Decodes the next row groups on other threads, while the one before them is in use.
pub fn decode_ahead(decoder: Decoder) -> Batches<'static> {
    if decoder.groups_left() < 2 {
        return Box::new(decoder);
    }
    let decoder = Arc::new(decoder);
    let mut started = (0..decoder.groups_left()).map(move |at| {
        let decoder = decoder.clone();
        Builder::new().spawn(move || decoder.group(at))
    });

    let mut decoding: VecDeque<_> = started.by_ref().take(*CORES).collect();
    Box::new(std::iter::from_fn(move || {
        let joined = decoding.pop_front()?.map_err(Error::outage).map(JoinHandle::join);
        decoding.extend(started.next());
        Some(joined.and_then(|batch| batch.unwrap_or_else(|_| Err(Error::internal("a decoder stopped")))))
    }))
}
