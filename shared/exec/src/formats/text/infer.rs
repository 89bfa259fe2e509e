//! Spark's schema inference for CSV and JSON files, and for the values in `key=value` folders.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::rc::Rc;

use serde::de::IgnoredAny;
use sluice_builtins::cells::{Cells, LADDER, first_fit, has_shape};
use sluice_builtins::json::{merge, settle};
use sluice_builtins::{Env, common_type};
use sluice_model::{Error, Field, FileSource, Format, Mode, ReadOptions, Result, Type, find_field};

use super::MAX_COLUMNS;
use super::decode::Input;
use super::documents::Documents;
use super::header::{self, Placement, distinct_names};
use super::records::{Dialect, Record, Records};

#[derive(Default)]
pub(crate) struct Inference {
    /// A column with no value so far has the null type.
    fields: Vec<Field>,
}

impl Inference {
    /// Starts from the source's own columns, as strings so that no time goes into their types.
    pub fn beyond(source: &FileSource) -> Result<Self> {
        let outside = [source.corrupt_column()?, source.rescued_column()];
        let inside = source.schema.data.iter().enumerate().filter(|(at, _)| !outside.contains(&Some(*at)));
        Ok(Self { fields: inside.map(|(_, field)| Field::new(&field.name, Type::String)).collect() })
    }

