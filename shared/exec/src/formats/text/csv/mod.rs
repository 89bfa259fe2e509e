//! The CSV reader. It cuts a file into blocks of whole records, parses them on all cores, and keeps their order.

mod columns;
mod header;
mod not_data;
mod parser;
mod places;
mod records;
mod sample;
mod separator;
mod totals;
mod values;
mod widths;

use sluice_builtins::Env;
use sluice_model::{FileSource, Result};

use super::parallel::{BLOCK_BYTES, Cut, Parallel};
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

pub(super) struct CsvReader {
    records: Records,
    blocks: Parallel<Parser>,
}

impl CsvReader {
    pub fn open(source: &FileSource, file: &TextFile, env: &Env) -> Result<Self> {
        let (parser, records) = Parser::start(source, file, env)?;
        Ok(Self { records, blocks: Parallel::new(parser, Findings::default()) })
    }
}

impl Reader for CsvReader {
    fn next(&mut self) -> Result<Option<Piece>> {
        let piece = self.blocks.next(|| {
            let (block, result) = self.records.cut(BLOCK_BYTES);
            Cut { bytes: block.text.len(), block, result }
        })?;
        if piece.is_none() {
            self.blocks.findings.widths.check(&self.blocks.parser.placement)?;
        }
        Ok(piece)
    }

    fn notices(&self) -> Vec<String> {
        self.blocks.parser.placement.notices.iter().cloned().chain(self.blocks.findings.tallies.notices()).collect()
    }
}
