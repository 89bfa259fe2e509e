//! What inference has seen of a column's values, and the type that holds them all unaltered.

use std::collections::{BTreeMap, HashSet};

use sluice_builtins::cells::{double_holds, has_shape};
use sluice_builtins::json::Json;
use sluice_model::{Field, FileSource, Type, Zone, find_field};

/// A kind of value. Each is one bit of a set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    Int,
    /// One that a double holds exactly.
    Long,
    LargeLong,
    /// A whole number beyond 64 bits.
    Huge,
    Fraction,
    /// Digits that a number would alter, as in `02134` and `+4712345678`.
    Code,
    Date,
    Timestamp,
    Text,
    Array,
    Object,
}

const LONGS: [Kind; 3] = [Kind::Int, Kind::Long, Kind::LargeLong];
const WHOLE: [Kind; 4] = [Kind::Int, Kind::Long, Kind::LargeLong, Kind::Huge];
const DOUBLES: [Kind; 3] = [Kind::Int, Kind::Long, Kind::Fraction];

impl Kind {
    /// None unless the text is digits, with a sign, a point and an exponent at most.
    pub fn of_number(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let whole_digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
        let is_marked = text.starts_with('+') || (whole_digits > 1 && unsigned.starts_with('0'));
        if whole_digits < unsigned.len() {
            let is_number = unsigned.bytes().all(|byte| byte.is_ascii_digit() || b".eE+-".contains(&byte));
            // `12E3` is more often a code than a number. Programs write `1.2E4` or `1e+20`.
            let is_usual = !is_marked && unsigned.bytes().any(|byte| b".+-".contains(&byte));
            return (is_number && is_usual && double_holds(text)).then_some(Self::Fraction);
        }
        Some(match whole_digits {
            0 => return None,
            _ if is_marked => Self::Code,
            1..=9 => Self::Int,
            39.. => Self::Code,
            _ => match text.parse::<i64>() {
                Ok(number) if i32::try_from(number).is_ok() => Self::Int,
                Ok(number) if number.unsigned_abs() <= 1 << 53 => Self::Long,
                Ok(_) => Self::LargeLong,
                Err(_) => Self::Huge,
            },
        })
    }

    /// Whether a column of an inferred numeric type keeps such a number as it is written.
    pub fn fits(self, ty: &Type) -> bool {
        if ty.is_floating() { DOUBLES.contains(&self) } else { WHOLE.contains(&self) }
    }

