//! Subqueries. A correlated one runs once for each distinct set of parameters.
//!
//! What does not depend on the parameters is computed once, and a filter that equates a column with a parameter
//! becomes a look-up in an index, so the usual correlated subquery costs what a join would.

use std::cell::RefCell;
use std::rc::Rc;

use polars::prelude::{PlHashMap, PlHashSet};
use sluice_model::{Error, Expr, ExprKind, Plan, Result, Step, Subquery, SubqueryKind, Value};

use crate::array::Batch;
use crate::array::column::read_row;
use crate::query::evaluate::Scope;

const MAX_ANSWERS: usize = 100_000;

type Index = PlHashMap<Vec<Value>, Vec<usize>>;
/// A subquery, with the values of its parameters.
type Question = (*const Plan, Vec<Value>);

/// What a run remembers, by the address of the plan's node.
#[derive(Default)]
pub struct SubqueryCache {
    answers: RefCell<PlHashMap<Question, Rc<Answer>>>,
    results: RefCell<PlHashMap<(*const Plan, Vec<bool>), Batch>>,
    indexes: RefCell<PlHashMap<*const Plan, Option<Rc<Index>>>>,
}

enum Answer {
    Value(Value),
    /// For `IN`: the rows with no null, and the others.
    Set(PlHashSet<Vec<Value>>, Vec<Vec<Value>>),
}

fn is_parameter(kind: &ExprKind) -> bool {
    matches!(kind, ExprKind::Parameter(_))
}

fn is_correlated(plan: &Plan) -> bool {
    plan.exprs().iter().any(|expr| expr.any(&is_parameter)) || plan.inputs.iter().any(|input| is_correlated(input))
}

impl Scope<'_> {
    pub fn subquery(&self, subquery: &Subquery, mut args: Vec<Value>) -> Result<Value> {
        let count = if let SubqueryKind::In(count) = subquery.kind { count } else { 0 };
        let wanted = args.split_off(args.len() - count);
        let key = (std::ptr::from_ref(&*subquery.plan), args);
        let known = self.run.subqueries.answers.borrow().get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None => {
                let answer = Rc::new(Scope { run: self.run, parameters: key.1.as_slice().into() }.answer(subquery)?);
                let mut answers = self.run.subqueries.answers.borrow_mut();
                if answers.len() >= MAX_ANSWERS {
                    answers.retain(|(_, parameters), _| parameters.is_empty());
                }
                answers.insert(key, answer.clone());
                answer
            }
        };
        Ok(match &*answer {
            Answer::Value(value) => value.clone(),
            Answer::Set(whole, _) if whole.contains(&wanted) => true.into(),
            Answer::Set(whole, partial) => {
                let might_match =
                    |row: &Vec<Value>| row.iter().zip(&wanted).all(|(a, b)| a.is_null() || b.is_null() || a == b);
                let unknown = partial.iter().any(might_match)
                    || (wanted.iter().any(Value::is_null) && whole.iter().any(might_match));
                if unknown { Value::Null } else { false.into() }
            }
        })
    }

    fn answer(&self, subquery: &Subquery) -> Result<Answer> {
        let (plan, mut rows) = (&subquery.plan, Vec::new());
        for batch in self.execute(plan, vec![true; plan.types.len()])? {
            rows.extend(batch?.rows(&plan.types)?);
            if subquery.kind == SubqueryKind::Exists && !rows.is_empty() {
                break;
            }
        }
        Ok(match subquery.kind {
            SubqueryKind::Exists => Answer::Value((!rows.is_empty()).into()),
            SubqueryKind::Rows => Answer::Value(rows.into_iter().collect()),
            SubqueryKind::Scalar if rows.len() > 1 => {
                return Err(Error::new(
                    "SCALAR_SUBQUERY_TOO_MANY_ROWS",
                    "a subquery that stands for a value gave more than one row",
                ));
            }
            SubqueryKind::Scalar => Answer::Value(rows.pop().and_then(|mut row| row.pop()).unwrap_or_default()),
            SubqueryKind::In(_) => {
                let (partial, whole): (PlHashSet<_>, _) =
                    rows.into_iter().partition(|row| row.iter().any(Value::is_null));
                Answer::Set(whole, partial.into_iter().collect())
            }
        })
    }

    /// The rows of a part of a correlated subquery that is the same for all parameters.
    pub fn remembered(&self, plan: &Plan, needed: &[bool]) -> Result<Option<Batch>> {
        if self.parameters.is_empty() || is_correlated(plan) {
            return Ok(None);
        }
        let key = (std::ptr::from_ref(plan), needed.to_vec());
        if let Some(batch) = self.run.subqueries.results.borrow().get(&key) {
            return Ok(Some(batch.clone()));
        }
        let scope = Scope { run: self.run, parameters: Rc::new([]) };
        let batch = Batch::concat(scope.execute(plan, needed.to_vec())?, &plan.types)?;
        self.run.subqueries.results.borrow_mut().insert(key, batch.clone());
        Ok(Some(batch))
    }

    /// Those rows of `input` that can pass the equalities with parameters in `steps`, which make up `plan`.
    pub fn looked_up(&self, plan: &Plan, input: &Plan, steps: &[&Step], needed: &[bool]) -> Result<Option<Batch>> {
        let Some(batch) = self.remembered(input, needed)? else { return Ok(None) };
        let is_inner = |expr: &Expr| !expr.any(&is_parameter) && expr.columns().iter().all(|at| *at < needed.len());
        let is_outer = |expr: &Expr| expr.any(&is_parameter) && expr.columns().is_empty();
        let filters =
            steps.iter().filter(|step| matches!(step, Step::Filter(_))).flat_map(|step| step.expr().conjuncts());
        let pairs = filters.filter_map(|part| match part.as_call("=")? {
            [a, b] if is_inner(a) && is_outer(b) => Some((a, b)),
            [a, b] if is_inner(b) && is_outer(a) => Some((b, a)),
            _ => None,
        });
        let (inner, outer): (Vec<_>, Vec<_>) = pairs.unzip();
        let known = self.run.subqueries.indexes.borrow().get(&std::ptr::from_ref(plan)).cloned();
        let index = known.unwrap_or_else(|| {
            let index = self.index(&inner, &batch);
            self.run.subqueries.indexes.borrow_mut().insert(plan, index.clone());
            index
        });
        match (index, outer.iter().map(|expr| self.constant(expr)).collect::<Result<Vec<_>>>()) {
            (Some(index), Ok(key)) => batch.take(index.get(&key).map_or(&[], Vec::as_slice)).map(Some),
            _ => Ok(Some(batch)),
        }
    }

    /// None if a key raises for some row, which an earlier filter may be there to prevent.
    fn index(&self, keys: &[&Expr], batch: &Batch) -> Option<Rc<Index>> {
        let cells = self.cells(keys.iter().copied(), batch).ok().filter(|cells| !cells.is_empty())?;
        let (mut index, mut key) = (Index::default(), Vec::new());
        for row in 0..batch.height {
            read_row(&cells, row, &mut key);
            index.entry(key.clone()).or_default().push(row);
        }
        Some(Rc::new(index))
    }
}
