//! A hash join that holds the right side and streams the left. With no equality it tries every pair.

use std::collections::VecDeque;

use polars::prelude::PlHashMap;
use sluice_model::{Expr, ExprKind, JoinKind, Plan, Result, Value};

use crate::array::batch::BATCH_ROWS;
use crate::array::batch::deferred;
use crate::array::column::read_row;
use crate::array::{Batch, Batches};
use crate::io::skipping::{Filters, keeps_values};
use crate::query::evaluate::{Scope, require};

/// A join's condition, with the equalities between its sides taken out.
#[derive(Default)]
struct Condition {
    left: Vec<Expr>,
    /// Numbered as the right side's own columns.
    right: Vec<Expr>,
    /// For each key, whether null matches null.
    null_safe: Vec<bool>,
    rest: Vec<Expr>,
}

impl Condition {
    fn split(condition: &Expr, width: usize) -> Self {
        let mut split = Self::default();
        let only = |expr: &Expr, left: bool| {
            let columns = expr.columns();
            !columns.is_empty() && columns.iter().all(|at| (*at < width) == left)
        };
        for part in condition.conjuncts() {
            let (left, right) = match part.as_call("=").or(part.as_call("<=>")) {
                Some([a, b]) if only(a, true) && only(b, false) => (a, b),
                Some([a, b]) if only(b, true) && only(a, false) => (b, a),
                _ => {
                    split.rest.push(part.clone());
                    continue;
                }
            };
            let mut right = right.clone();
            right.renumber(&|at| at - width);
            split.left.push(left.clone());
            split.right.push(right);
            split.null_safe.push(part.as_call("<=>").is_some());
        }
        split
    }
}

/// Whether it equates a column of each side, at most widened. Any other key could raise for a row that is filtered out.
fn equates_sides(filter: &Expr, width: usize) -> bool {
    let is_left = |key: &Expr| match &key.kind {
        ExprKind::Cast(input, _) if keeps_values(&input.ty, &key.ty) => Some(input.as_column()? < width),
        _ => Some(key.as_column()? < width),
    };
    matches!(filter.as_call("="), Some([a, b]) if is_left(a).zip(is_left(b)).is_some_and(|(a, b)| a != b))
}

struct Join<'a> {
    scope: Scope<'a>,
    plan: &'a Plan,
    kind: JoinKind,
    condition: Condition,
    left: Batches<'a>,
    right: Batch,
    index: PlHashMap<Vec<Value>, Vec<usize>>,
    right_matched: Vec<bool>,
    /// Left rows that are still to be probed.
    waiting: Batch,
    ready: VecDeque<Batch>,
    finished: bool,
}

impl<'a> Scope<'a> {
    pub fn join(
        &self,
        plan: &'a Plan,
        kind: JoinKind,
        condition: &Expr,
        mut needed: Vec<bool>,
        filters: Filters,
    ) -> Result<Batches<'a>> {
        let width = plan.inputs[0].types.len();
        needed.resize(width + plan.inputs[1].types.len(), false);
        // `FROM a, b WHERE a.k = b.k` must not try every pair.
        let keys = filters.iter().filter(|filter| kind == JoinKind::Inner && equates_sides(filter, width));
        let condition = &Expr::all([condition].into_iter().chain(keys).cloned().collect());
        require(&mut needed, [condition]);
        let right = needed.split_off(width);
        let (on_left, on_right) = filters.of_sides(kind, condition, width);
        let left = self.execute_under(&plan.inputs[0], needed, on_left)?;
        let right = self.execute_under(&plan.inputs[1], right, on_right)?;
        let (scope, condition) = (self.clone(), Condition::split(condition, width));
        Ok(deferred(move || {
            let right = Batch::concat(right, &plan.inputs[1].types)?;
            let (cells, mut key) = (scope.cells(&condition.right, &right)?, Vec::new());
            let mut index: PlHashMap<_, Vec<usize>> = PlHashMap::default();
            for row in 0..right.height {
                read_row(&cells, row, &mut key);
                if key.iter().zip(&condition.null_safe).all(|(value, safe)| *safe || !value.is_null()) {
                    index.entry(key.clone()).or_default().push(row);
                }
            }
            let (right_matched, waiting, ready) = (vec![false; right.height], Batch::default(), VecDeque::new());
            let mut join = Join {
                scope,
                plan,
                kind,
                condition,
                left,
                right,
                index,
                right_matched,
                waiting,
                ready,
                finished: false,
            };
            Ok(Box::new(std::iter::from_fn(move || join.next().transpose())))
        }))
    }
}

impl Join<'_> {
    fn next(&mut self) -> Result<Option<Batch>> {
        while self.ready.is_empty() && !self.finished {
            if self.waiting.height > 0 {
                self.probe()?;
            } else if let Some(batch) = self.left.next() {
                self.waiting = batch?;
            } else {
                self.finished = true;
                if matches!(self.kind, JoinKind::Right | JoinKind::Full) {
                    let alone = self.right.take(&positions(&self.right_matched, false))?;
                    self.ready.push_back(Batch::nulls(&self.plan.inputs[0].types, alone.height).beside(alone));
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Joins as many of the waiting rows as fill a batch with pairs.
    fn probe(&mut self) -> Result<()> {
        let keeps_pairs = !matches!(self.kind, JoinKind::Semi | JoinKind::Anti);
        let most = if keeps_pairs || !self.condition.rest.is_empty() { usize::MAX } else { 1 };
        let (cells, mut key) = (self.scope.cells(&self.condition.left, &self.waiting)?, Vec::new());
        let (mut lefts, mut rights, mut probed) = (Vec::new(), Vec::new(), 0);
        while probed < self.waiting.height && lefts.len() < 4 * BATCH_ROWS {
            read_row(&cells, probed, &mut key);
            rights.extend(self.index.get(&key).into_iter().flatten().take(most));
            lefts.resize(rights.len(), probed);
            probed += 1;
        }
        let left = self.waiting.slice(0, probed);
        self.waiting = self.waiting.slice(probed, usize::MAX);
        let pairs = left.take(&lefts)?.beside(self.right.take(&rights)?);
        let mask = self.scope.mask(&Expr::all(self.condition.rest.clone()), &pairs)?;
        let mut matched = vec![false; probed];
        for ((left, right), _) in lefts.iter().zip(&rights).zip(mask.iter()).filter(|(_, kept)| *kept == Some(true)) {
            (matched[*left], self.right_matched[*right]) = (true, true);
        }
        self.ready.push_back(match keeps_pairs {
            true => pairs.filter(&mask)?,
            false => left.take(&positions(&matched, self.kind == JoinKind::Semi))?,
        });
        if matches!(self.kind, JoinKind::Left | JoinKind::Full) {
            let alone = left.take(&positions(&matched, false))?;
            let nulls = Batch::nulls(&self.plan.inputs[1].types, alone.height);
            self.ready.push_back(alone.beside(nulls));
        }
        Ok(())
    }
}

fn positions(flags: &[bool], wanted: bool) -> Vec<usize> {
    (0..flags.len()).filter(|at| flags[*at] == wanted).collect()
}
