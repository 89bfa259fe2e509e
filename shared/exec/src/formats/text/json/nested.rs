//! Reads what is inside a JSON column, and keeps track of the fields that the records have and the members with no field.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use sluice_builtins::json::{Converter, Json, member_of};
use sluice_builtins::parse_integer;
use sluice_model::{Type, Value};

use super::members::{note_unknown, plain_string};

/// One for each field of a struct, or for the element of an array or the value of a map.
pub struct Nested {
    /// With dots, from the column down.
    path: String,
    name: String,
    is_seen: bool,
    /// Whether any record had an object here, without which its fields cannot be missed.
    had_object: bool,
    shape: Shape,
}

enum Shape {
    Flat,
    Items(Box<Nested>),
    Fields(Vec<Nested>),
}

impl Nested {
    pub fn new(path: &str, name: &str, ty: &Type) -> Self {
        let shape = match ty {
            Type::Struct(fields) => Shape::Fields(
                fields
                    .iter()
                    .map(|field| Self::new(&format!("{path}.{}", field.name), &field.name, &field.ty))
                    .collect(),
            ),
            Type::Array(item) | Type::Map(_, item) => Shape::Items(Box::new(Self::new(path, "", item))),
            _ => Shape::Flat,
        };
        Self { path: path.to_owned(), name: name.to_owned(), is_seen: false, had_object: false, shape }
    }

    /// Tells whether a value in `json` has no field, and adds the first few such paths to `unknown`.
    pub fn visit(&mut self, json: &Json, in_any_case: bool, unknown: &mut Vec<String>) -> bool {
        self.is_seen = true;
        let mut exceeds = false;
        match (&mut self.shape, json) {
            (Shape::Items(item), Json::Array(items)) => {
                items.iter().for_each(|json| exceeds |= item.visit(json, in_any_case, unknown));
            }
            (Shape::Items(item), Json::Object(members)) => {
                members.iter().for_each(|(_, json)| exceeds |= item.visit(json, in_any_case, unknown));
            }
            (Shape::Fields(fields), Json::Object(members)) => {
                self.had_object = true;
                let mut taken = Vec::new();
                for field in fields {
                    let Some((name, json)) = member_of(members, &field.name, in_any_case) else { continue };
                    exceeds |= field.visit(json, in_any_case, unknown);
                    taken.push(name);
                }

                let others = members.iter().filter(|(name, _)| taken.len() < members.len() && !taken.contains(&name));
                for (name, _) in others.filter(|(_, json)| !matches!(json, Json::Null)) {
                    exceeds = true;
                    note_unknown(unknown, &format!("{}.{name}", self.path));
                }
            }
            _ => {}
        }
        exceeds
    }

    /// The value of `raw`, in one pass. None if a part does not fit or has no field of its exact name: see [`Self::visit`].
    pub fn read(&mut self, raw: &str, ty: &Type, converter: &mut Converter<'_>) -> Option<Value> {
        Reading { nested: self, ty, converter }.deserialize(&mut serde_json::Deserializer::from_str(raw)).ok()
    }

    pub fn join(&mut self, later: Self) {
        self.is_seen |= later.is_seen;
        self.had_object |= later.had_object;
        match (&mut self.shape, later.shape) {
            (Shape::Items(item), Shape::Items(later)) => item.join(*later),
            (Shape::Fields(fields), Shape::Fields(later)) => {
                fields.iter_mut().zip(later).for_each(|(field, later)| field.join(later));
            }
            _ => {}
        }
    }

    /// Adds the paths of the fields that no object had.
    pub fn missing<'a>(&'a self, paths: &mut Vec<&'a str>) {
        match &self.shape {
            Shape::Items(item) => item.missing(paths),
            Shape::Fields(fields) if self.had_object => {
                for field in fields {
                    if field.is_seen { field.missing(paths) } else { paths.push(&field.path) }
                }
            }
            _ => {}
        }
    }
}

struct Reading<'a, 'c> {
    nested: &'a mut Nested,
    ty: &'a Type,
    converter: &'a mut Converter<'c>,
}

impl Reading<'_, '_> {
    fn flat(self, raw: &str) -> Option<Value> {
        match (self.ty, plain_string(raw)) {
            (Type::String, Some(text)) => return Some(text.into()),
            (ty, None) if ty.is_integral() && raw != "null" => return parse_integer(raw, ty).map(Value::Int),
            _ => {}
        }
        let value = self.converter.convert(&Json::parse(raw).ok()?, self.ty).ok()?;
        self.converter.fault.is_none().then_some(value)
    }
}

impl<'de> DeserializeSeed<'de> for Reading<'_, '_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.nested.is_seen = true;
        if self.ty.is_nested() {
            return deserializer.deserialize_any(self);
        }
        let raw: &RawValue = serde::Deserialize::deserialize(deserializer)?;
        self.flat(raw.get()).ok_or_else(|| D::Error::custom("a misfit"))
    }
}

impl<'de> Visitor<'de> for Reading<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (Shape::Items(nested), Type::Array(ty)) = (&mut self.nested.shape, self.ty) else {
            return Err(A::Error::custom("a misfit"));
        };
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(Reading { nested, ty, converter: self.converter })? {
            values.push(value);
        }
        Ok(values.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let converter = self.converter;
        let mut values = Vec::new();
        match (&mut self.nested.shape, self.ty) {
            (Shape::Fields(nested), Type::Struct(fields)) => {
                self.nested.had_object = true;
                values.resize(fields.len(), Value::Null);
                let mut next = 0;
                while let Some(name) = members.next_key::<&str>()? {
                    let at = (next..fields.len()).chain(0..next).find(|at| fields[*at].name == name);
                    let at = at.ok_or_else(|| A::Error::custom("a member with no field"))?;
                    values[at] =
                        members.next_value_seed(Reading { nested: &mut nested[at], ty: &fields[at].ty, converter })?;
                    next = at + 1;
                }
            }
            (Shape::Items(nested), Type::Map(_, ty)) => {
                while let Some(name) = members.next_key::<&str>()? {
                    values.push(Value::pair(name.into(), members.next_value_seed(Reading { nested, ty, converter })?));
                }
            }
            _ => return Err(A::Error::custom("a misfit")),
        }
        Ok(values.into())
    }
}
