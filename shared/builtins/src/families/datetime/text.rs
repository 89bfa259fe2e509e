//! Dates and timestamps read from text and written as text.

use sluice_model::{CastMode, Error, Expr, Result, Type, Value};

use crate::function::{Args, Call, Function, rewrite, scalar};
use crate::time::calendar::SECOND;
use crate::{Pattern, cast_expr, coerce};

pub(super) fn functions() -> Vec<Function> {
    vec![
        scalar("date_format", "timestamp, string -> string", |v, call| write(v[0].int(), &v[1], call))
            .typed(|args| check_pattern(args, Pattern::compile).map(|()| Type::String)),
        scalar("from_unixtime", "bigint, string='yyyy-MM-dd HH:mm:ss' -> string", |v, call| {
            write(v[0].int().saturating_mul(SECOND), &v[1], call)
        })
        .typed(|args| check_pattern(args, Pattern::compile).map(|()| Type::String)),
        rewrite("to_date", "any, string? -> date", |args| convert(args, Type::Date, CastMode::Ansi)),
        rewrite("try_to_date", "any, string? -> date", |args| convert(args, Type::Date, CastMode::Try)),
        rewrite("to_timestamp to_timestamp_ltz", "any, string? -> timestamp", |args| {
            convert(args, Type::Timestamp, CastMode::Ansi)
        }),
        rewrite("try_to_timestamp", "any, string? -> timestamp", |args| convert(args, Type::Timestamp, CastMode::Try)),
        rewrite("to_timestamp_ntz", "any, string? -> timestamp_ntz", |args| {
            convert(args, Type::TimestampNtz, CastMode::Ansi)
        }),
        rewrite("unix_timestamp", "any, string='yyyy-MM-dd HH:mm:ss' -> bigint | -> bigint", |mut args| {
            if args.is_empty() {
                let now = args.call("now", Vec::<Expr>::new())?;
                args.push(now);
            }
            args.forward("to_unix_timestamp")
        }),
        rewrite("to_unix_timestamp", "any, string='yyyy-MM-dd HH:mm:ss' -> bigint", |args| {
            let (zone, local) = (args.zone, args.ty(0) == Type::TimestampNtz);
            let time = convert(args, if local { Type::TimestampNtz } else { Type::Timestamp }, CastMode::Ansi)?;
            crate::call("$whole_seconds", vec![time], zone)
        }),
        // Unlike unix_seconds, this truncates toward zero.
        scalar("$whole_seconds", "time -> bigint", |v, _| Ok((v[0].int() / SECOND).into())),
        scalar("$parse_instant", "string, string -> timestamp", read_or_fail),
        scalar("$parse_local", "string, string -> timestamp_ntz", read_or_fail),
        scalar("$try_parse_instant", "string, string -> timestamp", |v, call| read(v, call).map(Value::from)),
    ]
}

/// Finds a fault in a literal pattern before any row is read.
fn check_pattern(args: &Args, compile: fn(&str) -> Result<Pattern>) -> Result<()> {
    args[1].as_literal().map_or(Ok(()), |pattern| compile(pattern.str()).map(drop))
}

fn write(instant: i64, pattern: &Value, call: &Call) -> Result<Value> {
    call.env.compiled(pattern.str(), Pattern::compile)?.format(instant, call.env.zone).map(Value::from)
}

/// A cast, unless there is both text to read and a pattern to read it with.
fn convert(mut args: Args, to: Type, mode: CastMode) -> Result<Expr> {
    let from = args.ty(0);
    args.require(!from.is_nested())?;
    if from.is_datetime() || (from.is_numeric() && to == Type::Timestamp && args.len() == 1) {
        return cast_expr(args.remove(0), &to, mode);
    }
    args.cast(0, &Type::String);
    if args.len() == 1 {
        return cast_expr(args.remove(0), &to, mode);
    }
    check_pattern(&args, Pattern::for_parsing)?;
    let reader = match (&to, mode) {
        (Type::TimestampNtz, _) => "$parse_local",
        (_, CastMode::Ansi) => "$parse_instant",
        (_, CastMode::Try) => "$try_parse_instant",
    };
    Ok(coerce(args.forward(reader)?, &to))
}

/// A type of its own, since compiled patterns are kept by type and fewer are valid for parsing.
struct Reader(Pattern);

/// None where the text does not match. A faulty pattern is an error even for the `try_` forms.
fn read(v: &[Value], call: &Call) -> Result<Option<i64>> {
    let reader = call.env.compiled(v[1].str(), |pattern| Pattern::for_parsing(pattern).map(Reader))?;
    let time = reader.0.parse(v[0].str());
    Ok(time.map(|time| if *call.ty == Type::TimestampNtz { time.local } else { time.instant(call.env.zone) }))
}

fn read_or_fail(v: &[Value], call: &Call) -> Result<Value> {
    read(v, call)?.map(Value::Int).ok_or_else(|| {
        let shown: String = v[0].str().chars().take(200).collect();
        Error::new("CANNOT_PARSE_TIMESTAMP", format!("'{shown}' does not match the pattern '{}'", v[1].str()))
            .advise("Correct the pattern, or use try_to_timestamp or try_to_date to get null.")
    })
}
