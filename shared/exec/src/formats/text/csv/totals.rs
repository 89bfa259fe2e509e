//! Tells a total from a row of data that happens to be labelled like one, by adding up the other rows.

use std::collections::BTreeSet;

use sluice_model::{Error, NumberStyle, Result};

use super::records::Record;

/// In lower case. A label that starts with one of these is checked against the rows above it.
pub const TOTAL_WORDS: [&str; 8] = ["total", "grand total", "subtotal", "sub-total", "sum", "som", "gesamt", "razem"];

/// Is given every row of a file, in order.
#[derive(Default)]
pub struct Totals {
    lines: BTreeSet<u64>,
    all_rows: Sums,
    since_last_total: Sums,
    /// The first row, if it has a total's label.
    on_top: Option<(u64, Vec<(usize, Amount)>)>,
    /// A total that only repeats the one row above it. It could as well be data, if data follows.
    repeat: Option<u64>,
}

impl Totals {
    pub fn add(&mut self, record: &Record<'_>, label: &str) -> Result<()> {
        let amounts = (starts_as_total(label) || ends_as_total(label)).then(|| amounts(record)).flatten();
        let agreement = |sums: &Sums| amounts.as_ref().map_or(Agreement::None, |amounts| sums.compare(amounts, 1.0));
        match agreement(&self.all_rows).max(agreement(&self.since_last_total)) {
            Agreement::None => {
                self.repeat.map_or(Ok(()), |line| Err(doubtful(line)))?;
                if self.all_rows.rows == 0 && starts_as_total(label) {
                    self.on_top = amounts.map(|amounts| (record.line, amounts));
                }
                self.all_rows.add(record);
                self.since_last_total.add(record);
            }
            Agreement::Some => return Err(doubtful(record.line)),
            Agreement::All if starts_as_total(label) => {
                let is_subtotal = label.to_lowercase().starts_with("sub");
                self.repeat = (self.since_last_total.rows == 1 && !is_subtotal).then_some(record.line);
                self.lines.insert(record.line);
                self.since_last_total = Sums::default();
            }
            Agreement::All => return Err(refusal("the file has subtotals among its rows", record.line)),
        }
        Ok(())
    }

    /// The lines of the totals.
    pub fn finish(mut self) -> Result<BTreeSet<u64>> {
        // The sums hold the first row too.
        match self.on_top.map(|(line, amounts)| (line, self.all_rows.compare(&amounts, 2.0))) {
            Some((line, Agreement::All)) if self.all_rows.rows > 2 => self.lines.extend([line]),
            Some((line, Agreement::All | Agreement::Some)) => return Err(doubtful(line)),
            _ => {}
        }
        Ok(self.lines)
    }
}

fn doubtful(line: u64) -> Error {
    refusal("the row may be a total of other rows, or data", line)
}

fn refusal(message: &str, line: u64) -> Error {
    Error::new("MALFORMED_CSV_RECORD", message).on_line(line).advise(
        "Export the file without totals. If the row is data, set the option `mode` to FAILFAST, which reads every row.",
    )
}

/// As "North total" does.
#[inline]
pub fn ends_as_total(label: &str) -> bool {
    label.as_bytes().last_chunk().is_some_and(|end: &[u8; 6]| end.eq_ignore_ascii_case(b" total"))
}

/// Endings such as those of "Totals", "Totale" and "Summe" pass, and so does a remark after the word.
pub fn starts_as_total(label: &str) -> bool {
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
pub fn amounts(record: &Record<'_>) -> Option<Vec<(usize, Amount)>> {
    let cells = (0..record.width()).filter_map(|index| Some((index, record.get(index)?.trim())));
    let cells = cells.filter(|(_, text)| !matches!(*text, "" | "-")).skip(1);
    cells.map(|(index, text)| Some((index, amount(text))).filter(|(_, amount)| *amount != [None; 2])).collect()
}

/// How many of a row's numbers are sums. Zeros do not count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    None,
    Some,
    All,
}

#[derive(Default)]
struct Sums {
    /// For each column, under each way to read its numbers.
    columns: Vec<[f64; 2]>,
    rows: usize,
}

impl Sums {
    fn add(&mut self, record: &Record<'_>) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(record.width()), [0.0; 2]);
        for (index, sums) in self.columns.iter_mut().enumerate() {
            let amount = record.get(index).map(amount).unwrap_or_default();
            sums.iter_mut().zip(amount).for_each(|(sum, value)| *sum += value.unwrap_or(0.0));
        }
    }

    /// With `times` each amount. A cent's difference is rounding.
    fn compare(&self, amounts: &[(usize, Amount)], times: f64) -> Agreement {
        let is_close = |(sum, value): (&f64, &Option<f64>)| {
            value.is_some_and(|value| (sum - value * times).abs() <= 0.011 + value.abs() * 1e-9)
        };
        let is_sum = |(index, amount): &&(usize, Amount)| {
            self.columns.get(*index).is_some_and(|sums| sums.iter().zip(amount).any(is_close))
        };
        let counted = amounts.iter().filter(|(_, amount)| amount.iter().flatten().any(|value| *value != 0.0));
        match counted.clone().filter(is_sum).count() {
            0 => Agreement::None,
            sums if sums < counted.count() => Agreement::Some,
            _ => Agreement::All,
        }
    }
}
