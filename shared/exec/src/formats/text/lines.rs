//! The reader of the format `text`: a row for each line, or for the whole file.

use sluice_model::{FileSource, Result, Zone};

use super::decode::Input;
use super::rows::Rows;
use super::{Piece, Reader};

pub(super) struct LineReader {
    input: Input,
    rows: Rows,
    is_one_row: bool,
}

impl LineReader {
    pub fn open(source: &FileSource, path: &str, input: Input) -> Result<Self> {
        Ok(Self { input, rows: Rows::new(source, path, Zone::UTC)?, is_one_row: source.options.whole_text })
    }
}

impl Reader for LineReader {
    fn next(&mut self) -> Result<Option<Piece>> {
        while !self.rows.is_full() && !self.input.ahead(1)?.is_empty() {
            let line = self.input.line();
            if self.is_one_row {
                let length = self.input.ahead(usize::MAX)?.len();
                self.input.consume(length);
            } else {
                self.input.consume_line()?;
            }
            let text = self.input.taken();
            self.rows.push(line, text, None, |column| (column == 0).then_some(text))?;
            self.input.consume_break()?;
        }
        self.rows.take()
    }

    fn notices(&self) -> Vec<String> {
        Vec::new()
    }
}
