//! Keeps the first row of each key.

use std::cell::RefCell;
use std::rc::Rc;

use polars::prelude::PlIndexSet;
use sluice_model::{Expr, Plan, Result, Type, Value};

use crate::array::Batches;
use crate::array::column::read_row;
use crate::query::evaluate::Scope;

/// The keys that have passed, in order.
pub struct Seen {
    pub types: Vec<Type>,
    pub keys: PlIndexSet<Vec<Value>>,
}

impl<'a> Scope<'a> {
    pub fn distinct(&self, plan: &'a Plan, keys: &[usize], mut needed: Vec<bool>) -> Result<Batches<'a>> {
        keys.iter().for_each(|at| needed[*at] = true);
        let keys: Vec<_> = keys.iter().map(|at| Expr::column(*at, plan.types[*at].clone())).collect();
        let types = keys.iter().map(|key| key.ty.clone()).collect();
        let seen = Rc::new(RefCell::new(Seen { types, keys: PlIndexSet::default() }));
        if plan.streaming {
            self.run.seen.borrow_mut().push(seen.clone());
        }
        let scope = self.clone();
        Ok(Box::new(self.execute(&plan.inputs[0], needed)?.map(move |batch| {
            let (batch, mut key, seen) = (batch?, Vec::new(), &mut seen.borrow_mut().keys);
            let cells = scope.cells(&keys, &batch)?;
            let first = (0..batch.height).filter(|row| {
                read_row(&cells, *row, &mut key);
                !seen.contains(&key) && seen.insert(key.clone())
            });
            batch.take(&first.collect::<Vec<_>>())
        })))
    }
}
