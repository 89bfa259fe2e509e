//! What stands between the fields of a CSV record.

use sluice_model::{Error, LONGEST_SEPARATOR, ReadOptions, Result};

use crate::formats::text::decode::Input;

#[derive(Clone, Copy, PartialEq)]
pub struct Separator {
    bytes: [u8; LONGEST_SEPARATOR],
    length: usize,
}

impl Separator {
    pub const COMMA: Self = Self::of_byte(b',');
    /// Those that are tried where none is stated, the likeliest first.
    pub const USUAL: [Self; 4] = [Self::COMMA, Self::of_byte(b';'), Self::of_byte(b'\t'), Self::of_byte(b'|')];

    const fn of_byte(byte: u8) -> Self {
        Self { bytes: [byte; LONGEST_SEPARATOR], length: 1 }
    }

    pub fn of_options(options: &ReadOptions) -> Option<Self> {
        let Some(text) = &options.long_separator else { return options.separator.map(Self::of_byte) };
        let mut separator = Self { length: text.len(), ..Self::COMMA };
        separator.bytes[..text.len()].copy_from_slice(text.as_bytes());
        Some(separator)
    }

    /// The one that the option names, or else Excel's `sep=` line, which is consumed either way.
    pub fn stated(input: &mut Input, options: &ReadOptions) -> Result<Option<Self>> {
        let breaks = input.breaks;
        let start = input.ahead(8)?.as_bytes();
        let is_json = start.starts_with(b"{\"") || start.starts_with(b"[{\"");
        if is_json && Self::of_options(options).is_none() && options.quote.is_none() {
            return Err(Error::new("FAILED_READ_FILE", "the file starts as JSON does")
                .advise("Read it with the format `json`. If it is CSV, name its separator in the option `sep`."));
        }

        let length = start.iter().take(8).take_while(|byte| !breaks.contains(*byte)).count();
        let found = match &start[..length] {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte] | [b'"', b's', b'e', b'p', b'=', byte, b'"'] => {
                Some(*byte)
            }
            _ => None,
        };
        if found.is_some() {
            input.consume(length);
        }
        Ok(Self::of_options(options).or(found.map(Self::of_byte)))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// None if it has several.
    pub fn byte(&self) -> Option<u8> {
        (self.length == 1).then_some(self.bytes[0])
    }
}
