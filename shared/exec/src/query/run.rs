//! Turns a plan into a chain of iterators over batches. Each node is told which of its columns are needed.

use std::cell::{Cell, RefCell};
use std::iter::once_with;
use std::rc::Rc;

use polars::prelude::{Int64Chunked, IntoSeries, PlSmallStr};
use sluice_builtins::Env;
use sluice_model::{Input, Node, Plan, Result};

use crate::array::batch::{BATCH_ROWS, pieces};
use crate::array::{Batch, Batches};
use crate::io::skipping::Filters;
use crate::query::evaluate::{Scope, require};
use crate::query::operators::distinct::Seen;
use crate::query::operators::subquery::SubqueryCache;
use crate::query::partial::Partial;
use crate::query::rejects::Rejects;

/// Gives the needed columns of a plan's leaves.
pub type Leaves<'a> = &'a dyn Fn(&Input, &[bool], &Filters, &Rc<Env>) -> Result<Batches<'static>>;

/// One execution of a plan.
pub struct Run<'a> {
    pub env: Rc<Env>,
    leaves: Leaves<'a>,
    /// The keys of each `dropDuplicates` on a stream, in the order in which the plan reaches them.
    pub seen: RefCell<Vec<Rc<RefCell<Seen>>>>,
    /// The tables that the incremental aggregates store, in the same order.
    pub partials: RefCell<Vec<Rc<RefCell<Partial>>>>,
    /// Whether an aggregate is computed only to be stored.
    pub stores_unread: Cell<bool>,
    /// Set if the rows that the flow drops are wanted.
    pub rejects: Option<Rejects<'a>>,
    pub subqueries: SubqueryCache,
}

impl<'a> Run<'a> {
    pub fn new(env: Rc<Env>, leaves: Leaves<'a>) -> Self {
        Self {
            env,
            leaves,
            seen: RefCell::default(),
            partials: RefCell::default(),
            stores_unread: Cell::new(false),
            rejects: None,
            subqueries: SubqueryCache::default(),
        }
    }

    /// No row is read before the result is.
    pub fn start<'p>(&'p self, plan: &'p Plan) -> Result<Batches<'p>> {
        Scope { run: self, parameters: Rc::new([]) }.execute(plan, vec![true; plan.types.len()])
    }
}

/// The part of `needed` that falls on a node's input, with what the node itself reads.
pub fn needed_below(plan: &Plan, needed: &[bool]) -> Vec<bool> {
    let mut below = needed[..plan.inputs[0].types.len()].to_vec();
    require(&mut below, plan.exprs());
    below
}

impl<'a> Scope<'a> {
    pub fn execute(&self, plan: &'a Plan, needed: Vec<bool>) -> Result<Batches<'a>> {
        self.execute_under(plan, needed, Filters::default())
    }

    /// The filters stop at any node that counts, numbers or remembers rows.
    pub fn execute_under(&self, plan: &'a Plan, needed: Vec<bool>, filters: Filters) -> Result<Batches<'a>> {
        if let Some(batch) = self.remembered(plan, &needed)? {
            return Ok(pieces(batch));
        }
        match &plan.node {
            Node::Scan(input) => (self.run.leaves)(input, &needed, &filters, &self.run.env),
            Node::Values(rows) => Ok(Box::new(once_with(|| Batch::from_rows(rows, &plan.types)))),
            Node::Range { start, end, step } => Ok(range(*start, *end, *step)),
            Node::Steps(_) => self.steps(plan, needed, filters),
            Node::Project(columns) => {
                let mut below = vec![false; plan.inputs[0].types.len()];
                columns.iter().zip(&needed).for_each(|(at, needed)| below[*at] |= needed);
                let input = self.execute_under(&plan.inputs[0], below, filters.moved(|at| columns.get(at).copied()))?;
                Ok(Box::new(input.map(|batch| Ok(batch?.select(columns)))))
            }
            Node::Aggregate { keys, calls } | Node::IncrementalAggregate { keys, calls } => {
                self.aggregate(plan, keys, calls, &needed)
            }
            Node::Expect(rules) => self.expect(plan, rules, needed),
            Node::Join { kind, condition } => self.join(plan, *kind, condition, needed, filters),
            Node::Union => {
                let inputs = plan.inputs.iter().map(|input| self.execute_under(input, needed.clone(), filters.clone()));
                Ok(Box::new(inputs.collect::<Result<Vec<_>>>()?.into_iter().flatten()))
            }
            Node::Distinct(keys, _) => self.distinct(plan, keys, needed),
            Node::Sort(keys) => self.sort(plan, keys, &needed, None),
            Node::Limit { skip, take } => {
                let input = &plan.inputs[0];
                let rows = match &input.node {
                    Node::Sort(keys) => self.sort(input, keys, &needed, take.map(|take| take.saturating_add(*skip)))?,
                    _ => self.execute(input, needed)?,
                };
                Ok(limit(rows, *skip, take.unwrap_or(usize::MAX)))
            }
            Node::Window(windows) => self.windows(plan, windows, needed, &filters),
            Node::Generate { rows, outer } => self.generate(plan, rows, *outer, needed),
        }
    }
}

fn range<'a>(start: i64, end: i64, step: i64) -> Batches<'a> {
    let within = move |id: &i64| if step > 0 { *id < end } else { *id > end };
    let mut ids = std::iter::successors(Some(start), move |id| id.checked_add(step)).take_while(within).fuse();
    Box::new(std::iter::from_fn(move || {
        let series = Int64Chunked::from_vec(PlSmallStr::EMPTY, ids.by_ref().take(BATCH_ROWS).collect()).into_series();
        (!series.is_empty()).then(|| Ok(Batch { height: series.len(), columns: vec![series] }))
    }))
}

fn limit(mut input: Batches<'_>, mut skip: usize, mut take: usize) -> Batches<'_> {
    Box::new(std::iter::from_fn(move || {
        let batch = if take == 0 { None } else { input.next() }?;
        Some(batch.map(|batch| {
            let kept = batch.slice(skip.min(batch.height), take);
            (skip, take) = (skip.saturating_sub(batch.height), take - kept.height);
            kept
        }))
    }))
}
