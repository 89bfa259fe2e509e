//! The clock, counts since 1970, and time zones.

use sluice_model::{Error, Result, Type, Value, Zone};

use crate::function::{Args, Call, Function, Stability, scalar};
use crate::time::calendar::{DAY, SECOND};

pub(super) fn functions() -> Vec<Function> {
    vec![
        scalar("current_timestamp now", "-> timestamp", |_, call| Ok(call.env.now.into())).unstable(Stability::Clock),
        scalar("localtimestamp", "-> timestamp_ntz", |_, call| Ok(local_now(call).into())).unstable(Stability::Clock),
        scalar("current_date curdate", "-> date", |_, call| Ok(local_now(call).div_euclid(DAY).into()))
            .unstable(Stability::Clock),
        scalar("current_timezone", "-> string", |_, call| Ok(call.env.zone.name().into())),
        scalar("unix_date", "any -> int", |v, _| Ok(v[0].clone()))
            .typed(|args| args.require(matches!(args.ty(0), Type::Date | Type::Null)).map(|()| Type::Int)),
        scalar("unix_seconds", "any -> bigint", |v, _| Ok(v[0].int().div_euclid(SECOND).into())).typed(of_instant),
        scalar("unix_millis", "any -> bigint", |v, _| Ok(v[0].int().div_euclid(1000).into())).typed(of_instant),
        scalar("unix_micros", "any -> bigint", |v, _| Ok(v[0].clone())).typed(of_instant),
        scalar("date_from_unix_date", "int -> date", |v, _| Ok(v[0].clone())),
        scalar("timestamp_seconds", "number -> timestamp", from_seconds),
        scalar("timestamp_millis", "integral -> timestamp", |v, _| instant(v[0].digits() * 1000)),
        scalar("timestamp_micros", "integral -> timestamp", |v, _| Ok(v[0].clone())),
        scalar("from_utc_timestamp", "timestamp, string -> timestamp", |v, call| {
            Ok(zone(&v[1], call)?.to_local(v[0].int()).into())
        }),
        scalar("to_utc_timestamp", "timestamp, string -> timestamp", |v, call| {
            Ok(zone(&v[1], call)?.to_instant(v[0].int()).into())
        }),
        scalar(
            "convert_timezone",
            "string, string, timestamp_ntz -> timestamp_ntz | string, timestamp_ntz -> timestamp_ntz",
            |v, call| {
                let (source, v) = if v.len() == 3 { (zone(&v[0], call)?, &v[1..]) } else { (call.env.zone, v) };
                Ok(zone(&v[0], call)?.to_local(source.to_instant(v[1].int())).into())
            },
        ),
        scalar("window_time", "any", |v, _| match v[0].item(1) {
            Value::Int(end) => instant(i128::from(*end) - 1),
            _ => Ok(Value::Null),
        })
        .typed(window_end),
    ]
}

pub(super) fn zone(name: &Value, call: &Call) -> Result<Zone> {
    call.env.compiled(name.str(), Zone::parse).map(|zone| *zone)
}

fn local_now(call: &Call) -> i64 {
    call.env.zone.to_local(call.env.now)
}

/// Spark casts nothing for these functions.
fn of_instant(args: &mut Args) -> Result<Type> {
    args.require(matches!(args.ty(0), Type::Timestamp | Type::Null)).map(|()| Type::Long)
}

fn window_end(args: &mut Args) -> Result<Type> {
    match args.ty(0).children().as_slice() {
        [start, end] if start.name == "start" && end.name == "end" => {
            args.require(matches!(end.ty, Type::Timestamp | Type::TimestampNtz)).map(|()| end.ty.clone())
        }
        _ => Err(args.mismatch().advise("Pass the column that `window` gives.")),
    }
}

fn instant(micros: i128) -> Result<Value> {
    let overflow = |_| Error::new("DATETIME_OVERFLOW", "the number is too large for a timestamp");
    i64::try_from(micros).map(Value::Int).map_err(overflow)
}

fn from_seconds(v: &[Value], call: &Call) -> Result<Value> {
    if let Value::Float(seconds) = &v[0] {
        return Ok(seconds.is_finite().then_some((seconds * 1e6) as i64).into());
    }
    let (digits, scale) = (v[0].digits(), u32::from(call.args[0].ty.scale()));
    let (missing, excess) = (10i128.pow(6u32.saturating_sub(scale)), 10i128.pow(scale.saturating_sub(6)));
    if digits % excess != 0 {
        let error = Error::new("ARITHMETIC_OVERFLOW", "a timestamp cannot hold a fraction of a microsecond");
        return Err(error.advise("Round the seconds to six places."));
    }
    instant((digits / excess).saturating_mul(missing))
}
