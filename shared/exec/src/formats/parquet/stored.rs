//! What the fields of a Parquet file hold, in Spark's types. An embedded Arrow schema is ignored, as Spark ignores it.

use polars_arrow::datatypes::{ArrowDataType as Arrow, Field as ArrowField, TimeUnit as ArrowUnit};
use polars_parquet::parquet::schema::Repetition;
use polars_parquet::parquet::schema::types::{
    FieldInfo, GroupConvertedType, GroupLogicalType, IntegerType, ParquetType, PhysicalType as Physical,
    PrimitiveConvertedType as Converted, PrimitiveLogicalType as Logical, PrimitiveType, TimeUnit,
};
use sluice_model::{Error, Field, FieldIds, Result, Type, same_name};

use super::calendar::Calendar;
use crate::array::column::arrow_dtype;

#[derive(Clone)]
pub(super) struct Stored {
    pub name: String,
    pub id: Option<i32>,
    pub ty: Type,
    pub form: Form,
    pub calendar: Calendar,
    /// What the library decodes the field to.
    pub arrow: ArrowField,
    /// A struct's fields, or the one element of an array or a map.
    pub children: Vec<Stored>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    Millis,
    Nanos,
    /// Sixteen bytes, which are read as their usual text.
    Uuid,
    /// A time of day in so many parts of a second, which is read as text.
    Time(i64),
    /// Declared to hold only nulls, so it fits any type.
    Nulls,
    /// Of a type that sluice lacks. The file can be read if this field is not.
    Foreign,
}

impl Stored {
    /// Leaves out groups that have no leaves.
    pub fn all(fields: &[ParquetType]) -> Vec<Self> {
        fields.iter().map(Self::field).filter(|field| field.leaves() > 0).collect()
    }

    /// How many column chunks the field has in each row group.
    pub fn leaves(&self) -> usize {
        if self.ty.is_nested() { self.children.iter().map(Self::leaves).sum() } else { 1 }
    }

    pub fn has_foreign(&self) -> bool {
        self.form == Form::Foreign || self.children.iter().any(Self::has_foreign)
    }

    /// `of` is told whether a timestamp has the type INT96.
    pub fn set_calendar(&mut self, of: &impl Fn(bool) -> Calendar) {
        if matches!(self.ty, Type::Date | Type::Timestamp) {
            self.calendar = of(matches!(self.arrow.dtype, Arrow::Timestamp(..)));
        }
        self.children.iter_mut().for_each(|child| child.set_calendar(of));
    }

    /// The position of a field among its siblings: by id if both sides have ids, or else by name.
    pub fn find(siblings: &[Self], name: &str, ids: Option<&FieldIds>) -> Result<Option<usize>> {
        if let Some(ids) = ids.filter(|_| siblings.iter().any(|field| field.id.is_some())) {
            return Ok(siblings.iter().position(|field| field.id == Some(ids.id)));
        }
        let mut named = (0..siblings.len()).filter(|at| same_name(&siblings[*at].name, name));
        match (named.next(), named.next()) {
            (found, None) => Ok(found),
            _ => Err(Error::new("COLUMN_ALREADY_EXISTS", format!("the file has more than one field named `{name}`"))),
        }
    }

    fn field(field: &ParquetType) -> Self {
        let info = field.get_field_info();
        match info.repetition {
            Repetition::Repeated => Self::list(info, Self::once(field), false),
            _ => Self::once(field),
        }
    }

    /// One occurrence of a field, even if it is repeated.
    fn once(field: &ParquetType) -> Self {
        let (info, logical, converted, fields) = match field {
            ParquetType::PrimitiveType(leaf) => return Self::leaf(leaf),
            ParquetType::GroupType { field_info, logical_type, converted_type, fields } => {
                (field_info, *logical_type, *converted_type, fields.as_slice())
            }
        };
        let is_repeated = |field: &ParquetType| field.get_field_info().repetition == Repetition::Repeated;
        let is_list = logical == Some(GroupLogicalType::List) || converted == Some(GroupConvertedType::List);
        let repeated = match fields {
            [repeated] if is_repeated(repeated) && (logical.is_some() || converted.is_some()) => repeated,
            _ => return Self::record(info, fields),
        };
        let ParquetType::GroupType { field_info: inner, fields, .. } = repeated else {
            return Self::list(info, Self::once(repeated), false);
        };
        // Older writers repeat the element itself, with no group around it.
        let is_legacy = repeated.name() == "array" || repeated.name() == format!("{}_tuple", field.name());
        match fields.as_slice() {
            _ if !is_list => Self::list(info, Self::record(inner, fields), true),
            [element] if !is_legacy && !is_repeated(element) => Self::list(info, Self::once(element), false),
            _ => Self::list(info, Self::once(repeated), false),
        }
    }

    fn list(info: &FieldInfo, element: Self, is_map: bool) -> Self {
        let ty = match element.children.as_slice() {
            [key, value] if is_map => Type::map(key.ty.clone(), value.ty.clone()),
            _ => Type::array(element.ty.clone()),
        };
        let arrow = Arrow::LargeList(Box::new(element.arrow.clone()));
        Self::new(info, ty, arrow, vec![element])
    }

    fn record(info: &FieldInfo, fields: &[ParquetType]) -> Self {
        let children = Self::all(fields);
        let ty = Type::Struct(children.iter().map(|child| Field::new(&child.name, child.ty.clone())).collect());
        let arrow = Arrow::Struct(children.iter().map(|child| child.arrow.clone()).collect());
        Self::new(info, ty, arrow, children)
    }

