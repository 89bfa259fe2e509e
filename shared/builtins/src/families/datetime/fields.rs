//! The fields of a date, a timestamp or an interval.

use chrono::{Datelike, NaiveDate};
use sluice_model::{Error, Expr, Result, Type, Value};

use crate::families::operators::span;
use crate::function::{Args, Call, Function, rewrite, scalar};
use crate::number::checked;
use crate::time::calendar::{self, DAY, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS, zone_of};

pub(super) fn functions() -> Vec<Function> {
    vec![
        scalar("year", "date -> int", |v, _| of_date(v, |date| date.year())),
        scalar("quarter", "date -> int", |v, _| of_date(v, |date| date.month0() / 3 + 1)),
        scalar("month", "date -> int", |v, _| of_date(v, |date| date.month())),
        scalar("day dayofmonth", "date -> int", |v, _| of_date(v, |date| date.day())),
        scalar("dayofyear", "date -> int", |v, _| of_date(v, |date| date.ordinal())),
        scalar("dayofweek", "date -> int", |v, _| of_date(v, |date| date.weekday().number_from_sunday())),
        scalar("weekday", "date -> int", |v, _| Ok(weekday(v[0].int()).into())),
        scalar("weekofyear", "date -> int", |v, _| of_date(v, |date| date.iso_week().week())),
        scalar("dayname", "date -> string", |v, _| Ok(Value::from(&WEEKDAYS[weekday(v[0].int()) as usize][..3]))),
        scalar("monthname", "date -> string", |v, _| {
            Ok(Value::from(&MONTHS[calendar::date(v[0].int())?.month0() as usize][..3]))
        }),
        scalar("hour", "time -> int", |v, call| Ok((time_of_day(v, call) / HOUR).into())),
        scalar("minute", "time -> int", |v, call| Ok((time_of_day(v, call) % HOUR / MINUTE).into())),
        scalar("second", "time -> int", |v, call| Ok((time_of_day(v, call) % MINUTE / SECOND).into())),
        rewrite("extract date_part datepart", "string, any", extract),
        scalar("$iso_year", "date -> int", |v, _| of_date(v, |date| date.iso_week().year())),
        scalar("$iso_weekday", "date -> int", |v, _| Ok((weekday(v[0].int()) + 1).into())),
        scalar("$exact_second", "time -> decimal(8,6)", |v, call| {
            Ok(Value::Decimal((time_of_day(v, call) % MINUTE).into()))
        }),
        scalar("$years_of", "any -> int", |v, call| Ok((parts(v, call).0 / 12).into())),
        scalar("$months_of", "any -> tinyint", |v, call| Ok((parts(v, call).0 % 12).into())),
        scalar("$days_of", "any -> int", |v, call| {
            let (_, days, micros) = parts(v, call);
            checked((days + micros / DAY).into(), call.ty)
        }),
        scalar("$hours_of", "any -> tinyint", |v, call| Ok((parts(v, call).2 % DAY / HOUR).into())),
        scalar("$minutes_of", "any -> tinyint", |v, call| Ok((parts(v, call).2 % HOUR / MINUTE).into())),
        scalar("$seconds_of", "any -> decimal(8,6)", |v, call| Ok(Value::Decimal((parts(v, call).2 % MINUTE).into()))),
    ]
}

/// Zero for Monday. The first day of 1970 was a Thursday.
pub(super) fn weekday(day: i64) -> i64 {
    (day + 3).rem_euclid(7)
}

fn of_date<T: Into<Value>>(v: &[Value], field: impl Fn(NaiveDate) -> T) -> Result<Value> {
    Ok(field(calendar::date(v[0].int())?).into())
}

fn time_of_day(v: &[Value], call: &Call) -> i64 {
    zone_of(&call.args[0].ty, call.env.zone).to_local(v[0].int()).rem_euclid(DAY)
}

fn parts(v: &[Value], call: &Call) -> (i64, i64, i64) {
    span(&v[0], &call.args[0].ty)
}

fn extract(args: Args) -> Result<Expr> {
    let (field, source) = (args.constant(0)?, args.ty(1));
    if field.is_null() {
        return Ok(Expr::null(Type::Double));
    }
    let is_span = source.is_interval() || source == Type::Calendar;
    let reader = time_reader(&field.str().to_lowercase());
    let reader = if is_span { reader.and_then(|reader| interval_reader(reader, &source)) } else { reader };
    let reader = reader.ok_or_else(|| {
        Error::new("INVALID_EXTRACT_FIELD", format!("{} has no field '{}'", source.sql(), field.str()))
    })?;
    args.call(reader, [args[1].clone()])
}

/// The function that reads a field of a date or timestamp.
fn time_reader(field: &str) -> Option<&'static str> {
    Some(match field {
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "yearofweek" => "$iso_year",
        "quarter" | "qtr" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "weekofyear",
        "day" | "days" | "d" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "$iso_weekday",
        "doy" => "dayofyear",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => "$exact_second",
        _ => return None,
    })
}

/// The function that reads the same field of an interval, if the interval's type has that unit.
fn interval_reader(time_reader: &str, ty: &Type) -> Option<&'static str> {
    let (unit, reader): (u8, _) = match time_reader {
        "year" => (0, "$years_of"),
        "month" => (1, "$months_of"),
        "day" => (2, "$days_of"),
        "hour" => (3, "$hours_of"),
        "minute" => (4, "$minutes_of"),
        "$exact_second" => (5, "$seconds_of"),
        _ => return None,
    };
    let units = match *ty {
        Type::YearMonth(first, last) => first..=last,
        Type::DayTime(first, last) => first + 2..=last + 2,
        _ => 0..=5,
    };
    units.contains(&unit).then_some(reader)
}