    /// Of the value of a `key=value` folder. As in Spark, `month=01` is a number, and nothing is a boolean.
    pub fn of_folder(text: &str) -> Self {
        let is_valid_time = sluice_builtins::TimeText::parse(text).is_some();
        match Self::of_number(text) {
            Some(Self::Code) if has_shape(text, "00") => Self::Int,
            Some(kind) => kind,
            None if is_valid_time && has_shape(text, "0000-00-00") => Self::Date,
            None if is_valid_time
                && ["0000-00-00 00:00:00", "0000-00-00 00:00:00.0"].iter().any(|it| has_shape(text, it)) =>
            {
                Self::Timestamp
            }
            None => Self::Text,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    kinds: u16,
    /// Of the longest [`Kind::Huge`].
    digits: u8,
    element: Option<Box<Observed>>,
    /// By name in lower case, each with its first spelling.
    fields: BTreeMap<String, (String, Observed)>,
}

/// The ways in which a stream may change a type that it has inferred.
#[derive(Clone, Copy)]
pub struct Widening {
    adds_fields: bool,
    /// Stored dates become timestamps at midnight UTC, which is right in no other zone.
    dates_to_timestamps: bool,
}

impl Widening {
    pub fn of(source: &FileSource, session: Zone) -> Self {
        let is_utc = |zone: Zone| zone == Zone::UTC || ["UTC", "Etc/UTC"].contains(&zone.name().as_str());
        Self {
            adds_fields: source.options.evolves,
            dates_to_timestamps: is_utc(session) && source.options.zone.is_none_or(is_utc),
        }
    }
}

fn bits(kinds: &[Kind]) -> u16 {
    kinds.iter().fold(0, |bits, kind| bits | 1 << *kind as u16)
}

impl Observed {
    pub fn of(kind: Kind, text: &str) -> Self {
        let mut observed = Self::default();
        observed.add(kind, text);
        observed
    }

    pub fn add(&mut self, kind: Kind, text: &str) {
        self.kinds |= bits(&[kind]);
        if kind == Kind::Huge {
            self.digits = self.digits.max(text.trim_start_matches('-').len() as u8);
        }
    }

    /// Gives the number of fields that it has gained.
    pub fn add_json(&mut self, json: &Json, primitives_as_text: bool) -> usize {
        match json {
            Json::Null => {}
            Json::Text(_) => self.add(Kind::Text, ""),
            Json::Bool(_) | Json::Number(_) if primitives_as_text => self.add(Kind::Text, ""),
            Json::Bool(_) => self.add(Kind::Boolean, ""),
            Json::Number(text) => match Kind::of_number(text) {
                Some(Kind::Int) => self.add(Kind::Long, text),
                Some(kind) => self.add(kind, text),
                None => self.add(if double_holds(text) { Kind::Fraction } else { Kind::Text }, text),
            },
            Json::Array(items) => {
                self.add(Kind::Array, "");
                let element = self.element.get_or_insert_default();
                return items.iter().map(|item| element.add_json(item, primitives_as_text)).sum();
            }
            Json::Object(members) => return self.add_object(members, primitives_as_text),
        }
        0
    }

    /// Names that differ only in case share a field. An object that has two such names can only be kept as text.
    fn add_object(&mut self, members: &[(String, Json)], primitives_as_text: bool) -> usize {
        self.add(Kind::Object, "");
        let known = self.fields.len();
        let mut gained = 0;
        let mut has_other_spelling = false;
        for (name, json) in members {
            let (spelling, field) =
                self.fields.entry(name.to_lowercase()).or_insert_with(|| (name.clone(), Self::default()));
            has_other_spelling |= spelling != name;
            gained += field.add_json(json, primitives_as_text);
        }

        let mut names = HashSet::new();
        if has_other_spelling && !members.iter().all(|(name, _)| names.insert(name.to_lowercase())) {
            self.add(Kind::Text, "");
        }
        gained + self.fields.len() - known
    }

    /// Gives the number of fields that it has gained.
    pub fn join(&mut self, other: Self) -> usize {
        self.kinds |= other.kinds;
        self.digits = self.digits.max(other.digits);
        let known = self.fields.len();
        let mut gained = other.element.map_or(0, |element| self.element.get_or_insert_default().join(*element));
        for (key, (spelling, field)) in other.fields {
            gained += self.fields.entry(key).or_insert_with(|| (spelling, Self::default())).1.join(field);
        }
        gained + self.fields.len() - known
    }

    pub fn is_empty(&self) -> bool {
        self.kinds == 0
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.kinds & bits(&[kind]) != 0
    }

    fn has_only(&self, kinds: &[Kind]) -> bool {
        self.kinds & !bits(kinds) == 0
    }

    /// `STRING` while there is no value. None for objects that have had no member, which Spark leaves out.
    pub fn ty(&self) -> Option<Type> {
        Some(match self {
            _ if self.is_empty() => Type::String,
            _ if self.has_only(&[Kind::Object]) => {
                let fields = self.new_fields(&[]);
                return (!fields.is_empty()).then(|| Type::Struct(fields.into()));
            }
            _ if self.has_only(&[Kind::Array]) => Type::array(self.element.as_ref()?.ty()?),
            _ if self.has_only(&[Kind::Boolean]) => Type::Boolean,
            _ if self.has_only(&[Kind::Int]) => Type::Int,
            _ if self.has_only(&LONGS) => Type::Long,
            _ if self.has_only(&[Kind::Huge]) => Type::Decimal(self.digits, 0),
            _ if self.has_only(&WHOLE) => Type::Decimal(self.digits.max(20), 0),
            _ if self.has_only(&DOUBLES) => Type::Double,
            _ if self.has_only(&[Kind::Date]) => Type::Date,
            _ if self.has_only(&[Kind::Date, Kind::Timestamp]) => Type::Timestamp,
            _ => Type::String,
        })
    }

    /// Those that `known` lacks, sorted by name as Spark sorts them.
    fn new_fields(&self, known: &[Field]) -> Vec<Field> {
        let new = self.fields.values().filter(|(name, _)| find_field(known, name).is_none());
        let mut fields: Vec<_> = new.filter_map(|(name, field)| Some(Field::new(name, field.ty()?))).collect();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        fields
    }

    /// The type that holds the values of `stored`, and as many of these as any can.
    ///
    /// A word among numbers does not turn a column into text, since one bad file would then break every sum over it.
    pub fn widen(&self, stored: &Type, rules: Widening) -> Type {
        let is_whole = stored.is_integral() || matches!(stored, Type::Decimal(_, 0));
        let is_large = self.has(Kind::LargeLong) || self.has(Kind::Huge);
        match stored {
            _ if is_whole && self.has(Kind::Code) => Type::String,
            Type::Int | Type::Long if self.has(Kind::Fraction) && !is_large => Type::Double,
            Type::Decimal(precision, 0) if self.digits <= *precision => stored.clone(),
            _ if is_whole && self.has(Kind::Huge) => Type::Decimal(38, 0),
            Type::Int if self.has(Kind::Long) || is_large => Type::Long,
            Type::Date if self.has(Kind::Timestamp) && rules.dates_to_timestamps => Type::Timestamp,
            Type::Array(element) => match &self.element {
                Some(observed) => Type::array(observed.widen_inside(element, rules)),
                None => stored.clone(),
            },
            Type::Struct(fields) => {
                let widen = |field: &Field| match self.fields.get(&field.name.to_lowercase()) {
                    Some((_, observed)) => Field::new(&field.name, observed.widen_inside(&field.ty, rules)),
                    None => field.clone(),
                };
                let new = if rules.adds_fields { self.new_fields(fields) } else { Vec::new() };
                Type::Struct(fields.iter().map(widen).chain(new).collect())
            }
            _ => stored.clone(),
        }
    }

    /// Inside a JSON column, as in CloudTrail's, one name often holds values of several types. They are kept as text.
    fn widen_inside(&self, stored: &Type, rules: Widening) -> Type {
        let wider = self.widen(stored, rules);
        let holds_all = match &wider {
            Type::Struct(_) => self.has_only(&[Kind::Object]),
            Type::Array(_) => self.has_only(&[Kind::Array]),
            Type::Boolean => self.has_only(&[Kind::Boolean]),
            Type::Double => self.has_only(&DOUBLES),
            _ => self.has_only(&WHOLE),
        };
        if holds_all { wider } else { Type::String }
    }
}
