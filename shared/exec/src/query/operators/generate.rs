//! Makes a row for each item of an array.

use sluice_model::{Expr, Plan, Result, Value};

use crate::array::batch::BATCH_ROWS;
use crate::array::batch::deferred;
use crate::array::column::{Builder, Cells};
use crate::array::{Batch, Batches};
use crate::query::evaluate::Scope;
use crate::query::run::needed_below;

impl<'a> Scope<'a> {
    pub fn generate(&self, plan: &'a Plan, rows: &'a Expr, outer: bool, needed: Vec<bool>) -> Result<Batches<'a>> {
        let (scope, input) = (self.clone(), self.execute(&plan.inputs[0], needed_below(plan, &needed))?);
        Ok(Box::new(input.flat_map(move |batch| {
            let (scope, needed) = (scope.clone(), needed.clone());
            deferred(move || {
                let batch = batch?;
                let arrays = Cells::new(&scope.evaluate(rows, &batch)?, &rows.ty)?;
                // The array itself is seldom needed, and repeating it for each of its items would be quadratic.
                let (batch, mut next) = (batch.only(&needed), 0);
                Ok(Box::new(std::iter::from_fn(move || {
                    (next < batch.height).then(|| expand(plan, &batch, &arrays, outer, &mut next))
                })))
            })
        })))
    }
}

/// Expands the rows from `next` on, until a batch is full.
fn expand(plan: &Plan, batch: &Batch, arrays: &Cells, outer: bool, next: &mut usize) -> Result<Batch> {
    let mut builders: Vec<_> =
        plan.types[batch.columns.len()..].iter().map(|ty| Builder::new(ty, batch.height)).collect();
    let mut sources = Vec::new();
    while *next < batch.height && sources.len() < BATCH_ROWS {
        let array = arrays.get(*next);
        for item in if array.list().is_empty() && outer { &[Value::Null] } else { array.list() } {
            builders.iter_mut().enumerate().for_each(|(at, builder)| builder.push(item.item(at)));
            sources.push(*next);
        }
        *next += 1;
    }
    let columns = builders.into_iter().map(Builder::finish).collect::<Result<_>>()?;
    Ok(batch.take(&sources)?.beside(Batch { columns, height: sources.len() }))
}
