//! Vectorised forms of the hottest expressions, where Polars' answer is exactly Spark's.
//!
//! A kernel may give up with an error, on an overflow say: the interpreter then runs, and raises Spark's own.

use polars::prelude::{
    BooleanChunked, ChunkCompareEq, ChunkCompareIneq, ChunkedArray, DataType, Float64Chunked, Float64Type, Int64Type,
    IntoSeries, PolarsNumericType, PolarsResult, Series, StructChunked,
};
use sluice_builtins::{Env, Pattern, parse_double};
use sluice_model::{CastMode, Error, Expr, ExprKind, Result, Type, Value};

use crate::array::column::{self, Builder, fault};

type Child<'a> = &'a dyn Fn(&Expr) -> Result<Series>;

fn is_flat(ty: &Type) -> bool {
    !ty.is_nested() && !matches!(ty, Type::Null | Type::Calendar)
}

/// None if there is no kernel for this expression.
pub fn apply(expr: &Expr, child: Child, height: usize, env: &Env) -> Option<Result<Series>> {
    Some(match &expr.kind {
        ExprKind::And(parts) => junction(parts, child, |a, b| a & b),
        ExprKind::Or(parts) => junction(parts, child, |a, b| a | b),
        ExprKind::Case(parts) if is_flat(&expr.ty) => case(parts, child),
        ExprKind::Coalesce(parts) if is_flat(&expr.ty) => coalesce(parts, child),
        ExprKind::Cast(input, _) if is_exact_cast(&input.ty, &expr.ty) => {
            child(input).and_then(|series| series.cast(&column::dtype(&expr.ty)).map_err(fault))
        }
        ExprKind::Cast(input, CastMode::Ansi) if input.ty == Type::String && expr.ty == Type::Double => {
            child(input).and_then(|series| parsed::<Float64Type>(&series, |text| parse_double(text, &Type::Double)))
        }
        ExprKind::Call(reference, args) if args.is_empty() && sluice_builtins::function(*reference).reads_clock() => {
            let value = sluice_builtins::Interpreter::new(env).eval(expr, &Vec::new());
            value.and_then(|value| column::repeat(&value, &expr.ty, height))
        }
        ExprKind::Call(reference, args) => return call(reference.name, args, &expr.ty, child, env),
        _ => return None,
    })
}

fn is_exact_cast(from: &Type, to: &Type) -> bool {
    (from.is_integral() && matches!(to, Type::Long | Type::Double)) || (*from == Type::Float && *to == Type::Double)
}

fn trimmed(texts: &Series) -> Result<Series> {
    let mut trimmed = Builder::new(&Type::String, texts.len());
    texts.str().map_err(fault)?.for_each(|text| match text {
        Some(text) => trimmed.push_str(text.trim_matches(' ')),
        None => trimmed.push(&Value::Null),
    });
    trimmed.finish()
}

fn parsed<T: PolarsNumericType>(texts: &Series, parse: impl Fn(&str) -> Option<T::Native>) -> Result<Series>
where
    ChunkedArray<T>: IntoSeries,
{
    let values: Result<ChunkedArray<T>, ()> =
        texts.str().map_err(fault)?.try_apply_nonnull_values_generic(|text| parse(text).ok_or(()));
    Ok(values.map_err(|()| Error::internal("a text does not parse"))?.into_series())
}

