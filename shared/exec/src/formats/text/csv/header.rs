//! Finds a CSV file's separator and header, and matches the header to the schema.

use std::collections::{HashMap, HashSet};

use sluice_model::{Drift, Error, HeaderRule, ReadOptions, Result, same_name};

use super::not_data::Screen;
use super::records::{Dialect, Records};
use super::sample::{HEADER_ROWS, Sample, looks_like_data};
use super::separator::Separator;
use crate::formats::text::TextFile;
use crate::formats::text::decode::Input;
use crate::formats::wording::{self, counted, listed, shown};

/// A file that has been read up to its first row of data.
pub struct Start {
    pub records: Records,
    pub placement: Placement,
    pub screen: Screen,
}

/// How the fields of a file's rows fill the schema's columns.
pub struct Placement {
    /// For each column, the index of its field.
    pub fields: Vec<Option<usize>>,
    /// How many fields a row should have.
    pub width: usize,
    /// The header's width with its trailing empty names, which rows may repeat as empty fields.
    pub padded_width: usize,
    /// The fields that have no column, with their names.
    pub extra: Vec<(usize, String)>,
    pub has_header: bool,
    pub notices: Vec<String>,
}

impl Placement {
    fn by_position(width: usize) -> Self {
        Self {
            fields: (0..width).map(Some).collect(),
            width,
            padded_width: width,
            extra: Vec::new(),
            has_header: false,
            notices: Vec::new(),
        }
    }
}

/// The row of a sample that is most like the schema's header.
struct Candidate {
    sample: Sample,
    row: usize,
    /// The number of columns that it names.
    matched: usize,
}

pub fn start(file: &TextFile, options: &ReadOptions, columns: &[&str]) -> Result<Start> {
    let mut input = file.open(options)?;
    let schema = Schema::new(columns);
    let candidate = schema.search(&mut input, options)?;
    let has_header = schema.is_header(&candidate, options)?;
    let titles = if has_header && options.enforce_schema.is_none() { candidate.row } else { 0 };

    let dialect = Dialect::new(options, candidate.sample.separator);
    let mut records = Records::new(input, dialect);
    for _ in 0..titles {
        records.next()?;
    }
    let header = if has_header { records.next()?.map(|header| (header.line, header.texts())) } else { None };

    let mut screen = Screen::new(file, options, dialect, header.clone());
    let mut placement = Placement::by_position(columns.len());
    if let Some((line, names)) = header {
        match options.enforce_schema {
            Some(true) => {}
            Some(false) => schema.check_order(&names).map_err(|error| error.on_line(line))?,
            None => placement = schema.place(&names, options).map_err(|error| error.on_line(line))?,
        }
        placement.has_header = true;
        screen.check_first_row(&candidate.sample, titles + 1)?;

        if !options.trim_start && names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' ')) {
            let notice =
                "A space follows each separator, and is kept in text. The option `ignoreLeadingWhiteSpace` removes it.";
            placement.notices.push(notice.to_owned());
        }
        if titles > 0 {
            placement
                .notices
                .push(format!("Skipped {} above the header on line {line}.", counted(titles as u64, "row")));
        }
    } else if options.header && !candidate.sample.rows.is_empty() {
        placement.notices.push("The first row does not name the columns, and is read as data.".to_owned());
    }
    Ok(Start { records, placement, screen })
}

/// Spark's column names for a header: an empty name becomes `_c` and its index, and a repeated one gains its index.
pub fn distinct_names(names: &[String]) -> Vec<String> {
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

    /// Tries each separator. Of those that match the schema equally, one that gives the rows its width is best.
    fn search(&self, input: &mut Input, options: &ReadOptions) -> Result<Candidate> {
        let stated = Separator::stated(input, options)?;
        let width = self.columns.len();
        let merit = |candidate: &Candidate| {
            let sample = &candidate.sample;
            (
                candidate.matched,
                !sample.has_fault && sample.rows.get(candidate.row).is_some_and(|row| row.len() == width),
            )
        };
        let mut candidate = |separator: Separator| {
            let sample = Sample::of(input, options, separator)?;
            let (row, matched) = if options.header { self.best_row(&sample) } else { (0, 0) };
            Ok::<_, Error>(Candidate { sample, row, matched })
        };

        let mut best = candidate(stated.unwrap_or(Separator::COMMA))?;
        let is_perfect = |best: &Candidate| best.matched == width || (!options.header && merit(best).1);
        for separator in Separator::USUAL[1..].iter().filter(|_| stated.is_none() && width > 1) {
            if is_perfect(&best) {
                break;
            }
            let other = candidate(*separator)?;
            if merit(&other) > merit(&best) {
                best = other;
            }
        }
        Ok(best)
    }

    fn is_header(&self, candidate: &Candidate, options: &ReadOptions) -> Result<bool> {
        if !options.header || options.header_rule == HeaderRule::Always {
            return Ok(options.header);
        }
        let width = candidate.sample.rows.get(candidate.row).map_or(0, Vec::len);
        if candidate.matched > 1 || (candidate.matched == 1 && (width == 1 || self.columns.len() == 1)) {
            return Ok(true);
        }

        let words = candidate.sample.words_above_numbers(0);
        if words.is_empty() || candidate.matched == 1 || options.header_rule == HeaderRule::IfLikely {
            return Ok(!words.is_empty() || (candidate.matched == 1 && width == 2));
        }
        let message = format!("the first row does not name the columns, but has {} above numbers", listed(&words));
        Err(refusal(message, "Set the option `header` to true if it is a header, and to false if it is data.")
            .on_line(1))
    }

    /// The likeliest header and the number of columns that it names.
    fn best_row(&self, sample: &Sample) -> (usize, usize) {
        let mut best = (0, 0);
        let mut widest = 0;
        for (row, names) in sample.rows.iter().take(HEADER_ROWS).enumerate() {
            let found = self.matches(names);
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
            notices.extend(wording::missing("the header lacks them", &missing));
            notices.extend(wording::unknown(&unknown).filter(|_| options.rescued_column.is_none()));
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
        Ok(Placement { fields, width: found.len(), padded_width: names.len(), extra, has_header: true, notices })
    }
}