    fn leaf(leaf: &PrimitiveType) -> Self {
        let plain = match leaf.physical_type {
            Physical::Boolean => Type::Boolean,
            Physical::Int32 => Type::Int,
            Physical::Int64 => Type::Long,
            Physical::Int96 => Type::Timestamp,
            Physical::Float => Type::Float,
            Physical::Double => Type::Double,
            Physical::ByteArray | Physical::FixedLenByteArray(_) => Type::Binary,
        };
        let mut arrow = match leaf.physical_type {
            Physical::Int96 => Arrow::Timestamp(ArrowUnit::Microsecond, None),
            Physical::FixedLenByteArray(length) => Arrow::FixedSizeBinary(length),
            _ => arrow_dtype(&plain),
        };
        let logical = leaf.logical_type.or_else(|| leaf.converted_type.map(modern));
        let (ty, form) = match (leaf.physical_type, logical) {
            (Physical::Int96, _) | (_, None | Some(Logical::Bson)) => (plain, Form::Plain),
            (_, Some(Logical::Unknown)) => (plain, Form::Nulls),
            (_, Some(Logical::Decimal(precision, scale))) if (1..=38).contains(&precision) && scale <= precision => {
                arrow = Arrow::Decimal(precision, scale);
                (Type::Decimal(precision as u8, scale as u8), Form::Plain)
            }
            (Physical::ByteArray, Some(Logical::String | Logical::Enum | Logical::Json)) => {
                arrow = Arrow::Utf8View;
                (Type::String, Form::Plain)
            }
            (Physical::Int32, Some(Logical::Date)) => (Type::Date, Form::Plain),
            (Physical::Int32, Some(Logical::Integer(IntegerType::Int8))) => (Type::Byte, Form::Plain),
            (Physical::Int32, Some(Logical::Integer(IntegerType::Int16 | IntegerType::UInt8))) => {
                (Type::Short, Form::Plain)
            }
            (Physical::Int32, Some(Logical::Integer(IntegerType::UInt32))) => {
                arrow = Arrow::UInt32;
                (Type::Long, Form::Plain)
            }
            (Physical::Int64, Some(Logical::Integer(IntegerType::UInt64))) => {
                arrow = Arrow::UInt64;
                (Type::Decimal(20, 0), Form::Plain)
            }
            (_, Some(Logical::Integer(_))) => (plain, Form::Plain),
            (Physical::Int64, Some(Logical::Timestamp { unit, is_adjusted_to_utc })) => {
                let form = match unit {
                    TimeUnit::Milliseconds => Form::Millis,
                    TimeUnit::Microseconds => Form::Plain,
                    TimeUnit::Nanoseconds => Form::Nanos,
                };
                (if is_adjusted_to_utc { Type::Timestamp } else { Type::TimestampNtz }, form)
            }
            (Physical::FixedLenByteArray(16), Some(Logical::Uuid)) => (Type::String, Form::Uuid),
            (Physical::Int32 | Physical::Int64, Some(Logical::Time { unit, .. })) => {
                let per_second = match unit {
                    TimeUnit::Milliseconds => 1_000,
                    TimeUnit::Microseconds => 1_000_000,
                    TimeUnit::Nanoseconds => 1_000_000_000,
                };
                (Type::String, Form::Time(per_second))
            }
            _ => (plain, Form::Foreign),
        };
        let is_interval = leaf.converted_type == Some(Converted::Interval);
        let form = if is_interval { Form::Foreign } else { form };
        Self { form, ..Self::new(&leaf.field_info, ty, arrow, Vec::new()) }
    }

    fn new(info: &FieldInfo, ty: Type, arrow: Arrow, children: Vec<Self>) -> Self {
        let arrow = ArrowField::new(info.name.clone(), arrow, info.repetition == Repetition::Optional);
        Self {
            name: info.name.to_string(),
            id: info.id,
            ty,
            form: Form::Plain,
            calendar: Calendar::Gregorian,
            arrow,
            children,
        }
    }
}

/// The annotation that replaced an older one. Intervals have none.
fn modern(converted: Converted) -> Logical {
    let is_adjusted_to_utc = true;
    match converted {
        Converted::Utf8 | Converted::Enum | Converted::Json => Logical::String,
        Converted::Bson => Logical::Bson,
        Converted::Interval => Logical::Unknown,
        Converted::Decimal(precision, scale) => Logical::Decimal(precision, scale),
        Converted::Date => Logical::Date,
        Converted::TimeMillis => Logical::Time { unit: TimeUnit::Milliseconds, is_adjusted_to_utc },
        Converted::TimeMicros => Logical::Time { unit: TimeUnit::Microseconds, is_adjusted_to_utc },
        Converted::TimestampMillis => Logical::Timestamp { unit: TimeUnit::Milliseconds, is_adjusted_to_utc },
        Converted::TimestampMicros => Logical::Timestamp { unit: TimeUnit::Microseconds, is_adjusted_to_utc },
        Converted::Int8 => Logical::Integer(IntegerType::Int8),
        Converted::Int16 => Logical::Integer(IntegerType::Int16),
        Converted::Int32 => Logical::Integer(IntegerType::Int32),
        Converted::Int64 => Logical::Integer(IntegerType::Int64),
        Converted::Uint8 => Logical::Integer(IntegerType::UInt8),
        Converted::Uint16 => Logical::Integer(IntegerType::UInt16),
        Converted::Uint32 => Logical::Integer(IntegerType::UInt32),
        Converted::Uint64 => Logical::Integer(IntegerType::UInt64),
    }
}
