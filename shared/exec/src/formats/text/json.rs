//! The JSON reader: records to rows of the schema.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sluice_builtins::json::{Converter, Json, read_time};
use sluice_builtins::{Env, decimals, parse_double, parse_integer};
use sluice_model::{Drift, Error, Field, FileSource, ReadOptions, Result, Type, Value, find_field};

use super::decode::Input;
use super::documents::{Document, Documents};
use super::rows::{LISTED_NAMES, Rows, listed, misfit, shown};
use super::{Piece, Reader};
use crate::formats::rescue::Rescue;

/// Matches members to columns by their exact names, as Spark does, and remembers what matched nothing.
struct Names {
    columns: Vec<String>,
    by_name: HashMap<String, usize>,
    /// Records nearly always repeat one order, so the column after the last one found is tried first.
    expected: usize,
    seen: Vec<bool>,
    unknown: Vec<String>,
    /// The column that no member fills, whatever its name.
    rescued: Option<usize>,
    /// The record's members that have no column, and where their values lie. None if nothing asks for them.
    extra: Option<Vec<(String, Range<usize>)>>,
}

impl Names {
    fn find(&mut self, name: &str) -> Option<usize> {
        let as_expected = self.columns.get(self.expected).is_some_and(|column| column == name);
        let found = if as_expected { Some(self.expected) } else { self.by_name.get(name).copied() };
        let found = found.filter(|column| Some(*column) != self.rescued);
        match found {
            Some(column) => (self.seen[column], self.expected) = (true, (column + 1) % self.columns.len()),
            None if self.unknown.len() > LISTED_NAMES || self.unknown.iter().any(|known| known == name) => {}
            None => self.unknown.push(name.to_owned()),
        }
        found
    }
}

/// Reads a member's name as its column, with no copy.
struct Key<'a>(&'a mut Names);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<usize>, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: serde::de::Error>(self, name: &str) -> Result<Option<usize>, E> {
        let column = self.0.find(name);
        if let (None, Some(extra)) = (column, &mut self.0.extra) {
            extra.push((name.to_owned(), 0..0));
        }
        Ok(column)
    }
}

/// Finds where each column's value lies in `text`, without building a tree.
struct Members<'a> {
    text: &'a str,
    names: &'a mut Names,
    spans: &'a mut [Range<usize>],
}

impl Members<'_> {
    /// False unless the text is one object in standard JSON.
    fn locate(self) -> bool {
        self.spans.fill(0..0);
        self.names.extra.iter_mut().for_each(Vec::clear);
        let mut parser = serde_json::Deserializer::from_str(self.text);
        parser.deserialize_map(self).is_ok() && parser.end().is_ok()
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(column) = map.next_key_seed(Key(&mut *self.names))? {
            let raw = map.next_value::<&'de RawValue>()?.get();
            let start = raw.as_ptr().addr() - self.text.as_ptr().addr();
            if let Some(column) = column {
                self.spans[column] = start..start + raw.len();
            } else if let Some((_, span)) = self.names.extra.as_mut().and_then(|extra| extra.last_mut()) {
                *span = start..start + raw.len();
            }
        }
        Ok(())
    }
}

/// The content of a JSON string that has no escapes.
fn plain_string(raw: &str) -> Option<&str> {
    raw.strip_prefix('"')?.strip_suffix('"').filter(|text| !text.contains('\\'))
}

/// Whether an object inside the value has a member that the type has no field for.
fn exceeds(json: &Json, ty: &Type) -> bool {
    match (json, ty) {
        (Json::Array(items), Type::Array(element)) => items.iter().any(|item| exceeds(item, element)),
        (Json::Object(members), Type::Map(_, item)) => members.iter().any(|(_, json)| exceeds(json, item)),
        (Json::Object(members), Type::Struct(fields)) => members.iter().any(|(name, json)| {
            let field = fields.iter().find(|field| field.name == *name);
            field.map_or(!matches!(json, Json::Null), |field| exceeds(json, &field.ty))
        }),
        _ => false,
    }
}

/// Gives one row's values their types, and keeps its first fault.
struct Typing<'a> {
    options: &'a ReadOptions,
    env: &'a Env,
    fault: Option<Error>,
}

impl Typing<'_> {
    /// The common values are read straight from their text. Null stands in for a plain string, which needs no reading.
    fn read(&mut self, raw: &str, field: &Field, rescue: &mut Rescue) -> Result<Value> {
        let ty = &field.ty;
        let quick = match (raw.as_bytes().first(), ty) {
            (None | Some(b'n'), _) => Some(Value::Null),
            (Some(b't' | b'f'), Type::Boolean) => Some(Value::Bool(raw == "true")),
            (Some(b'"'), Type::String) => plain_string(raw).map(|_| Value::Null),
            (_, Type::String) if self.options.all_strings => Some(Value::from(raw)),
            (Some(b'"'), _) if ty.is_datetime() => match plain_string(raw) {
                Some(text) => read_time(text, ty, self.options, self.env)?,
                None => None,
            },
            (Some(b'-' | b'0'..=b'9'), Type::Float | Type::Double) => parse_double(raw, ty).map(Value::Float),
            (Some(b'-' | b'0'..=b'9'), Type::Decimal(..)) => decimals::parse(raw, ty).and_then(Result::ok),
            (Some(b'-' | b'0'..=b'9'), _) if ty.is_integral() => parse_integer(raw, ty).map(Value::Int),
            _ => None,
        };
        if let Some(value) = quick {
            return Ok(value);
        }
        match Json::parse(raw) {
            Ok(json) => self.convert(&json, &raw, field, rescue),
            Err(_) => {
                self.fault.get_or_insert_with(|| misfit(raw, field));
                Ok(Value::Null)
            }
        }
    }

    /// `raw` is the value as it is rescued.
    fn convert(&mut self, json: &Json, raw: &dyn fmt::Display, field: &Field, rescue: &mut Rescue) -> Result<Value> {
        let mut converter = Converter { options: self.options, env: self.env, fault: None };
        let value = converter.convert(json, &field.ty)?;
        if rescue.column.is_some() {
            if converter.fault.is_some() || exceeds(json, &field.ty) {
                rescue.add(&field.name, &raw.to_string());
            }
        } else if let Some(inner) = converter.fault {
            self.fault.get_or_insert_with(|| match field.ty.is_nested() {
                true => misfit(&json.to_string(), field).advise(format!("Inside it, {}.", shown(inner.message()))),
                false => misfit(&json.to_string(), field),
            });
        }
        Ok(value)
    }
}

