//! Finds the columns of a CSV file that has no schema.

use std::collections::HashSet;

use sluice_model::{Error, ReadOptions, Result};

use super::header::distinct_names;
use super::records::{Dialect, Records};
use super::sample::{HEADER_ROWS, Sample, looks_like_data};
use super::separator::Separator;
use crate::formats::text::decode::Input;
use crate::formats::wording::shown;

const TITLE_ADVICE: &str = "If it is a title, set the option `skipRows` to the number of lines above the header.";

/// How a file reads under one separator.
struct Reading {
    sample: Sample,
    /// The number of rows above the first that tells the columns.
    titles: usize,
}

impl Reading {
    fn of(sample: Sample, options: &ReadOptions) -> Self {
        let filled = |row: &&Vec<String>| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let lone = sample.rows.iter().take(HEADER_ROWS).take_while(|row| filled(row) <= 1).count();
        // Without these signs the file may as well have one column.
        let is_padded = sample.rows.first().is_some_and(|row| row.len() > 1 && !row[0].is_empty());
        let has_titles = (is_padded && lone < sample.rows.len()) || !sample.words_above_numbers(lone).is_empty();
        let has_titles = has_titles && options.header && options.enforce_schema.is_none();
        let is_header = |row: &Vec<String>| !row.iter().any(|cell| looks_like_data(cell));
        Self { titles: if has_titles && sample.rows.get(lone).is_some_and(is_header) { lone } else { 0 }, sample }
    }

    fn width(&self) -> usize {
        self.sample.rows.get(self.titles).map_or(0, Vec::len)
    }

    fn is_regular(&self) -> bool {
        let mut rows = self.sample.rows.iter().skip(self.titles);
        !self.sample.has_fault && self.width() > 1 && rows.all(|row| row.len() == self.width())
    }
}

/// Empty if the file has no rows.
pub fn names(mut input: Input, options: &ReadOptions) -> Result<Vec<String>> {
    let reading = match Separator::stated(&mut input, options)? {
        Some(separator) => Reading::of(Sample::of(&mut input, options, separator)?, options),
        None => likeliest(&mut input, options)?,
    };
    let mut records = Records::new(input, Dialect::new(options, reading.sample.separator));
    for _ in 0..reading.titles {
        records.next()?;
    }
    let Some(first) = records.next()? else { return Ok(Vec::new()) };

    let mut names = first.texts();
    check_first_row(&names, &reading, options).map_err(|error| error.on_line(first.line))?;
    let is_unnamed = |name: &&mut String| !options.header || options.null_value.as_deref() == Some(name.as_str());
    names.iter_mut().filter(is_unnamed).for_each(String::clear);
    Ok(distinct_names(&names))
}

/// The separator that gives all rows one width, or else the one that gives the first row most fields.
fn likeliest(input: &mut Input, options: &ReadOptions) -> Result<Reading> {
    let mut readings = Vec::new();
    for separator in Separator::USUAL {
        readings.push(Reading::of(Sample::of(input, options, separator)?, options));
    }

    // Decimal commas or lists can be as regular as the separator. Only a header's names can tell them apart.
    let merit = |reading: &Reading| {
        let width = if options.header || !reading.is_regular() { reading.width() } else { 0 };
        (reading.is_regular(), reading.width() > 1, HEADER_ROWS - reading.titles, width)
    };
    readings.sort_by_key(|reading| std::cmp::Reverse(merit(reading)));
    if readings[0].is_regular() && merit(&readings[0]) == merit(&readings[1]) {
        return Err(unclear("two separators fit its rows", "Name the separator in the option `sep`."));
    }
    Ok(readings.swap_remove(0))
}

fn unclear(why: &str, advice: &str) -> Error {
    Error::new("UNABLE_TO_INFER_SCHEMA", format!("the first row does not tell the columns: {why}")).advise(advice)
}

/// With no schema to match, a title or a row of data would pass for the header, and be stored.
fn check_first_row(names: &[String], reading: &Reading, options: &ReadOptions) -> Result<()> {
    let below = reading.sample.rows.iter().skip(reading.titles + 1);
    let is_wider = |row: &&Vec<String>| row.iter().skip(names.len()).any(|cell| !cell.is_empty());
    let wider = below.clone().filter(is_wider).count();
    if options.mode.is_none() && options.header && 2 * wider > below.count() {
        return Err(unclear("it has fewer fields than the rows below it", TITLE_ADVICE).advise(
            "If it is the header, name the separator in the option `sep`, and quote the values that hold it.",
        ));
    }
    if !options.header || options.enforce_schema.is_some() {
        return Ok(());
    }

    if names.len() > 1 && names[1..].iter().all(String::is_empty) {
        return Err(unclear("only its first field is filled", TITLE_ADVICE));
    }
    let values: Vec<_> = names.iter().filter(|name| looks_like_data(name)).collect();
    match values.first().filter(|_| !are_years(&values)) {
        Some(value) => Err(unclear(
            &format!("it holds '{}', so it looks like data and not like a header", shown(value)),
            "If the file has no header, set the option `header` to false. If this is one, set `enforceSchema` to true.",
        )),
        None => Ok(()),
    }
}

/// As in a table with a column for each year.
fn are_years(names: &[&String]) -> bool {
    let years: Vec<_> = names.iter().filter_map(|name| name.trim().parse::<i32>().ok()).collect();
    let steps: HashSet<_> = years.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    let is_series = steps.len() == 1 && steps.iter().all(|step| [-1, 1, 5, 10].contains(step));
    is_series && years.len() == names.len() && years.iter().all(|year| (1900..=2100).contains(year))
}
