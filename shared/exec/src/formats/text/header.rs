//! Finds a CSV file's separator and header, and matches the header to the schema.

use std::collections::{HashMap, HashSet};

use sluice_model::{Drift, Error, ReadOptions, Result, same_name};

use super::decode::Input;
use super::records::{Dialect, Records};
use super::rows::{counted, listed, shown};

const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_ROWS: usize = 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// How the fields of a file's rows fill the schema's columns.
pub(super) struct Placement {
    /// For each column, the index of its field.
    pub fields: Vec<Option<usize>>,
    /// How many fields a row should have.
    pub width: usize,
    /// The header's width with its trailing empty names, which rows may repeat as empty fields.
    pub padded_width: usize,
    /// The fields that have no column, with their names.
    pub extra: Vec<(usize, String)>,
    pub notices: Vec<String>,
}

impl Placement {
    fn by_position(width: usize) -> Self {
        Self {
            fields: (0..width).map(Some).collect(),
            width,
            padded_width: width,
            extra: Vec::new(),
            notices: Vec::new(),
        }
    }
}

/// Reads up to the first row of data.
pub(super) fn start(mut input: Input, options: &ReadOptions, columns: &[&str]) -> Result<(Records, Placement)> {
    let stated = stated_separator(&mut input, options)?;
    let schema = Schema::new(columns);
    let (separator, mut titles) = match options.header {
        true => schema.search(&mut input, options, stated)?,
        false => (stated.unwrap_or(b','), 0),
    };
    if options.enforce_schema.is_some() {
        titles = 0;
    }
    let mut records = Records::new(input, Dialect::new(options, separator));
    let mut placement = Placement::by_position(columns.len());
    for _ in 0..titles {
        records.next()?;
    }
    if options.header
        && let Some(header) = records.next()?
    {
        let names = header.texts();
        match options.enforce_schema {
            Some(true) => {}
            Some(false) => schema.check_order(&names).map_err(|error| error.on_line(header.line))?,
            None => placement = schema.place(&names, options).map_err(|error| error.on_line(header.line))?,
        }
        if !options.trim_start && names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' ')) {
            let notice =
                "A space follows each separator, and is kept in text. The option `ignoreLeadingWhiteSpace` removes it.";
            placement.notices.push(notice.to_owned());
        }
        if titles > 0 {
            let skipped = counted(titles as u64, "row");
            placement.notices.push(format!("Skipped {skipped} above the header on line {}.", header.line));
        }
    }
    Ok((records, placement))
}

/// The separator that the option names, or else Excel's `sep=` line, which is consumed either way.
pub(super) fn stated_separator(input: &mut Input, options: &ReadOptions) -> Result<Option<u8>> {
    let breaks = input.breaks;
    let start = input.ahead(8)?.as_bytes();
    let length = start.iter().take(8).take_while(|byte| !breaks.contains(*byte)).count();
    let found = match &start[..length] {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte] | [b'"', b's', b'e', b'p', b'=', byte, b'"'] => Some(*byte),
        _ => None,
    };
    if found.is_some() {
        input.consume(length);
    }
    Ok(options.separator.or(found))
}

/// Spark's column names for a header: an empty name becomes `_c` and its index, and a repeated one gains its index.
pub(super) fn distinct_names(names: &[String]) -> Vec<String> {
    let mut counts = HashMap::<String, usize>::new();
    names.iter().for_each(|name| *counts.entry(name.to_lowercase()).or_default() += 1);
    let distinct = |(index, name): (usize, &String)| match counts.get(&name.to_lowercase()) {
        _ if name.is_empty() => format!("_c{index}"),
        Some(2..) => format!("{name}{index}"),
        _ => name.clone(),
    };
    names.iter().enumerate().map(distinct).collect()
}

fn key(name: &str, loose: bool) -> String {
    name.chars().filter(|c| !loose || !(c.is_whitespace() || *c == '_')).flat_map(char::to_lowercase).collect()
}

fn looks_like_data(text: &str) -> bool {
    let text = text.trim();
    let numeric = text.contains(|c: char| c.is_ascii_digit())
        && (text.chars().all(|c| c.is_ascii_digit() || "+-.,/: ".contains(c)) || text.parse::<f64>().is_ok());
    numeric || sluice_builtins::parse_date(text).is_some() || same_name(text, "true") || same_name(text, "false")
}

fn refusal(message: String, advice: &str) -> Error {
    Error::new("CSV_HEADER_MISMATCH", message).advise(advice)
}

struct Schema<'a> {
    columns: &'a [&'a str],
    /// Whether spaces and underscores are ignored. They are not if two columns differ in nothing else.
    loose: bool,
    by_key: HashMap<String, usize>,
}