fn call(name: &str, args: &[Expr], ty: &Type, child: Child, env: &Env) -> Option<Result<Series>> {
    let boolean = |result: PolarsResult<BooleanChunked>| result.map(IntoSeries::into_series).map_err(fault);
    Some(match (name, args) {
        ("isnull", [input]) => child(input).map(|series| series.is_null().into_series()),
        ("isnotnull", [input]) => child(input).map(|series| series.is_not_null().into_series()),
        ("not", [input]) => child(input).and_then(|series| boolean(series.bool().map(|mask| !mask))),
        ("trim", [input]) => child(input).and_then(|series| trimmed(&series)),
        ("$parse_instant", [input, pattern]) => {
            let pattern = Pattern::for_parsing(pattern.as_literal().filter(|value| !value.is_null())?.str()).ok()?;
            let parse = |text: &str| Some(pattern.parse(text)?.instant(env.zone));
            child(input).and_then(|series| parsed::<Int64Type>(&series, parse))
        }
        ("$field", [record, at]) if matches!(record.ty, Type::Struct(_)) && is_flat(ty) => {
            let at = usize::try_from(at.as_literal()?.int()).ok()?;
            child(record).and_then(|series| field(series.struct_().map_err(fault)?, at))
        }
        ("=" | "!=" | "<" | "<=" | ">" | ">=" | "<=>", [left, right]) if is_flat(&left.ty) => {
            operands(left, right, child).and_then(|(a, b)| {
                boolean(match name {
                    "=" => a.equal(&b),
                    "!=" => a.not_equal(&b),
                    "<" => a.lt(&b),
                    "<=" => a.lt_eq(&b),
                    ">" => a.gt(&b),
                    ">=" => a.gt_eq(&b),
                    _ => a.equal_missing(&b),
                })
            })
        }
        ("$add" | "$subtract" | "$multiply", [left, right]) if *ty == Type::Double => operands(left, right, child)
            .and_then(|(a, b)| {
                let (a, b): (&Float64Chunked, _) = (a.f64().map_err(fault)?, b.f64().map_err(fault)?);
                Ok(match name {
                    "$add" => a + b,
                    "$subtract" => a - b,
                    _ => a * b,
                }
                .into_series())
            }),
        _ => return None,
    })
}

/// A literal stays one value, which Polars repeats.
fn operands(left: &Expr, right: &Expr, child: Child) -> Result<(Series, Series)> {
    match right.as_literal() {
        Some(value) => Ok((child(left)?, column::repeat(value, &right.ty, 1)?)),
        None => Ok((child(left)?, child(right)?)),
    }
}

fn field(record: &StructChunked, at: usize) -> Result<Series> {
    let value =
        record.fields_as_series().into_iter().nth(at).ok_or_else(|| Error::internal("a field outside its struct"))?;
    match record.has_nulls() {
        true => value
            .zip_with(&record.is_not_null(), &Series::full_null(value.name().clone(), 1, value.dtype()))
            .map_err(fault),
        false => Ok(value),
    }
}

/// Polars' `&` and `|` have SQL's three values.
fn junction(
    parts: &[Expr],
    child: Child,
    join: fn(&BooleanChunked, &BooleanChunked) -> BooleanChunked,
) -> Result<Series> {
    let mut result: Option<BooleanChunked> = None;
    for part in parts {
        let series = child(part)?;
        let mask = series.bool().map_err(fault)?;
        result = Some(result.map_or_else(|| mask.clone(), |before| join(&before, mask)));
    }
    result.map(IntoSeries::into_series).ok_or_else(|| Error::internal("an empty condition"))
}

fn case(parts: &[Expr], child: Child) -> Result<Series> {
    let Some((otherwise, branches)) = parts.split_last() else { return Err(Error::internal("an empty CASE")) };
    branches.rchunks(2).try_fold(child(otherwise)?, |rest, branch| {
        child(&branch[1])?.zip_with(child(&branch[0])?.bool().map_err(fault)?, &rest).map_err(fault)
    })
}

fn coalesce(parts: &[Expr], child: Child) -> Result<Series> {
    let Some((first, rest)) = parts.split_first() else { return Err(Error::internal("an empty coalesce")) };
    rest.iter().try_fold(child(first)?, |found, part| match found.has_nulls() || found.dtype() == &DataType::Null {
        true => found.zip_with(&found.is_not_null(), &child(part)?).map_err(fault),
        false => Ok(found),
    })
}
