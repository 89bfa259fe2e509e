//! The JSON reader: records to rows of the schema.

mod documents;
mod members;
mod nested;

use std::ops::Range;
use std::rc::Rc;

use sluice_builtins::cells::{double_holds, is_whole_time};
use sluice_builtins::json::{Converter, Json, Rules, read_time};
use sluice_builtins::{Env, decimals, parse_double, parse_integer};
use sluice_model::{Error, Field, FileSource, ReadOptions, Result, Type, Value, find_field};

use super::decode::Input;
use super::rows::Rows;
use super::{Piece, Reader};
use crate::formats::misfit::Misfits;
use crate::formats::observed::Observed;
use crate::formats::rescue::Rescue;
use crate::formats::wording::{self, shown};
use documents::Document;
pub(super) use documents::Documents;
use members::{Members, Names};
use nested::Nested;

/// The content of a JSON string that has no escapes.
fn plain_string(raw: &str) -> Option<&str> {
    raw.strip_prefix('"')?.strip_suffix('"').filter(|text| !text.contains('\\'))
}

/// What the records have had inside the columns.
struct Inside {
    /// One for each column.
    fields: Vec<Nested>,
    /// The first few dotted names that have no field.
    unknown: Vec<String>,
}

/// Gives one row's values their types, and keeps its first fault.
struct Typing<'a> {
    options: &'a ReadOptions,
    env: &'a Env,
    misfits: &'a Misfits,
    inside: &'a mut Inside,
    fault: Option<Error>,
}

impl Typing<'_> {
    /// The common values are read straight from their text. Null stands in for a plain string, which needs no reading.
    fn read(&mut self, raw: &str, column: usize, field: &Field, rescue: &mut Rescue) -> Result<Value> {
        let ty = &field.ty;
        let quick = match (raw.as_bytes().first(), ty) {
            (None | Some(b'n'), _) => Some(Value::Null),
            (Some(b't' | b'f'), Type::Boolean) => Some(Value::Bool(raw == "true")),
            (Some(b'"'), Type::String) => plain_string(raw).map(|_| Value::Null),
            (_, Type::String) if self.options.all_strings => Some(Value::from(raw)),
            (Some(b'"'), _) if ty.is_datetime() => match plain_string(raw) {
                Some(text) if is_whole_time(text.trim(), ty, self.options) => {
                    read_time(text, ty, self.options, self.env)?
                }
                _ => None,
            },
            (Some(b'-' | b'0'..=b'9'), Type::Double) if raw.len() > 15 && !double_holds(raw) => None,
            (Some(b'-' | b'0'..=b'9'), Type::Decimal(..)) if self.misfits.is_inferred[column] && raw.contains('.') => {
                return self.misfit(&Json::Number(raw.to_owned()), column, field, rescue, None).map(|()| Value::Null);
            }
            (Some(b'-' | b'0'..=b'9'), Type::Float | Type::Double) => parse_double(raw, ty).map(Value::Float),
            (Some(b'-' | b'0'..=b'9'), Type::Decimal(..)) => decimals::parse(raw, ty).and_then(Result::ok),
            (Some(b'-' | b'0'..=b'9'), _) if ty.is_integral() => parse_integer(raw, ty).map(Value::Int),
            _ => None,
        };
        if let Some(value) = quick {
            return Ok(value);
        }
        match Json::parse(raw) {
            Ok(json) => self.convert(&json, column, field, rescue),
            Err(_) => {
                self.fault.get_or_insert_with(|| self.misfits.refusal(raw, column, field));
                Ok(Value::Null)
            }
        }
    }

    fn convert(&mut self, json: &Json, column: usize, field: &Field, rescue: &mut Rescue) -> Result<Value> {
        let is_inferred = self.misfits.is_inferred[column];
        let rules = if is_inferred { Rules::InferredColumn } else { Rules::DeclaredColumn };
        let mut converter = Converter { options: self.options, env: self.env, rules, fault: None };
        let value = converter.convert(json, &field.ty)?;

        let exceeds = self.inside.fields[column].visit(json, is_inferred, &mut self.inside.unknown);
        if converter.fault.is_some() {
            self.misfit(json, column, field, rescue, converter.fault.filter(|_| field.ty.is_nested()))?;
        } else if exceeds {
            self.check_width(json, column, field)?;
            if rescue.column.is_some() {
                rescue.add(&field.name, &json.as_written());
            }
        }
        Ok(value)
    }

    fn check_width(&self, json: &Json, column: usize, field: &Field) -> Result<()> {
        self.misfits.check_width(column, field, || {
            let mut observed = Observed::default();
            observed.add_json(json, self.options.primitives_as_string);
            observed
        })
    }

    /// `inner` is the fault of a part of the value.
    fn misfit(
        &mut self,
        json: &Json,
        column: usize,
        field: &Field,
        rescue: &mut Rescue,
        inner: Option<Error>,
    ) -> Result<()> {
        self.check_width(json, column, field)?;
        if self.misfits.are_rescued {
            rescue.add(&field.name, &json.as_written());
        } else if self.fault.is_none() {
            let refusal = self.misfits.refusal(&json.as_written(), column, field);
            self.fault = Some(match inner {
                Some(inner) => refusal.advise(format!("Inside it, {}.", shown(inner.message()))),
                None => refusal,
            });
        }
        Ok(())
    }
}

/// Everything but the text, which a record borrows.
struct RowBuilder {
    names: Names,
    inside: Inside,
    misfits: Misfits,
    spans: Vec<Range<usize>>,
    rows: Rows,
    options: ReadOptions,
    env: Rc<Env>,
}

impl RowBuilder {
    fn add(&mut self, document: &Document<'_>) -> Result<()> {
        let (line, text, rows) = (document.line, document.text, &mut self.rows);
        let mut typing = Typing {
            options: &self.options,
            env: &self.env,
            misfits: &self.misfits,
            inside: &mut self.inside,
            fault: None,
        };
        let members = Members { text, names: &mut self.names, spans: &mut self.spans };
        if members.locate() {
            let raw = |column: usize| text.get(self.spans[column].clone()).unwrap_or_default();
            for (column, (field, value)) in rows.fields.iter().zip(&mut rows.values).enumerate() {
                *value =
                    typing.read(raw(column), column, field, &mut rows.rescue).map_err(|error| error.on_line(line))?;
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
                    rows.values[column] = typing.convert(json, column, &rows.fields[column], &mut rows.rescue)?;
                } else if rows.rescue.wants(name).map_err(|error| error.on_line(line))? {
                    rows.rescue.add(name, &json.as_written());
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
        let rows = Rows::new(source, path, env.zone)?;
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
        let fields = rows.fields.iter().map(|field| Nested::new(&field.name, &field.name, &field.ty)).collect();
        let inside = Inside { fields, unknown: Vec::new() };
        let misfits = Misfits::of(source, env.zone);
        let builder = RowBuilder { names, inside, misfits, spans, rows, options: source.options.clone(), env };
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
        let inside = &self.builder.inside;
        let absent = columns.iter().zip(seen).filter(|(_, seen)| !**seen);
        let mut missing: Vec<_> = absent.map(|(name, _)| name.as_str()).collect();
        inside.fields.iter().for_each(|field| field.missing(&mut missing));

        let mut notices = Vec::new();
        notices.extend(wording::missing("no record has them", &missing).filter(|_| self.has_records));
        notices.extend(wording::unknown(&[unknown.as_slice(), &inside.unknown].concat()).filter(|_| rescued.is_none()));
        notices.extend(self.builder.rows.tallies.notices());
        notices
    }
}
