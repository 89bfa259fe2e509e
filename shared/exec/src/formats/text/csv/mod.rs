//! The CSV reader. It cuts a file into blocks of whole records, parses them on all cores, and keeps their order.

mod columns;
mod header;
mod not_data;
mod parser;
mod places;
mod records;
mod sample;
mod separator;
mod values;
mod widths;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};

use sluice_builtins::Env;
use sluice_model::{Error, FileSource, Result};

use super::{Piece, Reader, TextFile};
pub(super) use columns::names;
pub(super) use header::{Start, start};
use parser::Findings;
pub(super) use parser::Parser;
#[cfg(test)]
pub(super) use records::Dialect;
pub(super) use records::Records;
pub(super) use separator::Separator;
pub(super) use values::Values;

/// In tests a few records, so that every file is cut in many places.
const BLOCK_BYTES: usize = if cfg!(test) { 24 } else { 1 << 20 };
/// No further block is cut while those under way hold this much text.
const HELD_BYTES: usize = 16 << 20;
/// A block of short rows and many columns makes any number of pieces, so its thread waits when it is this far ahead.
const PIECES_AHEAD: usize = 3;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

struct Parsing {
    bytes: usize,
    pieces: Receiver<Piece>,
    thread: JoinHandle<Result<Findings>>,
}

pub(super) struct CsvReader {
    records: Records,
    parser: Arc<Parser>,
    parsing: VecDeque<Parsing>,
    /// How the cutting has ended. A fault waits for the blocks before it, which may hold an earlier one.
    ended: Option<Result<()>>,
    findings: Findings,
}

impl CsvReader {
    pub fn open(source: &FileSource, file: &TextFile, env: &Env) -> Result<Self> {
        let (parser, records) = Parser::start(source, file, env)?;
        Ok(Self {
            records,
            parser: Arc::new(parser),
            parsing: VecDeque::new(),
            ended: None,
            findings: Findings::default(),
        })
    }

    fn has_room(&self) -> bool {
        self.parsing.len() <= *CORES && self.parsing.iter().map(|block| block.bytes).sum::<usize>() < HELD_BYTES
    }

    fn fill(&mut self) -> Result<()> {
        while self.ended.is_none() && self.has_room() {
            let (block, result) = self.records.cut(BLOCK_BYTES);
            let (bytes, parser) = (block.text.len(), self.parser.clone());
            self.ended = (bytes < BLOCK_BYTES || result.is_err()).then_some(result);
            let (sender, pieces) = sync_channel(PIECES_AHEAD);
            let work = move || parser.parse(block, |piece| sender.send(piece).is_ok());
            let thread = thread::Builder::new().spawn(work).map_err(Error::outage)?;
            self.parsing.push_back(Parsing { bytes, pieces, thread });
        }
        Ok(())
    }
}

impl Reader for CsvReader {
    fn next(&mut self) -> Result<Option<Piece>> {
        loop {
            self.fill()?;
            if let Some(piece) = self.parsing.front().and_then(|block| block.pieces.recv().ok()) {
                return Ok(Some(piece));
            }
            let Some(done) = self.parsing.pop_front() else {
                self.ended.clone().transpose()?;
                return self.findings.widths.check(&self.parser.placement).map(|()| None);
            };
            let findings = done.thread.join().map_err(|_| Error::internal("a CSV parser stopped"))??;
            self.findings.tallies.join(findings.tallies);
            self.findings.widths.join(findings.widths);
        }
    }

    fn notices(&self) -> Vec<String> {
        self.parser.placement.notices.iter().cloned().chain(self.findings.tallies.notices()).collect()
    }
}
