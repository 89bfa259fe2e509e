//! A file's bytes as a moving window of text, unpacked and decoded, with the line that the window starts on.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, UTF_8};
use memchr::{memchr, memchr_iter, memchr2, memchr2_iter};
use sluice_model::{Error, ReadOptions, Result};

use super::MAX_RECORD_BYTES;
use super::unpack::Unpacked;

const READ_BYTES: usize = 128 << 10;

/// A stretch of a file's text that knows its line, and can go to another thread.
pub struct Block {
    pub text: String,
    breaks: [u8; 2],
    line: u64,
    after_return: bool,
}

impl From<Block> for Input {
    fn from(Block { text, breaks, line, after_return }: Block) -> Self {
        Self { text, line, after_return, ..Self::of("", breaks) }
    }
}

pub(super) struct Input {
    bytes: Unpacked,
    decoder: Decoder,
    raw: Vec<u8>,
    decoded: String,
    text: String,
    /// `text[taken..at]` is what was consumed last.
    taken: usize,
    at: usize,
    ended: bool,
    /// The bytes that end a line.
    pub breaks: [u8; 2],
    line: u64,
    after_return: bool,
}

impl Input {
    pub fn open(name: &str, bytes: Box<dyn Read + Send>, options: &ReadOptions) -> Result<Self> {
        let mut input = Self {
            bytes: Unpacked::open(name, bytes)?,
            decoder: options.encoding()?.new_decoder(),
            raw: vec![0; READ_BYTES],
            ended: false,
            ..Self::of("", options.line_separator.map_or(*b"\r\n", |byte| [byte; 2]))
        };
        // UTF-16 with no mark is often valid UTF-8 as well, with a NUL beside each letter.
        if options.separator != Some(0) && input.ahead(2)?.bytes().take(2).any(|byte| byte == 0) {
            return Err(Error::new("FAILED_READ_FILE", "the file is binary, or UTF-16 with no byte-order mark")
                .on_line(1)
                .advise("Save it as UTF-8, or set the option `encoding` to UTF-16LE or UTF-16BE."));
        }
        while input.line <= options.skipped_lines && !input.ahead(1)?.is_empty() {
            input.consume_line()?;
            input.consume_break()?;
        }
        Ok(input)
    }

    /// Text that is all there already.
    pub fn of(text: &str, breaks: [u8; 2]) -> Self {
        Self {
            bytes: Unpacked::empty(),
            decoder: UTF_8.new_decoder(),
            raw: Vec::new(),
            decoded: String::new(),
            text: text.to_owned(),
            taken: 0,
            at: 0,
            ended: true,
            breaks,
            line: 1,
            after_return: false,
        }
    }

    /// An empty block that starts here.
    pub fn block(&self) -> Block {
        Block { text: String::new(), breaks: self.breaks, line: self.line, after_return: self.after_return }
    }

    pub fn rest(&self) -> &str {
        &self.text[self.at..]
    }

    /// Whether [`Input::rest`] reaches to the end of the file.
    pub fn ended(&self) -> bool {
        self.ended
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    /// The line of a byte of [`Input::rest`].
    pub fn line_at(&self, offset: usize) -> u64 {
        let text = &self.rest().as_bytes()[..offset];
        let follows_return = |at: usize| at.checked_sub(1).map_or(self.after_return, |before| text[before] == b'\r');
        let ends_line = |at: &usize| text[*at] != b'\n' || !follows_return(*at);
        // A search takes longer to set up than a line break takes to look at.
        let breaks = match text.len() {
            ..=2 => (0..text.len()).filter(|at| self.breaks.contains(&text[*at])).filter(ends_line).count(),
            // To count is much quicker than to find.
            _ if !self.after_return && self.breaks[1] == b'\n' && memchr(b'\r', text).is_none() => {
                memchr_iter(b'\n', text).count()
            }
            _ => memchr2_iter(self.breaks[0], self.breaks[1], text).filter(ends_line).count(),
        };
        self.line + breaks as u64
    }

    pub fn consume(&mut self, length: usize) {
        self.line = self.line_at(length);
        self.consume_within_line(length);
    }

    pub fn consume_within_line(&mut self, length: usize) {
        if let Some(last) = self.rest().as_bytes()[..length].last().copied() {
            self.after_return = last == b'\r';
        }
        (self.taken, self.at) = (self.at, self.at + length);
    }

    /// What was consumed last, until more is read.
    pub fn taken(&self) -> &str {
        &self.text[self.taken..self.at]
    }

    /// The rest, which is at least `length` bytes long unless the file ends first.
    pub fn ahead(&mut self, length: usize) -> Result<&str> {
        while !self.ended && self.text.len() - self.at < length {
            self.more()?;
        }
        Ok(self.rest())
    }

    /// Consumes ASCII bytes while they pass the test, and gives the first that does not.
    pub fn skip(&mut self, test: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            let text = self.ahead(1)?.as_bytes();
            let count = text.iter().take_while(|byte| test(**byte)).count();
            let next = text.get(count).copied();
            self.consume(count);
            if next.is_some() || self.ended {
                return Ok(next);
            }
        }
    }

    /// Consumes the rest of the line, without its break.
    pub fn consume_line(&mut self) -> Result<()> {
        let mut length = 0;
        loop {
            let text = self.rest().as_bytes();
            let found = memchr2(self.breaks[0], self.breaks[1], &text[length..]);
            length = found.map_or(text.len(), |offset| length + offset);
            if found.is_some() || self.ended {
                self.consume(length);
                return Ok(());
            }
            self.more()?;
        }
    }

    /// Consumes one line break, if one is next.
    pub fn consume_break(&mut self) -> Result<()> {
        let breaks = self.breaks;
        let length = match self.ahead(2)?.as_bytes() {
            [b'\r', b'\n', ..] if breaks == *b"\r\n" => 2,
            [first, ..] => usize::from(breaks.contains(first)),
            [] => 0,
        };
        self.consume(length);
        Ok(())
    }

    /// Reads on. Callers ask only while the rest is one unfinished record, so this is where its length is limited.
    pub fn more(&mut self) -> Result<()> {
        if self.rest().len() > MAX_RECORD_BYTES {
            return Err(Error::limit(format!("a field or record is longer than {} MiB", MAX_RECORD_BYTES >> 20))
                .on_line(self.line)
                .advise("Look for a quote or a bracket that never closes, or split the record."));
        }
        self.text.drain(..self.at);
        (self.taken, self.at) = (0, 0);
        let count = self.bytes.read(&mut self.raw)?;
        self.ended = count == 0;
        // A byte becomes three at most, and the decoder may have held a few back.
        self.decoded.reserve(3 * count + 64);
        let mut done = 0;
        loop {
            let raw = &self.raw[done..count];
            let (result, read) = self.decoder.decode_to_string_without_replacement(raw, &mut self.decoded, self.ended);
            self.text.push_str(&self.decoded);
            self.decoded.clear();
            done += read;
            match result {
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => return Err(self.undecodable()),
            }
        }
    }

    fn undecodable(&self) -> Error {
        Error::new("MALFORMED_CHARACTER_CODING", format!("the text is not valid {}", self.decoder.encoding().name()))
            .on_line(self.line_at(self.rest().len()))
            .advise("Save the file as UTF-8, or name its encoding in the option `encoding`, such as windows-1252.")
    }
}
