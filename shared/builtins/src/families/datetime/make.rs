//! Dates, timestamps and intervals built from their fields.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};
use sluice_model::{Error, Result, Type, Value};

use super::instants::zone;
use crate::function::{Call, Function, rewrite, scalar};
use crate::number::{checked, fits};
use crate::time::calendar::{self, DAY, HOUR, MINUTE, SECOND, zone_of};

const TIMESTAMP: &str = "int, int, int, int, int, decimal(16,6), string? -> timestamp | date -> timestamp";
const ZONED: &str = "int, int, int, int, int, decimal(16,6), string? -> timestamp";
const LOCAL: &str = "int, int, int, int, int, decimal(16,6) -> timestamp_ntz";
const INTERVAL: &str = "int=0, int=0, int=0, int=0, int=0, int=0, decimal(18,6)=0.000000";

pub(super) fn functions() -> Vec<Function> {
    vec![
        scalar("make_date", "int, int, int -> date", |v, _| day(v).map(Value::Int)),
        scalar("make_timestamp", TIMESTAMP, timestamp),
        scalar("make_timestamp_ltz", ZONED, timestamp),
        scalar("make_timestamp_ntz", LOCAL, timestamp),
        rewrite("try_make_timestamp", TIMESTAMP, |args| args.attempt("make_timestamp")),
        rewrite("try_make_timestamp_ltz", ZONED, |args| args.attempt("make_timestamp_ltz")),
        rewrite("try_make_timestamp_ntz", LOCAL, |args| args.attempt("make_timestamp_ntz")),
        scalar("make_interval", INTERVAL, |v, _| {
            let months = checked(total(v, &[12, 1]), &Type::Int)?;
            let days = checked(total(&v[2..], &[7, 1]), &Type::Int)?;
            Ok(Value::List(vec![months, days, checked(total(&v[4..], &[HOUR, MINUTE, 1]), &Type::Long)?]))
        })
        .typed(|_| Ok(Type::Calendar)),
        rewrite("try_make_interval", INTERVAL, |args| args.attempt("make_interval")),
        scalar("make_ym_interval", "int=0, int=0", |v, call| interval(total(v, &[12, 1]), call.ty))
            .typed(|_| Ok(Type::YearMonth(0, 1))),
        scalar("make_dt_interval", "int=0, int=0, int=0, decimal(18,6)=0.000000", |v, call| {
            interval(total(v, &[DAY, HOUR, MINUTE, 1]), call.ty)
        })
        .typed(|_| Ok(Type::DayTime(0, 3))),
    ]
}

/// The sum of counts of units. Seconds have six places, so their digits count microseconds.
fn total(counts: &[Value], sizes: &[i64]) -> i128 {
    counts.iter().zip(sizes).map(|(count, size)| count.digits() * i128::from(*size)).sum()
}

fn interval(total: i128, ty: &Type) -> Result<Value> {
    let overflow = || Error::new("INTERVAL_ARITHMETIC_OVERFLOW", format!("the fields do not fit in {}", ty.sql()));
    fits(total, ty).map(Value::Int).ok_or_else(overflow)
}

fn field(name: &str, value: i64, range: RangeInclusive<i64>) -> Result<i64> {
    if range.contains(&value) {
        return Ok(value);
    }
    let message = format!("the {name} {value} is not between {} and {}", range.start(), range.end());
    Err(Error::new("DATETIME_FIELD_OUT_OF_BOUNDS", message).advise("Use try_make_timestamp to get null."))
}

fn day(v: &[Value]) -> Result<i64> {
    let (year, month) = (field("year", v[0].int(), -999_999_999..=999_999_999)?, field("month", v[1].int(), 1..=12)?);
    let first = NaiveDate::from_ymd_opt(year as i32, month as u32, 1).ok_or_else(calendar::out_of_range)?;
    let length = i64::from(first.num_days_in_month());
    Ok(calendar::days(first) + field("day", v[2].int(), 1..=length)? - 1)
}

fn timestamp(v: &[Value], call: &Call) -> Result<Value> {
    let zone = v.get(6).map_or(Ok(zone_of(call.ty, call.env.zone)), |name| zone(name, call))?;
    if let [date] = v {
        return Ok(zone.to_instant(calendar::midnight(date.int())?).into());
    }
    let micros = v[5].digits() as i64;
    // Exactly 60 seconds is the start of the next minute.
    if field("second", micros.div_euclid(SECOND), 0..=60)? == 60 && micros != MINUTE {
        return Err(Error::new("INVALID_FRACTION_OF_SECOND", "60 seconds cannot have a fraction"));
    }
    let time = field("hour", v[3].int(), 0..=23)? * HOUR + field("minute", v[4].int(), 0..=59)? * MINUTE + micros;
    Ok(zone.to_instant(calendar::midnight(day(v)?)? + time).into())
}
