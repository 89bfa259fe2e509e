//! `sequence` of integers, dates and timestamps.

use sluice_model::{Error, Result, Type, Value, Zone};

use super::ensure_room;
use crate::families::operators::span;
use crate::function::{Args, Call, Function, scalar};
use crate::time::calendar::{self, DAY};

pub fn function() -> Function {
    scalar("sequence", "any, any, any?", sequence).typed(sequence_type)
}

fn sequence_type(args: &mut Args) -> Result<Type> {
    let by_interval = args.ty(2).is_interval() || args.ty(2) == Type::Calendar;
    let coerced = if by_interval { 2 } else { args.len() };
    let ty = args.unify(0..coerced)?;
    args.require(if ty.is_datetime() { coerced == 2 } else { ty.is_integral() && !by_interval })?;
    Ok(Type::array(ty))
}

fn sequence(v: &[Value], call: &Call) -> Result<Value> {
    let (start, stop, ty) = (v[0].int(), v[1].int(), &call.args[0].ty);
    // An integer step arrives as a number of days.
    let (months, days, micros) = match v.get(2) {
        Some(step) => span(step, &call.args[2].ty),
        None => (0, if start <= stop { 1 } else { -1 }, 0),
    };
    if *ty == Type::Date && months == 0 && days == 0 {
        return Err(Error::new("INVALID_PARAMETER_VALUE", "a sequence of dates must step by a day or more"));
    }
    if ty.is_integral() || (*ty == Type::Date && months == 0 && micros == 0) {
        let count = length(start, stop, days.into())?;
        return Ok((0..count as i64).map(|index| start.wrapping_add(index.wrapping_mul(days))).collect());
    }
    let zone = if *ty == Type::TimestampNtz { Zone::UTC } else { call.env.zone };
    if *ty != Type::Date {
        return Ok(instants(start, stop, (months, days, micros), zone)?.into_iter().collect());
    }
    let (start, stop) = (zone.to_instant(calendar::midnight(start)?), zone.to_instant(calendar::midnight(stop)?));
    let found = instants(start, stop, (months, days, micros), zone)?;
    Ok(found.into_iter().map(|instant| zone.to_local(instant).div_euclid(DAY)).collect())
}

fn length(start: i64, stop: i64, step: i128) -> Result<usize> {
    let distance = i128::from(stop) - i128::from(start);
    if distance != 0 && distance.signum() != step.signum() {
        return Err(Error::new(
            "ILLEGAL_SEQUENCE_BOUNDARIES",
            "a sequence's step must lead from its start to its stop",
        ));
    }
    let count = usize::try_from(distance.checked_div(step).unwrap_or(0) + 1).unwrap_or(usize::MAX);
    ensure_room(count, size_of::<Value>()).map(|()| count)
}

/// Each item is counted from the start, so that a short month does not move the day of the later ones.
fn instants(start: i64, stop: i64, (months, days, micros): (i64, i64, i64), zone: Zone) -> Result<Vec<i64>> {
    let roughly = (i128::from(months) * 28 + i128::from(days)) * i128::from(DAY) + i128::from(micros);
    length(start, stop, roughly)?;
    let mut found = vec![start];
    while found.last() != Some(&stop) {
        ensure_room(found.len(), size_of::<Value>())?;
        let times = |part: i64| part.saturating_mul(found.len() as i64);
        let next = calendar::shift(start, times(months), times(days), times(micros), zone)?;
        if (roughly > 0 && next > stop) || (roughly < 0 && next < stop) {
            break;
        }
        found.push(next);
    }
    Ok(found)
}
