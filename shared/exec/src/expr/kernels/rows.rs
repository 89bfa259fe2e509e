//! Runs a function that has no kernel of its own in one loop over its arguments' columns.

use polars::prelude::Series;
use sluice_model::{Expr, Result, Type, Value};

use super::Child;
use crate::array::column::{Builder, Cells};

/// Constant arguments are put in place once. If `is_strict`, a null argument gives null.
pub fn apply(
    args: &[Expr],
    child: Child,
    height: usize,
    is_strict: bool,
    ty: &Type,
    function: impl Fn(&[Value]) -> Result<Value>,
) -> Result<Series> {
    let mut values: Vec<_> = args.iter().map(|arg| arg.as_literal().cloned().unwrap_or_default()).collect();
    let mut columns = Vec::new();
    for (at, arg) in args.iter().enumerate().filter(|(_, arg)| arg.as_literal().is_none()) {
        columns.push((at, Cells::new(&child(arg)?, &arg.ty)?));
    }

    let mut builder = Builder::new(ty, height);
    for row in 0..height {
        columns.iter().for_each(|(at, cells)| values[*at] = cells.get(row));
        match is_strict && values.iter().any(Value::is_null) {
            true => builder.push(&Value::Null),
            false => builder.push(&function(&values)?),
        }
    }
    builder.finish()
}
