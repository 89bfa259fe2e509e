//! Finds the rows that are not data: a repeated header, a row of units, a second header row, and totals.

use std::collections::{BTreeSet, HashSet};
use std::sync::OnceLock;

use sluice_model::{Error, NumberStyle, ReadOptions, Result};

use super::records::{Dialect, Record, Records};
use super::sample::Sample;
use crate::formats::text::TextFile;
use crate::formats::wording::listed;

/// In lower case. A label that starts with one of these is checked against the rows above it.
const TOTAL_WORDS: [&str; 8] = ["total", "grand total", "subtotal", "sub-total", "sum", "som", "gesamt", "razem"];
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
    /// The first bytes of the texts that are worth a closer look.
    openings: [bool; 256],
    units: Vec<String>,
    /// The lines of the totals. Found in a pass of their own, which only a file with such a label pays for.
    totals: OnceLock<Result<BTreeSet<u64>>>,
}

impl Screen {
    pub fn new(file: &TextFile, options: &ReadOptions, dialect: Dialect, header: Option<(u64, Vec<String>)>) -> Self {
        let (header_line, header) = header.unwrap_or_default();
        let header: Vec<_> = header.iter().map(|name| bare(name).to_owned()).collect();
        let mut screen = Self {
            file: file.clone(),
            options: options.clone(),
            dialect,
            header: header.clone(),
            header_line,
            openings: [false; 256],
            units: Vec::new(),
            totals: OnceLock::new(),
        };
        header
            .iter()
            .map(String::as_str)
            .chain(TOTAL_WORDS)
            .chain(["\u{feff}", " "])
            .for_each(|text| screen.open_with(text));
        screen
    }

    fn open_with(&mut self, text: &str) {
        for byte in text.bytes().take(1) {
            self.openings[usize::from(byte.to_ascii_lowercase())] = true;
            self.openings[usize::from(byte.to_ascii_uppercase())] = true;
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
            self.open_with(&self.units.iter().find(|cell| !cell.is_empty()).cloned().unwrap_or_default());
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
            Some(first) if self.openings[usize::from(first.as_bytes()[0])] => self.look_closer(record, bare(first)),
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
        if self.options.mode.is_some() || !starts_as_total(first) || amounts(record).is_none() {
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
        let mut totals = BTreeSet::new();
        let mut all_rows = Sums::default();
        let mut since_last_total = Sums::default();
        while let Some(record) = records.next()? {
            let label = bare(record.first_filled().unwrap_or_default());
            if record.line <= self.header_line {
                continue;
            }
            let may_be_total = starts_as_total(label) || label.to_lowercase().ends_with("total");
            let amounts = may_be_total.then(|| amounts(&record)).flatten();
            if !amounts.is_some_and(|amounts| all_rows.match_any(&amounts) || since_last_total.match_any(&amounts)) {
                all_rows.add(&record);
                since_last_total.add(&record);
            } else if starts_as_total(label) {
                totals.insert(record.line);
                since_last_total = Sums::default();
            } else {
                // The reader may be past it by now.
                return Err(Error::new("MALFORMED_CSV_RECORD", "the file has subtotals among its rows")
                    .on_line(record.line)
                    .advise("Export it without them."));
            }
        }
        Ok(totals)
    }
}

/// Without the byte-order mark of a file that was joined on, and the quotes that it turns into text.
fn bare(text: &str) -> &str {
    text.strip_prefix('\u{feff}').map_or(text, |rest| rest.trim_matches('"')).trim()
}

fn is_unit(text: &str) -> bool {
    let is_bracketed = ["()", "[]"].iter().any(|pair| text.starts_with(&pair[..1]) && text.ends_with(&pair[1..]));
    is_bracketed || UNITS.split(' ').any(|unit| unit == text.to_lowercase())
}

/// Endings such as those of "Totals", "Totale" and "Summe" pass, and so does a remark after the word.
fn starts_as_total(label: &str) -> bool {
    let starts_with = |word: &&str| {
        let Some((start, rest)) = label.split_at_checked(word.len()) else { return false };
        start.eq_ignore_ascii_case(word) && rest.chars().take_while(|c| c.is_alphabetic()).count() <= 2
    };
    TOTAL_WORDS.iter().any(starts_with)
}

/// A cell as a number with a decimal point, and as one with a decimal comma.
type Amount = [Option<f64>; 2];

fn amount(text: &str) -> Amount {
    let digits = text.replace(|c: char| c.is_whitespace() || "$€£%'".contains(c), "");
    [NumberStyle::ENGLISH, NumberStyle::GERMAN].map(|style| style.plain(&digits)?.parse().ok())
}

/// The numbers beside a label, by column. None if the row has other text too, as a row of data has.
fn amounts(record: &Record<'_>) -> Option<Vec<(usize, Amount)>> {
    let cells = (0..record.width()).filter_map(|index| Some((index, record.get(index)?.trim())));
    let cells = cells.filter(|(_, text)| !matches!(*text, "" | "-")).skip(1);
    cells.map(|(index, text)| Some((index, amount(text))).filter(|(_, amount)| *amount != [None; 2])).collect()
}

/// For each column, under each way to read its numbers.
#[derive(Default)]
struct Sums(Vec<[f64; 2]>);

impl Sums {
    fn add(&mut self, record: &Record<'_>) {
        self.0.resize(self.0.len().max(record.width()), [0.0; 2]);
        for (index, sums) in self.0.iter_mut().enumerate() {
            let amount = record.get(index).map(amount).unwrap_or_default();
            sums.iter_mut().zip(amount).for_each(|(sum, value)| *sum += value.unwrap_or(0.0));
        }
    }

    /// A cent's difference is rounding.
    fn match_any(&self, amounts: &[(usize, Amount)]) -> bool {
        let is_sum = |(sum, value): (&f64, &Option<f64>)| {
            value.is_some_and(|value| value != 0.0 && (sum - value).abs() <= 0.011 + value.abs() * 1e-9)
        };
        amounts.iter().any(|(index, amount)| self.0.get(*index).is_some_and(|sums| sums.iter().zip(amount).any(is_sum)))
    }
}
