//! Spark's data types.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::same_name;

/// The serde form is part of the stored formats.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Null,
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    /// The first and last unit, as indexes into [`Type::YEAR_MONTH_UNITS`].
    YearMonth(u8, u8),
    /// The first and last unit, as indexes into [`Type::DAY_TIME_UNITS`].
    DayTime(u8, u8),
    /// Months, days and microseconds, as `make_interval` gives them.
    Calendar,
    Array(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Struct(Arc<[Field]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

pub fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| same_name(&field.name, name))
}

impl Type {
    pub const YEAR_MONTH_UNITS: [&str; 2] = ["year", "month"];
    pub const DAY_TIME_UNITS: [&str; 4] = ["day", "hour", "minute", "second"];

    pub fn array(element: Type) -> Self {
        Self::Array(element.into())
    }

    pub fn map(key: Type, value: Type) -> Self {
        Self::Map(key.into(), value.into())
    }

    pub fn record<N: Into<String>>(fields: impl IntoIterator<Item = (N, Type)>) -> Self {
        Self::Struct(fields.into_iter().map(|(name, ty)| Field::new(name, ty)).collect())
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Int | Self::Long)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal(..))
    }

    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    pub fn is_interval(&self) -> bool {
        matches!(self, Self::YearMonth(..) | Self::DayTime(..))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// The width of a type whose values are [`Value::Int`](crate::Value::Int).
    pub fn bits(&self) -> u32 {
        match self {
            Self::Byte => 8,
            Self::Short => 16,
            Self::Int | Self::Date | Self::YearMonth(..) => 32,
            _ => 64,
        }
    }

    /// Zero for anything but a decimal.
    pub fn scale(&self) -> u8 {
        if let Self::Decimal(_, scale) = self { *scale } else { 0 }
    }

    /// The element of an array, the key and value of a map, or the fields of a struct.
    pub fn children(&self) -> Vec<Field> {
        match self {
            Self::Array(element) => vec![Field::new("element", (**element).clone())],
            Self::Map(key, value) => vec![Field::new("key", (**key).clone()), Field::new("value", (**value).clone())],
            Self::Struct(fields) => fields.to_vec(),
            _ => Vec::new(),
        }
    }

    /// The same kind of nested type with other children.
    pub fn with_children(&self, children: Vec<Field>) -> Self {
        match (self, children.as_slice()) {
            (Self::Array(_), [element]) => Self::array(element.ty.clone()),
            (Self::Map(..), [key, value]) => Self::map(key.ty.clone(), value.ty.clone()),
            (Self::Struct(_), _) => Self::Struct(children.into()),
            _ => self.clone(),
        }
    }

    /// The type of the items of an array, or of a map seen as an array of entries.
    pub fn element(&self) -> Type {
        match self {
            Self::Array(element) => (**element).clone(),
            Self::Map(..) => Self::Struct(self.children().into()),
            _ => Self::Null,
        }
    }

    pub fn contains(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.ty.contains(test))
    }

    /// How deep its JSON form in a table's metadata is nested.
    pub fn nesting(&self) -> usize {
        let inside = self.children().iter().map(|child| child.ty.nesting()).max();
        inside.map_or(0, |inside| inside + self.nesting_step())
    }

    pub(crate) fn nesting_step(&self) -> usize {
        if matches!(self, Self::Struct(_)) { 3 } else { 1 }
    }

    /// The type as Iceberg holds it, which has no integers narrower than 32 bits.
    pub fn stored(&self) -> Type {
        match self {
            Self::Byte | Self::Short => Self::Int,
            _ => self.with_children(self.children().iter().map(|c| Field::new(&c.name, c.ty.stored())).collect()),
        }
    }

    /// The name in Spark's error messages and generated column names.
    pub fn sql(&self) -> String {
        match self {
            Self::Array(element) => format!("ARRAY<{}>", element.sql()),
            Self::Map(key, value) => format!("MAP<{}, {}>", key.sql(), value.sql()),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|f| format!("{}: {}", f.name, f.ty.sql())).collect();
                format!("STRUCT<{}>", fields.join(", "))
            }
            other => other.to_string().to_uppercase(),
        }
    }
}

/// The name that `typeof` gives.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut interval = |units: &[&str], first: u8, last: u8| match first == last {
            true => write!(f, "interval {}", units[usize::from(first)]),
            false => write!(f, "interval {} to {}", units[usize::from(first)], units[usize::from(last)]),
        };
        let name = match self {
            Self::Null => "void",
            Self::Boolean => "boolean",
            Self::Byte => "tinyint",
            Self::Short => "smallint",
            Self::Int => "int",
            Self::Long => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::String => "string",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::Calendar => "interval",
            Self::YearMonth(first, last) => return interval(&Self::YEAR_MONTH_UNITS, *first, *last),
            Self::DayTime(first, last) => return interval(&Self::DAY_TIME_UNITS, *first, *last),
            Self::Decimal(precision, scale) => &format!("decimal({precision},{scale})"),
            Self::Array(element) => &format!("array<{element}>"),
            Self::Map(key, value) => &format!("map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|field| format!("{}:{}", field.name, field.ty)).collect();
                &format!("struct<{}>", fields.join(","))
            }
        };
        f.write_str(name)
    }
}