    /// A file that is refused leaves no trace, so the caller may go on with the others.
    pub fn add(&mut self, source: &FileSource, name: &str, bytes: Box<dyn Read + Send>, env: &Rc<Env>) -> Result<()> {
        let options = &source.options;
        if source.format == Format::Csv && !options.infer_schema && !options.by_name && !self.fields.is_empty() {
            return Ok(());
        }
        let input = Input::open(name, bytes, options)?;
        self.fields = match source.format {
            Format::Csv => csv_fields(self.fields.clone(), input, &Cells { options, env, as_spark: true })?,
            Format::Json => json_fields(&self.fields, input, options)?,
            Format::Parquet => return Err(Error::internal("Parquet is not a text format")),
        };
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Under `by_name`, only the first of several names that differ in case becomes a column.
    pub fn finish(self, source: &FileSource) -> Vec<Field> {
        let mut names = HashSet::new();
        let fields = self.fields.into_iter().filter_map(|field| Some(Field::new(field.name, settle(&field.ty)?)));
        fields.filter(|field| !source.options.by_name || names.insert(field.name.to_lowercase())).collect()
    }
}

/// The first file names the columns. The others are matched to them as they will be when they are read.
fn csv_fields(mut fields: Vec<Field>, mut input: Input, cells: &Cells<'_>) -> Result<Vec<Field>> {
    let options = cells.options;
    let (mut records, places) = if fields.is_empty() {
        let stated = header::stated_separator(&mut input, options)?;
        let mut records = Records::new(input, Dialect::new(options, stated.unwrap_or(b',')));
        let Some(first) = records.next()? else { return Ok(fields) };
        let mut names = first.texts();
        check_first_row(&names, stated, options).map_err(|error| error.on_line(first.line))?;
        let unnamed = |name: &&mut String| !options.header || options.null_value.as_deref() == Some(name.as_str());
        names.iter_mut().filter(unnamed).for_each(String::clear);
        fields = distinct_names(&names).into_iter().map(|name| Field::new(name, Type::Null)).collect();
        let places: Vec<_> = (0..fields.len()).map(Some).collect();
        if options.infer_schema && !options.header {
            widen(&mut fields, &places, &first, cells)?;
        }
        let (line, is_strict) =
            (first.line, options.mode.is_none() && (options.rescued_column.is_none() || fields.len() == 1));
        // A title is narrower than the row below it, and must not become the stored schema.
        if let Some(second) = records.next()? {
            if is_strict && (fields.len()..second.width()).any(|at| second.get(at).is_some()) {
                return Err(unclear("it has fewer fields than the row below it", TITLE_ADVICE).on_line(line));
            } else if options.infer_schema {
                widen(&mut fields, &places, &second, cells)?;
            }
        }
        if !options.infer_schema {
            return Ok(fields);
        }
        (records, places)
    } else {
        let columns: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        let (records, Placement { fields: mut places, extra, .. }) = header::start(input, options, &columns)?;
        for (index, name) in extra {
            if options.by_name && find_field(&fields, &name).is_none() {
                fields.push(Field::new(name, Type::Null));
                places.push(Some(index));
            }
        }
        if !options.infer_schema || fields.iter().all(|field| field.ty == Type::String) {
            return Ok(fields);
        }
        (records, places)
    };
    while let Some(record) = records.next()? {
        widen(&mut fields, &places, &record, cells)?;
    }
    Ok(fields)
}

const TITLE_ADVICE: &str = "If it is a title, remove it or declare a schema.";

fn unclear(why: &str, advice: &str) -> Error {
    Error::new("UNABLE_TO_INFER_SCHEMA", format!("the first row does not tell the columns: {why}")).advise(advice)
}

/// With no schema to match, a wrong separator or a title would pass for the columns.
fn check_first_row(names: &[String], separator: Option<u8>, options: &ReadOptions) -> Result<()> {
    match names {
        [only] if separator.is_none() && only.contains([';', '\t', '|']) => Err(unclear(
            "it has no comma, but another separator",
            "Name the separator in the option `sep`, or declare a schema.",
        )),
        [_, rest @ ..]
            if options.header
                && options.enforce_schema.is_none()
                && !rest.is_empty()
                && rest.iter().all(String::is_empty) =>
        {
            Err(unclear("only its first field is filled", TITLE_ADVICE))
        }
        _ => Ok(()),
    }
}

fn widen(fields: &mut [Field], places: &[Option<usize>], record: &Record<'_>, cells: &Cells<'_>) -> Result<()> {
    for (field, place) in fields.iter_mut().zip(places) {
        let text = cells.text(place.and_then(|index| record.get(index)));
        let Some(text) = text.filter(|text| !text.is_empty() && field.ty != Type::String) else { continue };
        let rung = LADDER.iter().position(|ty| std::mem::discriminant(ty) == std::mem::discriminant(&field.ty));
        let found = first_fit(text, &LADDER[rung.unwrap_or(0)..], cells)?;
        field.ty = match (&field.ty, &found) {
            (Type::Null, _) => found.clone(),
            (known, _) if *known == found => continue,
            (Type::Date, Type::Timestamp) if dates_are_timestamps(cells.options) => Type::Timestamp,
            (known, _) if known.is_numeric() && found.is_numeric() => {
                common_type(known, &found).unwrap_or(Type::Double)
            }
            _ => Type::String,
        };
    }
    Ok(())
}

fn dates_are_timestamps(options: &ReadOptions) -> bool {
    let date_format = options.date_format.as_deref().unwrap_or("yyyy-MM-dd");
    options.timestamp_format.as_deref().unwrap_or("yyyy-MM-dd") == date_format
}

fn json_fields(known: &[Field], input: Input, options: &ReadOptions) -> Result<Vec<Field>> {
    let mut documents = Documents::new(input, options)?;
    let mut all = Type::Struct(known.into());
    let mut strings = string_columns(&all);
    while let Some(document) = documents.next()? {
        // A string column stays one, so a record with no other members has nothing to tell.
        if options.by_name
            && let Ok(members) = serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(document.text)
            && members.keys().all(|name| strings.contains(*name))
        {
            continue;
        }
        let types: Vec<Type> = match (document.objects(), options.mode) {
            (Ok(objects), _) => objects.iter().map(|object| object.infer(options)).collect(),
            (Err(_), Some(Mode::DropMalformed)) => continue,
            (Err(_), Some(Mode::Permissive)) => vec![Type::record([(options.corrupt_column(), Type::String)])],
            (Err(fault), _) => return Err(fault),
        };
        for ty in types {
            let ty = match options.all_strings {
                true => Type::record(ty.children().into_iter().map(|field| (field.name, Type::String))),
                false => ty,
            };
            if ty == all {
                continue;
            }
            let ty = if options.by_name { without_other_cases(ty, &all) } else { ty };
            let merged = merge(&all, &ty);
            if merged == all {
                continue;
            }
            (strings, all) = (string_columns(&merged), merged);
            if field_count(&all) > MAX_COLUMNS {
                return Err(Error::limit(format!("the records have more than {MAX_COLUMNS} different fields"))
                    .on_line(document.line)
                    .advise("Declare a schema, with a MAP for an object whose names vary."));
            }
        }
    }
    Ok(all.children())
}

/// The first spelling of a name keeps the column, and the others are rescued.
fn without_other_cases(record: Type, known: &Type) -> Type {
    let (Type::Struct(fields), Type::Struct(known)) = (&record, known) else { return record };
    let spellings: HashMap<_, _> = known.iter().map(|field| (field.name.to_lowercase(), &field.name)).collect();
    let is_first = |field: &&Field| spellings.get(&field.name.to_lowercase()).is_none_or(|first| **first == field.name);
    Type::Struct(fields.iter().filter(is_first).cloned().collect())
}

fn string_columns(record: &Type) -> HashSet<String> {
    record.children().into_iter().filter(|field| field.ty == Type::String).map(|field| field.name).collect()
}

fn field_count(ty: &Type) -> usize {
    match ty {
        Type::Struct(fields) => fields.iter().map(|field| 1 + field_count(&field.ty)).sum(),
        Type::Array(element) => field_count(element),
        _ => 0,
    }
}

/// The type of a partition column with this one value. It is never a boolean, and a timestamp has one form only.
pub(crate) fn infer_text(text: &str, env: &Env) -> Type {
    let nan = Some("NaN".to_owned());
    // `Inf` is a number only in a CSV cell.
    let options = ReadOptions { positive_inf: nan.clone(), negative_inf: nan, ..ReadOptions::default() };
    match first_fit(text, &LADDER, &Cells { options: &options, env, as_spark: true }) {
        Ok(Type::Timestamp) if has_shape(text, "0000-00-00 00:00:00") || has_shape(text, "0000-00-00 00:00:00.0") => {
            Type::Timestamp
        }
        Ok(Type::Timestamp | Type::Boolean) | Err(_) => Type::String,
        Ok(ty) => ty,
    }
}
