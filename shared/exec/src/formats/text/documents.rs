//! Cuts JSON text into records: its lines, or the items of a top-level array, or one document.

use sluice_builtins::json::Json;
use sluice_model::{Error, ReadOptions, Result};

use super::decode::Input;
use super::rows::shown;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Each line is a record.
    Lines,
    BeforeValue,
    AfterValue,
    /// Inside a top-level array, whose items are read one by one so that it may have any size.
    ArrayStart,
    AfterItem,
    AfterComma,
}

pub(super) struct Document<'a> {
    pub line: u64,
    pub text: &'a str,
    whole_line: bool,
}

impl Document<'_> {
    /// The objects of the record: one, or those of an array that fills a line.
    pub fn objects(&self) -> Result<Vec<Json>> {
        let objects = match Json::parse(self.text).map_err(|error| self.invalid(&error))? {
            Json::Array(items) if self.whole_line => items,
            other => vec![other],
        };
        match objects.iter().all(|json| matches!(json, Json::Object(_))) {
            true => Ok(objects),
            false => Err(malformed(format!("'{}' is not a JSON object", shown(self.text)), self.line)
                .advise("Write each record as an object, in braces.")),
        }
    }

    fn invalid(&self, error: &serde_json::Error) -> Error {
        // The parser's own position counts from the start of the record, not of the file.
        let described = error.to_string();
        let reason = described.split(" at line ").next().unwrap_or_default();
        let below = if self.whole_line { 0 } else { error.line().saturating_sub(1) as u64 };
        let fault = malformed(format!("'{}' is not valid JSON: {reason}", shown(self.text)), self.line + below);
        match self.whole_line && error.is_eof() {
            true => fault.advise("If a record spans several lines, set the option `multiLine` to true."),
            false => fault.advise("Correct the record."),
        }
    }
}

fn malformed(message: impl std::fmt::Display, line: u64) -> Error {
    Error::new("MALFORMED_RECORD_IN_PARSING", message).on_line(line)
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace()
}

pub(super) struct Documents {
    input: Input,
    place: Place,
    /// Under `multiLine` Spark reads a file's first value and silently drops the others.
    one_value: bool,
}

impl Documents {
    pub fn new(mut input: Input, options: &ReadOptions) -> Result<Self> {
        let is_array = input.skip(is_space)? == Some(b'[');
        let spans_lines = options.multi_line.unwrap_or(is_array && options.line_separator.is_none());
        let place = if spans_lines { Place::BeforeValue } else { Place::Lines };
        Ok(Self { input, place, one_value: options.multi_line == Some(true) })
    }

    pub fn next(&mut self) -> Result<Option<Document<'_>>> {
        let (whole_line, breaks) = (self.place == Place::Lines, self.input.breaks);
        loop {
            let next = self.input.skip(|byte| is_space(byte) || (whole_line && breaks.contains(&byte)))?;
            let line = self.input.line();
            self.place = match (self.place, next) {
                (Place::Lines | Place::BeforeValue | Place::AfterValue, None) => return Ok(None),
                (_, None) => {
                    return Err(malformed("the JSON array never closes", line).advise("Upload the whole file."));
                }
                (Place::Lines, _) => {
                    self.input.consume_line()?;
                    return Ok(Some(Document { line, text: self.input.taken(), whole_line }));
                }
                (Place::AfterValue, _) if self.one_value => {
                    return Err(malformed("more text follows the file's JSON value", line)
                        .advise("Put the records in one array, or one on each line without the option `multiLine`."));
                }
                (Place::BeforeValue | Place::AfterValue, Some(b'[')) => Place::ArrayStart,
                (Place::ArrayStart | Place::AfterItem, Some(b']')) => Place::AfterValue,
                (Place::AfterItem, Some(b',')) => Place::AfterComma,
                (Place::AfterItem, _) | (_, Some(b',' | b']' | b'}')) => {
                    return Err(malformed("a comma or a bracket of the JSON text is missing or out of place", line)
                        .advise("Correct the file."));
                }
                (place, _) => {
                    let in_array = matches!(place, Place::ArrayStart | Place::AfterComma);
                    self.place = if in_array { Place::AfterItem } else { Place::AfterValue };
                    let length = self.value_length()?;
                    self.input.consume(length);
                    return Ok(Some(Document { line, text: self.input.taken(), whole_line }));
                }
            };
            self.input.consume(1);
        }
    }

    /// Follows only brackets and strings. The parser checks the rest.
    fn value_length(&mut self) -> Result<usize> {
        let (mut length, mut depth, mut quote, mut escaped) = (0, 0usize, None::<u8>, false);
        loop {
            for byte in self.input.rest().as_bytes()[length..].iter().copied() {
                match (quote, byte) {
                    (Some(_), _) if escaped => escaped = false,
                    (Some(_), b'\\') => escaped = true,
                    (Some(open), _) if byte == open => quote = None,
                    (Some(_), _) => {}
                    (None, b'"' | b'\'') => quote = Some(byte),
                    (None, b'{' | b'[') => depth += 1,
                    (None, b',' | b'}' | b']') if depth == 0 => return Ok(length),
                    (None, b'}' | b']') if depth == 1 => return Ok(length + 1),
                    (None, b'}' | b']') => depth -= 1,
                    (None, _) => {}
                }
                length += 1;
            }
            if self.input.ended() && (depth > 0 || quote.is_some()) {
                return Err(malformed("a JSON record starts here and never ends", self.input.line())
                    .advise("Check its quotes and brackets, and that the file is complete."));
            } else if self.input.ended() {
                return Ok(length);
            }
            self.input.more()?;
        }
    }
}