impl<'a> Schema<'a> {
    fn new(columns: &'a [&'a str]) -> Self {
        let keys = |loose: bool| -> HashMap<String, usize> {
            columns.iter().enumerate().map(|(index, name)| (key(name, loose), index)).collect()
        };
        let loose = keys(true).len() == columns.len();
        Self { columns, loose, by_key: keys(loose) }
    }

    /// For each name, its column. Empty names at the end that match nothing are left off.
    fn matches(&self, names: &[String]) -> Vec<Option<usize>> {
        let find = |name: &str| self.by_key.get(&key(name, self.loose)).copied();
        let pairs = names.iter().zip(distinct_names(names));
        let mut found: Vec<_> = pairs.map(|(name, distinct)| find(&distinct).or_else(|| find(name))).collect();
        while found.last() == Some(&None) && names[found.len() - 1].trim().is_empty() {
            found.pop();
        }
        found
    }

    /// The separator under which a row matches the schema best, and how many rows stand above that row.
    fn search(&self, input: &mut Input, options: &ReadOptions, stated: Option<u8>) -> Result<(u8, usize)> {
        let breaks = input.breaks;
        let text = input.ahead(SAMPLE_BYTES)?;
        let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
        let (mut best, mut most) = ((stated.unwrap_or(b','), 0), 0);
        for separator in stated.map_or(SEPARATORS.to_vec(), |byte| vec![byte]) {
            let (row, matched) =
                self.best_row(Records::new(Input::of(sample, breaks), Dialect::new(options, separator)));
            if matched > most {
                (best, most) = ((separator, row), matched);
            }
            if most == self.columns.len() {
                break;
            }
        }
        Ok(best)
    }

    /// The likeliest header and the number of columns that it names.
    ///
    /// An error only ends the search: the separator may be the wrong one, or the sample may end inside quotes.
    fn best_row(&self, mut records: Records) -> (usize, usize) {
        let (mut best, mut widest) = ((0, 0), 0);
        for row in 0..SAMPLE_ROWS {
            let Ok(Some(record)) = records.next() else { break };
            let found = self.matches(&record.texts());
            let matched = found.iter().flatten().collect::<HashSet<_>>().len();
            let only_names = matched == found.len();
            if 2 * matched > self.columns.len() || (only_names && matched > 1) {
                return (row, matched);
            }
            // One value that equals a column's name must not make a header of a row of data.
            if matched > best.1 && (row == 0 || matched > 1 || (only_names && found.len() >= widest)) {
                best = (row, matched);
            }
            widest = widest.max(found.len());
        }
        best
    }

    fn check_order(&self, names: &[String]) -> Result<()> {
        let distinct = distinct_names(names);
        let agree = distinct.iter().zip(self.columns).all(|(name, column)| same_name(name, column));
        if agree && names.len() == self.columns.len() {
            return Ok(());
        }
        let message = format!("the header has {}, and the schema has {}", listed(names), listed(self.columns));
        Err(refusal(message, "Correct the header, or remove the option `enforceSchema` to match columns by name."))
    }

    fn place(&self, names: &[String], options: &ReadOptions) -> Result<Placement> {
        let found = self.matches(names);
        let mut fields = vec![None; self.columns.len()];
        let (mut extra, mut unknown_keys, mut repeated) = (Vec::new(), HashSet::new(), None);
        for (index, (name, column)) in names.iter().zip(&found).enumerate() {
            let again = match column {
                Some(column) => fields[*column].replace(index).is_some(),
                None if name.trim().is_empty() => {
                    extra.push((index, format!("_c{index}")));
                    false
                }
                None => {
                    extra.push((index, name.clone()));
                    !unknown_keys.insert(key(name, self.loose))
                }
            };
            repeated = repeated.or(again.then_some(name));
        }
        let absent = self.columns.iter().zip(&fields).filter(|(_, field)| field.is_none());
        let missing: Vec<&str> = absent.map(|(name, _)| *name).collect();
        let unknown: Vec<String> = extra.iter().map(|(_, name)| name.clone()).collect();
        let some_match = missing.len() < self.columns.len();
        let by_name = missing.is_empty() || (some_match && (unknown.is_empty() || options.by_name));
        let mostly_unmatched = !missing.is_empty() && 2 * missing.len() >= self.columns.len();
        if mostly_unmatched && let Some(value) = unknown.iter().find(|name| looks_like_data(name)) {
            return Err(refusal(
                format!("the first row holds '{}', so it looks like data and not like a header", shown(value)),
                "Add a header row, or set the option `header` to false.",
            ));
        }
        if let Some(name) = repeated {
            return Err(refusal(format!("the header has the name `{}` twice", shown(name)), "Rename one of the two."));
        }
        let mut notices = Vec::new();
        if by_name {
            if !missing.is_empty() {
                notices.push(format!("{}, because the header lacks them: {}.", Drift::Missing, listed(&missing)));
            }
            if !unknown.is_empty() && options.rescued_column.is_none() {
                notices.push(format!("{}, because the schema lacks them: {}.", Drift::Unknown, listed(&unknown)));
            }
        } else if options.by_name {
            return Err(refusal(
                format!("the header has {}, and none of the columns {}", listed(&unknown), listed(&missing)),
                "Correct the header, or keep the file out of the source with the option `pathGlobFilter`.",
            ));
        } else {
            let in_place = found.iter().enumerate().all(|(index, column)| column.is_none_or(|column| column == index));
            let (unknown, missing) = (listed(&unknown), listed(&missing));
            if found.len() != self.columns.len() || !in_place {
                return Err(refusal(
                    format!("the header lacks {missing} and has {unknown}, and position does not tell which is which"),
                    "Correct the header or the schema. The option `sep` names another separator, \
                     and `enforceSchema` = true reads by position.",
                ));
            }
            notices.push(format!("{}: the header has {unknown} where the schema has {missing}.", Drift::Renamed));
            fields = (0..found.len()).map(Some).collect();
            extra.clear();
        }
        Ok(Placement { fields, width: found.len(), padded_width: names.len(), extra, notices })
    }
}
