//! A stable sort in Spark's order.

use std::cmp::Ordering;

use sluice_model::{Plan, Result, SortKey, Value};

use crate::array::{Batch, Batches, column};
use crate::query::evaluate::Scope;
use crate::query::run::{deferred, needed_below, pieces};

/// The values that rows are ordered by.
#[derive(Default)]
pub struct Keys(Vec<Key>);

struct Key {
    values: Vec<Value>,
    descending: bool,
    nulls_first: bool,
}

pub fn order(a: &Value, b: &Value, descending: bool, nulls_first: bool) -> Ordering {
    let reversed = if a.is_null() || b.is_null() { !nulls_first } else { descending };
    if reversed { b.cmp(a) } else { a.cmp(b) }
}

impl Keys {
    pub fn push(&mut self, values: Vec<Value>, descending: bool, nulls_first: bool) {
        self.0.push(Key { values, descending, nulls_first });
    }

    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        let mut orders =
            self.0.iter().map(|key| order(&key.values[a], &key.values[b], key.descending, key.nulls_first));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub fn sorted(&self, height: usize) -> Vec<usize> {
        let mut rows: Vec<_> = (0..height).collect();
        rows.sort_by(|a, b| self.compare(*a, *b));
        rows
    }
}

impl<'a> Scope<'a> {
    pub fn sort(&self, plan: &'a Plan, keys: &'a [SortKey], needed: &[bool]) -> Result<Batches<'a>> {
        let (scope, input) = (self.clone(), self.execute(&plan.inputs[0], needed_below(plan, needed))?);
        Ok(deferred(move || {
            let batch = Batch::concat(input, &plan.types)?;
            Ok(pieces(batch.take(&scope.sort_keys(keys, &batch)?.sorted(batch.height))?))
        }))
    }

    pub fn sort_keys(&self, keys: &[SortKey], batch: &Batch) -> Result<Keys> {
        let mut found = Keys::default();
        for key in keys {
            found.push(
                column::values(&self.evaluate(&key.expr, batch)?, &key.expr.ty)?,
                key.descending,
                key.nulls_first,
            );
        }
        Ok(found)
    }
}
