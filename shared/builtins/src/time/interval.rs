//! Intervals as text.

use sluice_model::{Error, Expr, Result, Type, Value};

use crate::decimal;
use crate::time::calendar::{DAY, HOUR, MINUTE, SECOND, format_fraction};

const DAY_TIME_SIZES: [i64; 4] = [DAY, HOUR, MINUTE, SECOND];

/// The size of each of an interval type's units, from its first to its last.
pub(crate) fn units(ty: &Type) -> &'static [i64] {
    match *ty {
        Type::YearMonth(first, last) => &[12, 1][first.into()..=last.into()],
        Type::DayTime(first, last) => &DAY_TIME_SIZES[first.into()..=last.into()],
        _ => &[1],
    }
}

/// The type of one unit and the number of months or microseconds in it.
fn unit(word: &str) -> Option<(Type, i64)> {
    Some(match word.to_lowercase().trim_end_matches('s') {
        "year" => (Type::YearMonth(0, 0), 12),
        "month" => (Type::YearMonth(1, 1), 1),
        "week" => (Type::DayTime(0, 0), 7 * DAY),
        "day" => (Type::DayTime(0, 0), DAY),
        "hour" => (Type::DayTime(1, 1), HOUR),
        "minute" => (Type::DayTime(2, 2), MINUTE),
        "second" => (Type::DayTime(3, 3), SECOND),
        "millisecond" => (Type::DayTime(3, 3), 1000),
        "microsecond" => (Type::DayTime(3, 3), 1),
        _ => return None,
    })
}

fn amount(number: &str, size: i64) -> Option<i64> {
    match size {
        SECOND => decimal::parse(number, &Type::Decimal(19, 6))?.ok()?.digits().try_into().ok(),
        _ => number.parse::<i64>().ok()?.checked_mul(size),
    }
}

/// `1 02:00:00` or `1-6`, for a type that says which units those are.
pub(crate) fn parse_fields(text: &str, ty: &Type) -> Option<i64> {
    let (sign, text) =
        text.trim().strip_prefix('-').map_or((1, text.trim().trim_start_matches('+')), |rest| (-1, rest));
    let (fields, sizes): (Vec<_>, _) = (text.split([' ', ':', '-']).collect(), units(ty));
    let mut total = 0i64;
    for (index, (field, size)) in fields.iter().zip(sizes).enumerate() {
        total = total.checked_add(amount(field, *size).filter(|amount| index == 0 || *amount < sizes[index - 1])?)?;
    }
    (fields.len() == sizes.len()).then_some(sign * total)
}

/// The words after `INTERVAL`, unquoted: `2 hours 5 minutes`, or `1 02:00 day to minute`.
pub fn parse_interval(text: &str) -> Result<Expr> {
    let invalid = || Error::new("INVALID_INTERVAL_FORMAT", format!("'{text}' is not an interval"));
    let words: Vec<_> = text.split_whitespace().skip_while(|word| word.eq_ignore_ascii_case("interval")).collect();
    let mixed = || Error::new("INVALID_INTERVAL_FORMAT", format!("'{text}' mixes years or months with smaller units"));
    if let [fields @ .., first, to, last] = words.as_slice()
        && to.eq_ignore_ascii_case("to")
    {
        let (first, last) = unit(first).zip(unit(last)).ok_or_else(invalid)?;
        let ty = crate::common_type(&first.0, &last.0).ok_or_else(mixed)?;
        return Ok(Expr::literal(parse_fields(&fields.join(" "), &ty).ok_or_else(invalid)?, ty));
    }
    let (mut ty, mut total) = (Type::Null, 0i64);
    for pair in words.chunks(2) {
        let (unit, size) = pair.get(1).and_then(|word| unit(word)).ok_or_else(invalid)?;
        ty = crate::common_type(&ty, &unit).ok_or_else(mixed)?;
        total = amount(pair[0], size).and_then(|amount| total.checked_add(amount)).ok_or_else(invalid)?;
    }
    crate::number::fits(total.into(), &ty)
        .filter(|_| !words.is_empty())
        .map(|total| Expr::literal(total, ty))
        .ok_or_else(invalid)
}

/// `INTERVAL '1 02:00:00' DAY TO SECOND`.
pub(crate) fn format(value: i64, ty: &Type) -> String {
    let (mut rest, mut text) = (value.unsigned_abs(), if value < 0 { "-" } else { "" }.to_owned());
    for (index, size) in units(ty).iter().enumerate() {
        let count = rest / size.unsigned_abs();
        rest %= size.unsigned_abs();
        text += &match (ty, index, *size) {
            (Type::YearMonth(..), 0, _) | (_, _, DAY) => count.to_string(),
            (Type::YearMonth(..), ..) => format!("-{count}"),
            (_, 0, _) => format!("{count:02}"),
            (_, _, HOUR) => format!(" {count:02}"),
            _ => format!(":{count:02}"),
        };
        if *size == SECOND {
            text += &format_fraction(rest);
        }
    }
    format!("INTERVAL '{text}' {}", &ty.sql()["INTERVAL ".len()..])
}

/// `1 years 2 months 3 days 4 hours`.
pub(crate) fn format_calendar(value: &Value) -> String {
    let (months, days, micros) = (value.item(0).int(), value.item(1).int(), value.item(2).int());
    let whole = [
        (months / 12, "years"),
        (months % 12, "months"),
        (days, "days"),
        (micros / HOUR, "hours"),
        (micros % HOUR / MINUTE, "minutes"),
    ];
    let mut parts: Vec<_> =
        whole.iter().filter(|(count, _)| *count != 0).map(|(count, unit)| format!("{count} {unit}")).collect();
    if micros % MINUTE != 0 || parts.is_empty() {
        parts.push(format!(
            "{} seconds",
            decimal::format(&(micros % MINUTE), 6).trim_end_matches('0').trim_end_matches('.')
        ));
    }
    parts.join(" ")
}
