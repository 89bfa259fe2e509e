//! Keeps the first row of each key.

use std::cell::RefCell;
use std::rc::Rc;

use sluice_model::{Expr, Plan, Result, Type};

use crate::array::Batches;
use crate::array::keys::KeySet;
use crate::query::evaluate::Scope;

/// The keys that have passed, in order.
pub struct Seen {
    pub types: Vec<Type>,
    pub keys: KeySet,
}

impl<'a> Scope<'a> {
    pub fn distinct(&self, plan: &'a Plan, keys: &[usize], mut needed: Vec<bool>) -> Result<Batches<'a>> {
        keys.iter().for_each(|at| needed[*at] = true);
        let keys: Vec<_> = keys.iter().map(|at| Expr::column(*at, plan.types[*at].clone())).collect();
        let types: Vec<_> = keys.iter().map(|key| key.ty.clone()).collect();
        // Only a stream stores its keys.
        let known = KeySet::new(types.iter().filter(|_| plan.streaming));
        let seen = Rc::new(RefCell::new(Seen { types, keys: known }));
        if plan.streaming {
            self.run.seen.borrow_mut().push(seen.clone());
        }

        let scope = self.clone();
        Ok(Box::new(self.execute(&plan.inputs[0], needed)?.map(move |batch| {
            let batch = batch?;
            let cells = scope.cells(&keys, &batch)?;
            batch.take(&seen.borrow_mut().keys.first_rows(&cells, batch.height))
        })))
    }
}
