//! Tells a separator after every row, which is harmless, from a stray or a missing one, which shifts values.

use sluice_model::{Error, Result};

use super::header::Placement;
use super::records::Record;
use crate::formats::misfit::BY_MODE;
use crate::formats::wording::{counted, shown};

const QUOTE_ADVICE: &str =
    "Give the row one field for each column, with quotes around a value that holds the separator.";

/// The first row that has a width.
#[derive(Clone, Copy)]
struct FirstRow {
    width: usize,
    line: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Widths {
    /// The narrowest row and the widest.
    extremes: Option<(FirstRow, FirstRow)>,
}

impl Widths {
    #[inline]
    pub fn add(&mut self, record: &Record<'_>) {
        let row = FirstRow { width: record.width(), line: record.line };
        self.join(Self { extremes: Some((row, row)) });
    }

    #[inline]
    pub fn join(&mut self, later: Self) {
        let Some((narrow, wide)) = later.extremes else { return };
        let (narrowest, widest) = self.extremes.get_or_insert((narrow, wide));
        if narrow.width < narrowest.width {
            *narrowest = narrow;
        }
        if wide.width > widest.width {
            *widest = wide;
        }
    }

    /// Once all rows are read.
    pub fn check(&self, placement: &Placement) -> Result<()> {
        let Some((narrowest, widest)) = self.extremes else { return Ok(()) };
        let fields = counted(widest.width as u64, "field");
        if widest.width > placement.width && narrowest.width < widest.width {
            let message =
                format!("the row has {fields}, and the one on line {} has {}", narrowest.line, narrowest.width);
            return Err(malformed(message).on_line(widest.line).advise(QUOTE_ADVICE).advise(BY_MODE));
        }
        if widest.width < placement.width && !placement.has_header {
            let message =
                format!("the file has no header, and no row has more than {fields} for {} columns", placement.width);
            return Err(malformed(message).on_line(widest.line).advise(
                "Nothing tells which column is missing. Read such files in a flow of their own, with the columns that \
                 they have and the option `pathGlobFilter`. If the separator is another, name it in the option `sep`.",
            ));
        }
        Ok(())
    }
}

fn malformed(message: impl std::fmt::Display) -> Error {
    Error::new("MALFORMED_RECORD_IN_PARSING", message)
}

/// Under a `mode` any other width is a fault, as in Spark. Otherwise only one that puts values out of place is.
#[inline]
pub fn width_fault(record: &Record<'_>, placement: &Placement, as_spark: bool) -> Option<Error> {
    let (found, wanted) = (record.width(), placement.width);
    if found == wanted {
        return None;
    }
    if found < wanted && !as_spark && record.spans_lines() {
        return Some(
            malformed("the row is short, and a quote in it runs over the end of the line")
                .advise("Close or remove the quote."),
        );
    }

    let extra = (wanted..found).find_map(|index| record.get(index).filter(|text| !text.trim().is_empty()));
    if extra.is_none() && (!as_spark || (wanted..=placement.padded_width).contains(&found)) {
        return None;
    }
    let detail = extra.map(|text| format!(", so '{}' has no column", shown(text))).unwrap_or_default();
    let message = format!("the row has {} and not {wanted}{detail}", counted(found as u64, "field"));
    Some(malformed(message).advise(QUOTE_ADVICE).advise(BY_MODE))
}
