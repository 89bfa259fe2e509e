//! A stable sort in Spark's order.

use sluice_model::{Plan, Result, SortKey};

use crate::array::batch::{deferred, pieces};
use crate::array::order::SortKeys;
use crate::array::{Batch, Batches, column};
use crate::query::evaluate::Scope;
use crate::query::run::needed_below;

impl<'a> Scope<'a> {
    pub fn sort(&self, plan: &'a Plan, keys: &'a [SortKey], needed: &[bool]) -> Result<Batches<'a>> {
        let (scope, input) = (self.clone(), self.execute(&plan.inputs[0], needed_below(plan, needed))?);
        Ok(deferred(move || {
            let batch = Batch::concat(input, &plan.types)?;
            Ok(pieces(batch.take(&scope.sort_keys(keys, &batch)?.sorted(batch.height))?))
        }))
    }

    pub fn sort_keys(&self, keys: &[SortKey], batch: &Batch) -> Result<SortKeys> {
        let mut found = SortKeys::default();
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
