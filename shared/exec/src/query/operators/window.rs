//! Window functions. Rows keep their order.

use std::ops::Range;

use polars::prelude::Series;
use sluice_builtins::{Partition, function};
use sluice_model::{AggregateCall, Bound, Plan, Result, SortKey, Value, WindowCall};

use crate::array::batch::unread;
use crate::array::batch::{deferred, pieces};
use crate::array::column::{self, Cells};
use crate::array::order::order;
use crate::array::{Batch, Batches};
use crate::query::evaluate::Scope;
use crate::query::run::needed_below;

/// One end of a frame, ready to be found for each row.
struct Edge<'a> {
    bound: &'a Bound,
    is_end: bool,
    /// For a range: each row's key, and the limit that it sets.
    limits: Vec<Cells>,
    key: Option<&'a SortKey>,
}

impl Edge<'_> {
    fn position(&self, at: usize, rows: &[usize], peers: &Range<usize>) -> usize {
        let peer = if self.is_end { peers.end } else { peers.start };
        match (self.bound, self.limits.as_slice(), self.key) {
            (Bound::Unbounded, ..) => usize::from(self.is_end) * rows.len(),
            (&Bound::Rows(offset), ..) => {
                (at as i64 + i64::from(self.is_end)).saturating_add(offset).clamp(0, rows.len() as i64) as usize
            }
            (Bound::Range(_), [keys, limits], Some(key)) => match limits.get(rows[at]) {
                Value::Null => peer,
                limit => rows.partition_point(|row| {
                    let order = order(&keys.get(*row), &limit, key.descending, key.nulls_first);
                    if self.is_end { order.is_le() } else { order.is_lt() }
                }),
            },
            _ => peer,
        }
    }
}

impl<'a> Scope<'a> {
    pub fn windows(&self, plan: &'a Plan, windows: &'a [WindowCall], needed: Vec<bool>) -> Result<Batches<'a>> {
        let (scope, input) = (self.clone(), self.execute(&plan.inputs[0], needed_below(plan, &needed))?);
        Ok(deferred(move || {
            let mut batch = Batch::concat(input, &plan.inputs[0].types)?;
            for window in windows {
                let added =
                    if needed[batch.columns.len()] { scope.window(window, &batch)? } else { unread(batch.height) };
                batch.columns.push(added);
            }
            Ok(pieces(batch))
        }))
    }

    fn edge<'w>(&self, window: &'w WindowCall, is_end: bool, batch: &Batch) -> Result<Edge<'w>> {
        let bound = if is_end { &window.frame.end } else { &window.frame.start };
        let limits = if let Bound::Range(pair) = bound { self.cells(pair.iter(), batch)? } else { Vec::new() };
        Ok(Edge { bound, is_end, limits, key: window.order.first() })
    }

    fn window(&self, window: &WindowCall, batch: &Batch) -> Result<Series> {
        let ascending =
            |expr: &sluice_model::Expr| SortKey { expr: expr.clone(), descending: false, nulls_first: true };
        let groups = self.sort_keys(&window.partition.iter().map(ascending).collect::<Vec<_>>(), batch)?;
        let keys = self.sort_keys(&window.order, batch)?;
        let mut sorted: Vec<_> = (0..batch.height).collect();
        sorted.sort_by(|a, b| groups.compare(*a, *b).then_with(|| keys.compare(*a, *b)));
        let (start, end) = (self.edge(window, false, batch)?, self.edge(window, true, batch)?);
        let (args, filter) = (self.cells(&window.call.args, batch)?, self.cells(&window.call.filter, batch)?);
        let mut results = vec![Value::Null; batch.height];
        for rows in sorted.chunk_by(|a, b| groups.compare(*a, *b).is_eq()) {
            let mut peers = Vec::with_capacity(rows.len());
            for equal in rows.chunk_by(|a, b| keys.compare(*a, *b).is_eq()) {
                peers.extend(std::iter::repeat_n(peers.len()..peers.len() + equal.len(), equal.len()));
            }
            let frame = |(at, peers)| {
                let first = start.position(at, rows, peers);
                first..end.position(at, rows, peers).max(first)
            };
            let frames: Vec<_> = peers.iter().enumerate().map(frame).collect();
            let args: Vec<Vec<Value>> =
                rows.iter().map(|row| args.iter().map(|cells| cells.get(*row)).collect()).collect();
            let partition = Partition { args: &args, peers: &peers, frames: &frames };
            let counts = |at: usize| filter.iter().all(|cells| cells.get(rows[at]).is_true());
            let values = function(window.call.function).over(&partition);
            for (row, value) in rows.iter().zip(values.unwrap_or_else(|| aggregated(&window.call, &partition, counts))?)
            {
                results[*row] = value;
            }
        }
        column::series(&results, &window.call.ty)
    }
}

/// A frame that only grows keeps its accumulator; any other starts again.
fn aggregated(call: &AggregateCall, partition: &Partition, counts: impl Fn(usize) -> bool) -> Result<Vec<Value>> {
    let entry = function(call.function);
    let (mut state, mut held, mut values) = (entry.start(call)?, 0..0, Vec::<Value>::new());
    for frame in partition.frames {
        if let Some(last) = values.last().filter(|_| *frame == held) {
            values.push(last.clone());
            continue;
        }
        if frame.start != held.start || frame.end < held.end {
            (state, held) = (entry.start(call)?, frame.start..frame.start);
        }
        for at in (held.end..frame.end).filter(|at| counts(*at)) {
            if !(entry.skips_nulls() && partition.args[at].iter().any(Value::is_null)) {
                state.add(&partition.args[at])?;
            }
        }
        held.end = frame.end;
        values.push(state.result(call)?);
    }
    Ok(values)
}
