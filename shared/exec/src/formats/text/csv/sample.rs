//! The first rows of a CSV file, from which its layout is judged.

use sluice_builtins::parse_date;
use sluice_model::{ReadOptions, Result, same_name};

use super::records::{Dialect, Records};
use super::separator::Separator;
use crate::formats::text::decode::Input;

const SAMPLE_BYTES: usize = 1 << 20;
/// A header is looked for in so many rows.
pub const HEADER_ROWS: usize = 20;
const SAMPLE_ROWS: usize = HEADER_ROWS + 10;

pub struct Sample {
    pub separator: Separator,
    pub rows: Vec<Vec<String>>,
    /// Whether a record failed. The separator may be the wrong one.
    pub has_fault: bool,
}

impl Sample {
    /// Consumes nothing.
    pub fn of(input: &mut Input, options: &ReadOptions, separator: Separator) -> Result<Self> {
        let breaks = input.breaks;
        let text = input.ahead(SAMPLE_BYTES)?;
        let is_whole = text.len() < SAMPLE_BYTES;
        let mut start = Input::of(&text[..text.floor_char_boundary(SAMPLE_BYTES)], breaks);
        start.skip(|byte| breaks.contains(&byte))?;

        let mut records = Records::new(start, Dialect::new(options, separator));
        let mut sample = Self { separator, rows: Vec::new(), has_fault: false };
        while sample.rows.len() < SAMPLE_ROWS {
            match records.next() {
                Ok(Some(record)) => sample.rows.push(record.texts()),
                // The sample may end in the middle of a row.
                Ok(None) if !is_whole && sample.rows.len() > 1 => drop(sample.rows.pop()),
                Err(_) => sample.has_fault = is_whole || sample.rows.is_empty(),
                Ok(None) => {}
            }
            if records.is_spent() {
                break;
            }
        }
        Ok(sample)
    }

    /// The cells of a row that hold words where all the rows below it have numbers or dates, as a header does.
    pub fn words_above_numbers(&self, row: usize) -> Vec<&str> {
        let Some([cells, below @ ..]) = self.rows.get(row..) else { return Vec::new() };
        if cells.iter().any(|cell| looks_like_data(cell)) {
            return Vec::new();
        }
        // Files that were joined repeat their headers.
        let below = below.iter().filter(|other| !self.rows[..=row].contains(other));
        let has_numbers = |column: usize| {
            let mut values =
                below.clone().filter_map(|row| row.get(column)).filter(|cell| !stands_for_nothing(cell)).peekable();
            values.peek().is_some() && values.all(|cell| looks_like_data(cell))
        };
        let words = cells.iter().enumerate().filter(|(column, cell)| !stands_for_nothing(cell) && has_numbers(*column));
        words.map(|(_, cell)| cell.trim()).collect()
    }
}

pub fn looks_like_data(text: &str) -> bool {
    let text = text.trim();
    let numeric = text.contains(|c: char| c.is_ascii_digit())
        && (text.chars().all(|c| c.is_ascii_digit() || "+-.,/: ".contains(c)) || text.parse::<f64>().is_ok());
    numeric
        || parse_date(text).is_some_and(|_| text.contains('-'))
        || same_name(text, "true")
        || same_name(text, "false")
}

fn stands_for_nothing(text: &str) -> bool {
    ["", "-", "?", "na", "n/a", "#n/a", "nan", "nil", "none", "null", "\\n", "unknown"]
        .iter()
        .any(|word| same_name(text.trim(), word))
}
