//! The casts of a batch's string columns. A query over raw text often repeats one in its filter and its results.

use std::cell::RefCell;
use std::collections::BTreeMap;

use polars::prelude::{BooleanChunked, Series};
use sluice_model::{Expr, ExprKind, Result, Type};

use crate::array::column::fault;

/// For each column, its latest cast and the values of that.
#[derive(Default)]
pub struct CastCache(RefCell<BTreeMap<usize, (Expr, Series)>>);

impl CastCache {
    pub fn get_or(&self, expr: &Expr, compute: impl FnOnce() -> Result<Series>) -> Result<Series> {
        let ExprKind::Cast(input, _) = &expr.kind else { return compute() };
        let Some(column) = input.as_column().filter(|_| input.ty == Type::String) else { return compute() };
        if let Some((_, values)) = self.0.borrow().get(&column).filter(|(cast, _)| cast == expr) {
            return Ok(values.clone());
        }
        let values = compute()?;
        self.0.borrow_mut().insert(column, (expr.clone(), values.clone()));
        Ok(values)
    }

    /// Follows a filter of the batch.
    pub fn filter(&self, mask: &BooleanChunked) -> Result<()> {
        for (_, values) in self.0.borrow_mut().values_mut() {
            *values = values.filter(mask).map_err(fault)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use sluice_model::Value;

    use crate::testing::View;

    #[test]
    fn a_repeated_cast_follows_filters_and_is_not_taken_for_another() {
        let mut view = View::new(
            "SELECT CAST(s AS DOUBLE), try_cast(s AS INT), CAST(s AS DOUBLE) + 1
             FROM (SELECT * FROM a WHERE CAST(s AS DOUBLE) > 0) t WHERE CAST(s AS DOUBLE) < 9",
        );
        view.insert("a", &["-1", "2.5", "10", "3"].map(|s| [vec![s.into()], vec![Value::Null; 5]].concat()));
        let row = |number: f64, whole: Value| [number.into(), whole, (number + 1.0).into()];
        assert_eq!(view.wanted(), [row(2.5, Value::Null), row(3.0, 3.into())]);
    }
}
