//! Gathers what CSV and JSON files show of their columns, in one pass over each.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;
use sluice_builtins::Env;
use sluice_builtins::cells::Cells;
use sluice_builtins::json::Json;
use sluice_model::{Error, FileSource, Format, Mode, ReadOptions, Result, Type};

use super::csv::{self, Separator, Start, Values};
use super::json::Documents;
use super::{MAX_COLUMNS, TextFile};
use crate::formats::observed::{Kind, Observed};

#[derive(Clone, Default)]
pub(crate) struct Inference {
    columns: Vec<(String, Observed)>,
    /// By name, in lower case where another case must not give another column.
    places: HashMap<String, usize>,
    /// The columns, and the fields inside them.
    field_count: usize,
}

fn key(name: &str, source: &FileSource) -> String {
    if source.format == Format::Csv || source.options.by_name { name.to_lowercase() } else { name.to_owned() }
}

impl Inference {
    /// Starts from the source's own columns. The values of those that `is_of_interest` rejects are not looked at.
    pub fn beyond(source: &FileSource, is_of_interest: impl Fn(&str, &Type) -> bool) -> Result<Self> {
        let outside = [source.corrupt_column()?, source.rescued_column()];
        let mut inference = Self::default();
        for (_, column) in source.schema.data.iter().enumerate().filter(|(at, _)| !outside.contains(&Some(*at))) {
            let place = inference.place(&column.name, source);
            if !is_of_interest(&column.name, &column.ty) {
                inference.columns[place].1.add(Kind::Text, "");
            }
        }
        Ok(inference)
    }

    fn place(&mut self, name: &str, source: &FileSource) -> usize {
        *self.places.entry(key(name, source)).or_insert_with(|| {
            self.columns.push((name.to_owned(), Observed::default()));
            self.field_count += 1;
            self.columns.len() - 1
        })
    }

    /// A file that is refused leaves no trace, so the caller may go on with the others.
    pub fn add(&mut self, source: &FileSource, file: &TextFile, env: &Env) -> Result<()> {
        let own = match source.format {
            Format::Csv => self.of_csv(source, file, env)?,
            _ => self.of_json(source, file)?,
        };
        if self.field_count + own.field_count <= MAX_COLUMNS {
            self.join(own, source);
            return Ok(());
        }

        let mut joined = self.clone();
        joined.join(own, source);
        joined.check_size()?;
        *self = joined;
        Ok(())
    }

    fn join(&mut self, other: Self, source: &FileSource) {
        for (name, observed) in other.columns {
            let place = self.place(&name, source);
            self.field_count += self.columns[place].1.join(observed);
        }
    }

    fn check_size(&self) -> Result<()> {
        if self.field_count <= MAX_COLUMNS {
            return Ok(());
        }
        Err(Error::limit(format!("the records have more than {MAX_COLUMNS} different fields")).advise(
            "Declare a schema, with a MAP for an object whose names vary. If the names of the records' own members \
             vary, read the format `text`, and use from_json with a MAP.",
        ))
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// In the order that Spark gives them.
    pub fn finish(mut self, source: &FileSource) -> Vec<(String, Observed)> {
        if source.format == Format::Json {
            self.columns.sort_by(|a, b| a.0.cmp(&b.0));
        }
        self.columns
    }

    /// The first file names the columns. Each is matched to them as it will be when it is read.
    fn of_csv(&self, source: &FileSource, file: &TextFile, env: &Env) -> Result<Self> {
        let options = &source.options;
        let names = match self.is_empty() {
            true => csv::names(file.open(options)?, options)?,
            false => self.columns.iter().map(|(name, _)| name.clone()).collect(),
        };
        let mut own = Self::default();
        if names.is_empty() {
            return Ok(own);
        }

        let columns: Vec<_> = names.iter().map(String::as_str).collect();
        let Start { mut records, placement, screen } = csv::start(file, options, &columns)?;
        let known = names.iter().zip(&placement.fields).map(|(name, index)| (name, *index));
        let extra = placement.extra.iter().filter(|_| options.by_name).map(|(index, name)| (name, Some(*index)));
        let mut undecided = Vec::new();
        for (name, index) in known.chain(extra) {
            let place = own.place(name, source);
            match options.infer_schema && !self.is_text(name, source) {
                true => undecided.extend(index.map(|index| (place, index))),
                false => own.columns[place].1.add(Kind::Text, ""),
            }
        }

        let cells = Cells { options, env, as_spark: options.mode.is_some() };
        let values = Values { cells, commas_separate: records.dialect.separator == Separator::COMMA };
        while !undecided.is_empty()
            && let Some(record) = records.next()?
        {
            // A row whose values are out of place says nothing of the columns. The reader deals with it.
            let is_shifted = (placement.width..record.width()).any(|index| record.get(index).is_some());
            if screen.check(&record)?.is_some() || (is_shifted && options.mode != Some(Mode::Permissive)) {
                continue;
            }
            for (place, index) in &undecided {
                let Some(text) = values.cells.text(record.get(*index)) else { continue };
                values.kind(text)?.into_iter().for_each(|kind| own.columns[*place].1.add(kind, text.trim()));
            }
            // A stream that widens leaves such a value to the reader, and must see those after it.
            undecided.retain(|(place, _)| !source.schema.data.is_empty() || !own.columns[*place].1.has(Kind::Text));
        }
        Ok(own)
    }

    fn is_text(&self, name: &str, source: &FileSource) -> bool {
        self.places.get(&key(name, source)).is_some_and(|place| self.columns[*place].1.has(Kind::Text))
    }

    fn of_json(&self, source: &FileSource, file: &TextFile) -> Result<Self> {
        let options = &source.options;
        let mut documents = Documents::new(file.open(options)?, options)?;
        let mut own = Self::default();
        while let Some(document) = documents.next()? {
            // A text column stays one, so a record with no other members has nothing to tell.
            if options.by_name
                && let Ok(members) = serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(document.text)
                && members.keys().all(|name| self.is_text(name, source) || own.is_text(name, source))
            {
                continue;
            }
            match (document.objects(), options.mode) {
                (Ok(objects), _) => objects.iter().for_each(|object| own.add_record(object, self, source)),
                (Err(_), Some(Mode::DropMalformed)) => {}
                (Err(_), Some(Mode::Permissive)) => own.add_corrupt_record(options, source),
                (Err(fault), _) => return Err(fault),
            }
            own.check_size().map_err(|error| error.on_line(document.line))?;
        }
        Ok(own)
    }

    /// The first spelling of a name keeps the column, and the others are rescued.
    fn add_record(&mut self, record: &Json, earlier: &Self, source: &FileSource) {
        let Json::Object(members) = record else { return };
        for (name, json) in members {
            let first = earlier.places.get(&key(name, source)).map(|place| &earlier.columns[*place].0);
            let place = self.place(first.unwrap_or(name), source);
            let (spelling, observed) = &mut self.columns[place];
            if source.options.all_strings {
                observed.add(Kind::Text, "");
            } else if spelling == name {
                self.field_count += observed.add_json(json, source.options.primitives_as_string);
            }
        }
    }

    fn add_corrupt_record(&mut self, options: &ReadOptions, source: &FileSource) {
        let place = self.place(options.corrupt_column(), source);
        self.columns[place].1.add(Kind::Text, "");
    }
}
