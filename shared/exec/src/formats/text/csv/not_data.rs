//! Finds the rows that are not data: a repeated header, a row of units, a second header row, and totals.

use std::collections::{BTreeSet, HashSet};
use std::sync::OnceLock;

use sluice_model::{Error, ReadOptions, Result};

use super::records::{Dialect, Record, Records};
use super::sample::Sample;
use super::totals::{TOTAL_WORDS, Totals, amounts, ends_as_total, starts_as_total};
use crate::formats::text::TextFile;
use crate::formats::wording::listed;

const UNITS: &str = "% ° °c °f € $ £ eur usd gbp chf g kg mg t lb lbs oz mm cm m km in ft mi m2 m3 m² m³ l ml s ms sec \
    min h hrs days years w kw kwh mwh v hz pa hpa kpa bar psi ppm m/s km/h mph mg/l pcs units count";

#[derive(Clone, Copy, PartialEq)]
pub enum NotData {
    Header,
    Units,
    Total,
}

pub struct Screen {
    file: TextFile,
    options: ReadOptions,
    dialect: Dialect,
    /// Empty if the file has none.
    header: Vec<String>,
    /// The last line that is not a row's.
    header_line: u64,
    /// For each first byte, the lengths of the texts that are worth a closer look: see [`length_bit`].
    openings: [u64; 256],
    units: Vec<String>,
    /// The lines of the totals. Found in a pass of their own, which only a file with such a label pays for.
    totals: OnceLock<Result<BTreeSet<u64>>>,
}

impl Screen {
    pub fn new(file: &TextFile, options: &ReadOptions, dialect: Dialect, header: Option<(u64, Vec<String>)>) -> Self {
        let (header_line, written) = header.unwrap_or_default();
        let header: Vec<_> = written.iter().map(|name| bare(name).to_owned()).collect();
        let mut screen = Self {
            file: file.clone(),
            options: options.clone(),
            dialect,
            header: header.clone(),
            header_line,
            openings: [0; 256],
            units: Vec::new(),
            totals: OnceLock::new(),
        };
        header.iter().chain(&written).for_each(|name| screen.open_with(name, length_bit(name)));
        TOTAL_WORDS.into_iter().chain(["\u{feff}", " "]).for_each(|start| screen.open_with(start, u64::MAX));
        screen
    }

    fn open_with(&mut self, text: &str, lengths: u64) {
        for byte in text.bytes().take(1) {
            self.openings[usize::from(byte.to_ascii_lowercase())] |= lengths;
            self.openings[usize::from(byte.to_ascii_uppercase())] |= lengths;
        }
    }

    /// Looks at the sample's `row`, which is the first below the header.
    pub fn check_first_row(&mut self, sample: &Sample, row: usize) -> Result<()> {
        let words = sample.words_above_numbers(row);
        if words.is_empty()
            || self.options.mode.is_some()
            || self.is_header(sample.rows[row].iter().map(String::as_str))
        {
            return Ok(());
        }
        if words.iter().all(|word| is_unit(word)) {
            self.units = sample.rows[row].clone();
            self.open_with(&self.units.iter().find(|cell| !cell.is_empty()).cloned().unwrap_or_default(), u64::MAX);
        } else if words.len() > 1 && sample.rows.len() > row + 2 {
            let message =
                format!("the row below the header has {} above numbers, as a second header has", listed(&words));
            return Err(Error::new("CSV_HEADER_MISMATCH", message)
                .on_line(self.header_line + 1)
                .advise("Remove that row. If it is data, set the option `mode` to FAILFAST, which reads every row."));
        }
        Ok(())
    }

    #[inline]
    pub fn check(&self, record: &Record<'_>) -> Result<Option<NotData>> {
        match record.first_filled() {
            Some(first)
                if self.openings[usize::from(first.as_bytes()[0])] & length_bit(first) != 0 || ends_as_total(first) =>
            {
                self.look_closer(record, bare(first))
            }
            _ => Ok(None),
        }
    }

    fn look_closer(&self, record: &Record<'_>, first: &str) -> Result<Option<NotData>> {
        let cells = || (0..record.width()).map(|index| record.get(index).unwrap_or_default());
        if self.header.iter().any(|name| name.eq_ignore_ascii_case(first)) {
            if self.is_header(cells()) {
                return Ok(Some(NotData::Header));
            }
            self.check_not_other_header(record)?;
        }
        if !self.units.is_empty() && cells().eq(self.units.iter().map(String::as_str)) {
            return Ok(Some(NotData::Units));
        }
        if self.options.mode.is_some() || !(starts_as_total(first) || ends_as_total(first)) || amounts(record).is_none()
        {
            return Ok(None);
        }
        let totals = self.totals.get_or_init(|| self.find_totals()).as_ref().map_err(Error::clone)?;
        Ok(totals.contains(&record.line).then_some(NotData::Total))
    }

    /// A lone value must be spelled exactly as the header, since it could well be data.
    fn is_header<'a>(&self, cells: impl Iterator<Item = &'a str>) -> bool {
        let cells: Vec<_> = cells.map(bare).filter(|cell| !cell.is_empty()).collect();
        let names: Vec<_> = self.header.iter().filter(|name| !name.is_empty()).collect();
        let agree =
            |(cell, name): (&&str, &&String)| *cell == *name || (names.len() > 1 && cell.eq_ignore_ascii_case(name));
        cells.len() == names.len() && cells.iter().zip(&names).all(agree)
    }

    /// The rows below a header with other columns, or another order, would land in the wrong ones.
    fn check_not_other_header(&self, record: &Record<'_>) -> Result<()> {
        let names: HashSet<_> = self.header.iter().map(|name| name.to_lowercase()).collect();
        let cells: HashSet<_> = record.texts().iter().map(|cell| bare(cell).to_lowercase()).collect();
        let shared = cells.iter().filter(|cell| !cell.is_empty() && names.contains(*cell)).count();
        if shared < 2 || 4 * shared < 3 * names.len().min(cells.len()) {
            return Ok(());
        }
        Err(Error::new("CSV_HEADER_MISMATCH", "a second header with other columns, or another order, starts here")
            .on_line(record.line)
            .advise("Split the file at that line."))
    }

    fn find_totals(&self) -> Result<BTreeSet<u64>> {
        let mut records = Records::new(self.file.open(&self.options)?, self.dialect);
        let mut totals = Totals::default();
        while let Some(record) = records.next()? {
            if record.line > self.header_line
                && let Some(label) = record.first_filled()
            {
                totals.add(&record, bare(label))?;
            }
        }
        totals.finish()
    }
}

#[inline]
fn length_bit(text: &str) -> u64 {
    1 << text.trim_ascii_end().len().min(63)
}

/// Without the byte-order mark of a file that was joined on, and the quotes that it turns into text.
fn bare(text: &str) -> &str {
    text.strip_prefix('\u{feff}').map_or(text, |rest| rest.trim_matches('"')).trim()
}

fn is_unit(text: &str) -> bool {
    let is_bracketed = ["()", "[]"].iter().any(|pair| text.starts_with(&pair[..1]) && text.ends_with(&pair[1..]));
    is_bracketed || UNITS.split(' ').any(|unit| unit == text.to_lowercase())
}