/// Everything but the text, which a record borrows.
struct RowBuilder {
    names: Names,
    spans: Vec<Range<usize>>,
    rows: Rows,
    options: ReadOptions,
    env: Rc<Env>,
}

impl RowBuilder {
    fn add(&mut self, document: &Document<'_>) -> Result<()> {
        let (line, text, rows) = (document.line, document.text, &mut self.rows);
        let mut typing = Typing { options: &self.options, env: &self.env, fault: None };
        let members = Members { text, names: &mut self.names, spans: &mut self.spans };
        if members.locate() {
            let raw = |column: usize| text.get(self.spans[column].clone()).unwrap_or_default();
            for (column, (field, value)) in rows.fields.iter().zip(&mut rows.values).enumerate() {
                *value = typing.read(raw(column), field, &mut rows.rescue)?;
            }
            for (name, span) in self.names.extra.iter().flatten() {
                if rows.rescue.wants(name).map_err(|error| error.on_line(line))? {
                    rows.rescue.add(name, text.get(span.clone()).unwrap_or("null"));
                }
            }
            return rows.push(line, text, typing.fault, |column| plain_string(raw(column)));
        }
        let objects = match document.objects() {
            Ok(objects) => objects,
            Err(fault) => {
                rows.values.fill(Value::Null);
                return rows.push(line, text, Some(fault), |_| None);
            }
        };
        for object in &objects {
            let Json::Object(members) = object else { continue };
            rows.values.fill(Value::Null);
            for (name, json) in members {
                if let Some(column) = self.names.find(name) {
                    rows.values[column] = typing.convert(json, json, &rows.fields[column], &mut rows.rescue)?;
                } else if rows.rescue.wants(name).map_err(|error| error.on_line(line))? {
                    rows.rescue.add(name, &json.to_string());
                }
            }
            // A long array must not be copied into the corrupt-record column once for each of its items.
            let own = (objects.len() > 1).then(|| object.to_string());
            rows.push(line, own.as_deref().unwrap_or(text), typing.fault.take(), |_| None)?;
        }
        Ok(())
    }
}

pub(super) fn first_column(source: &FileSource, input: Input) -> Result<Option<usize>> {
    let mut documents = Documents::new(input, &source.options)?;
    while let Some(document) = documents.next()? {
        if let Some(Json::Object(members)) = document.objects().unwrap_or_default().first() {
            return Ok(members.iter().find_map(|(name, _)| find_field(&source.schema.data, name)));
        }
    }
    Ok(None)
}

pub(super) struct JsonReader {
    documents: Documents,
    builder: RowBuilder,
    has_records: bool,
}

impl JsonReader {
    pub fn open(source: &FileSource, path: &str, input: Input, env: Rc<Env>) -> Result<Self> {
        let rows = Rows::new(source, path)?;
        let columns: Vec<_> = rows.fields.iter().map(|field| field.name.clone()).collect();
        let spans = vec![0..0; columns.len()];
        let names = Names {
            by_name: columns.iter().cloned().zip(0..).collect(),
            seen: (0..columns.len()).map(|column| [rows.corrupt, rows.rescue.column].contains(&Some(column))).collect(),
            columns,
            expected: 0,
            unknown: Vec::new(),
            rescued: rows.rescue.column,
            extra: rows.rescue.is_active().then(Vec::new),
        };
        let builder = RowBuilder { names, spans, rows, options: source.options.clone(), env };
        Ok(Self { documents: Documents::new(input, &source.options)?, builder, has_records: false })
    }
}

impl Reader for JsonReader {
    fn next(&mut self) -> Result<Option<Piece>> {
        while !self.builder.rows.is_full() {
            let Some(document) = self.documents.next()? else { break };
            self.has_records = true;
            self.builder.add(&document)?;
        }
        self.builder.rows.take()
    }

    fn notices(&self) -> Vec<String> {
        let Names { columns, seen, unknown, rescued, .. } = &self.builder.names;
        let missing: Vec<_> = columns.iter().zip(seen).filter(|(_, seen)| !**seen).map(|(name, _)| name).collect();
        let mut notices = Vec::new();
        if self.has_records && !missing.is_empty() {
            notices.push(format!("{}, because no record has them: {}.", Drift::Missing, listed(&missing)));
        }
        if !unknown.is_empty() && rescued.is_none() {
            notices.push(format!("{}, because the schema lacks them: {}.", Drift::Unknown, listed(unknown)));
        }
        notices.extend(self.builder.rows.tallies.notices());
        notices
    }
}
