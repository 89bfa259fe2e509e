//! The text of a CSV cell as a typed value, and back.

use sluice_model::{CastMode, ReadOptions, Result, Type, Value};

use crate::json::{read_time, write_time};
use crate::time::calendar::DAY;
use crate::{Env, TimeText, cast_value, decimals, parse_date, parse_double, parse_integer, to_text};

/// The types that a cell is tried as, in order. A column never goes back to an earlier one.
pub static LADDER: [Type; 7] =
    [Type::Int, Type::Long, Type::Decimal(38, 0), Type::Double, Type::Date, Type::Timestamp, Type::Boolean];

pub struct Cells<'a> {
    pub options: &'a ReadOptions,
    pub env: &'a Env,
    /// Spark's rules to the letter: no spaces around an integer, and commas in a decimal are dropped.
    pub as_spark: bool,
}

impl Cells<'_> {
    /// A field's text, or none if it stands for null.
    pub fn text<'t>(&'t self, field: Option<&'t str>) -> Option<&'t str> {
        let text = match field? {
            "" => self.options.empty_value.as_deref().unwrap_or_default(),
            text => text,
        };
        (text != self.options.null_value.as_deref().unwrap_or_default()).then_some(text)
    }

    /// None if the text does not fit the type.
    pub fn parse(&self, text: &str, ty: &Type) -> Result<Option<Value>> {
        let text = if self.as_spark || *ty == Type::Binary { text } else { text.trim() };
        if !self.as_spark && (text.is_empty() || Some(text) == self.options.null_value.as_deref()) {
            return Ok(Some(Value::Null));
        }
        let (options, zone) = (self.options, self.options.zone.unwrap_or(self.env.zone));
        Ok(match ty {
            Type::Byte | Type::Short | Type::Int | Type::Long => {
                parse_integer(text, ty).filter(|_| text.bytes().all(|byte| byte > b' ')).map(Value::Int)
            }
            Type::Float | Type::Double => self.floating(text, ty).map(Value::Float),
            Type::Decimal(..) if self.as_spark && text.contains(',') => {
                decimals::parse(&text.replace(',', ""), ty).and_then(Result::ok)
            }
            Type::Decimal(..) => decimals::parse(text, ty).and_then(Result::ok),
            Type::Boolean if text.eq_ignore_ascii_case("true") => Some(Value::Bool(true)),
            Type::Boolean => text.eq_ignore_ascii_case("false").then_some(Value::Bool(false)),
            Type::Date if options.date_format.is_none() => parse_date(text).map(Value::Int),
            Type::Timestamp if options.timestamp_format.is_none() => {
                TimeText::parse(text).map(|time| Value::Int(time.instant(zone)))
            }
            Type::TimestampNtz if options.timestamp_ntz_format.is_none() => {
                TimeText::parse(text).filter(|time| time.zone.is_none()).map(|time| Value::Int(time.local))
            }
            Type::Date | Type::Timestamp | Type::TimestampNtz => read_time(text, ty, options, self.env)?,
            Type::Null => Some(Value::Null),
            _ => cast_value(text.into(), &Type::String, ty, CastMode::Ansi, zone).ok(),
        })
    }

    fn floating(&self, text: &str, ty: &Type) -> Option<f64> {
        let options = self.options;
        if text == options.nan_value.as_deref().unwrap_or("NaN") {
            return Some(f64::NAN);
        } else if text == options.positive_inf.as_deref().unwrap_or("Inf") {
            return Some(f64::INFINITY);
        } else if text == options.negative_inf.as_deref().unwrap_or("-Inf") {
            return Some(f64::NEG_INFINITY);
        }
        // Rust reads `inf` and `nan` in any case, and Java only these two spellings.
        let java_reads = || {
            text.contains(|c: char| c.is_ascii_digit())
                || matches!(text.trim().trim_start_matches(['+', '-']), "NaN" | "Infinity")
        };
        parse_double(text, ty).filter(|number| number.is_finite() || !self.as_spark || java_reads())
    }
}

/// The first of `types` that the text fits, or else STRING.
pub fn first_fit(text: &str, types: &[Type], cells: &Cells<'_>) -> Result<Type> {
    for ty in types {
        match ty {
            Type::Decimal(..) => {
                let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
                let digits = digits.strip_suffix('.').unwrap_or(digits);
                let precision = digits.trim_start_matches('0').len().max(1);
                if !digits.is_empty() && precision <= 38 && digits.bytes().all(|byte| byte.is_ascii_digit()) {
                    return Ok(Type::Decimal(precision as u8, 0));
                }
            }
            Type::Date if cells.options.prefer_date == Some(false) => {}
            Type::Date if cells.options.date_format.is_none() && !has_shape(text, "0000-00-00") => {}
            _ if cells.parse(text, ty)?.is_some() => return Ok(ty.clone()),
            _ => {}
        }
    }
    Ok(Type::String)
}

pub fn csv_text(value: &Value, ty: &Type, options: &ReadOptions, env: &Env) -> Result<String> {
    match ty {
        // Spark's writer, unlike its reader, trims by default.
        Type::String => Ok(value.str().trim_matches(|c: char| c <= ' ').to_owned()),
        Type::Binary => {
            let bytes: Vec<_> = value.bytes().iter().map(|byte| format!("{byte:02X}")).collect();
            Ok(format!("[{}]", bytes.join(" ")))
        }
        _ if ty.is_datetime() => write_time(value.int(), ty, options, env),
        _ => to_text(value, ty, env.zone),
    }
}

/// Each 0 of `shape` stands for a digit.
pub fn has_shape(text: &str, shape: &str) -> bool {
    let masked = text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    masked.eq(shape.bytes())
}

/// Whether the text, which reads as `ty`, gives all of such a value and no more. Spark also takes `2031` for a date,
/// and cuts the time off `2031-03-02 18:30`. True for any other type, and under a format of the user's.
#[inline]
pub fn is_whole_time(text: &str, ty: &Type, options: &ReadOptions) -> bool {
    let has_day = || text.bytes().skip(1).filter(|byte| *byte == b'-').nth(1).is_some();
    let is_midnight = || TimeText::parse(text).is_some_and(|time| time.local % DAY == 0);
    match ty {
        Type::Date if options.date_format.is_none() => {
            has_day() && (text.len() <= 10 && !text.contains([' ', 'T']) || is_midnight())
        }
        Type::Timestamp if options.timestamp_format.is_none() => has_day(),
        Type::TimestampNtz if options.timestamp_ntz_format.is_none() => has_day(),
        _ => true,
    }
}

/// Whether the text is a number, and the nearest double has all of its digits.
pub fn double_holds(text: &str) -> bool {
    let Ok(number) = text.parse::<f64>() else { return false };
    if text.len() <= 15 && number.is_normal() {
        return true;
    }
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    let digits = significant(text);
    digits.is_empty() || (digits.len() < 64 && significant(&format!("{number:.*e}", digits.len() - 1)) == digits)
}
