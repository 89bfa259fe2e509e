//! What the filters above a node of a plan tell its inputs.

use sluice_model::{Expr, JoinKind};

/// Conditions on a node's columns. The node is free to leave out a row for which one is not true, or to keep it.
#[derive(Clone, Default)]
pub struct Filters(Vec<Expr>);

impl Filters {
    pub fn and<'e>(mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Self {
        self.0.extend(conditions.into_iter().flat_map(Expr::conjuncts).cloned());
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter()
    }

    /// Those whose columns all have a place in an input, numbered as they are there.
    pub fn moved(mut self, place: impl Fn(usize) -> Option<usize>) -> Self {
        self.0.retain(|condition| condition.columns().into_iter().all(|at| place(at).is_some()));
        self.0.iter_mut().for_each(|condition| condition.renumber(&|at| place(at).unwrap_or(at)));
        self
    }

    /// For the two sides of a join, of which the left has `width` columns.
    pub fn of_sides(self, kind: JoinKind, condition: &Expr, width: usize) -> (Self, Self) {
        use JoinKind::*;
        // To take a row from the other side would put nulls in its place. A row that matches nothing may still be kept.
        let side = |passes_rows_on: bool, needs_a_match: bool| {
            let above = if passes_rows_on { self.clone() } else { Self::default() };
            above.and(needs_a_match.then_some(condition))
        };
        let left = side(matches!(kind, Inner | Left | Semi | Anti), matches!(kind, Inner | Right | Semi));
        let right = side(matches!(kind, Inner | Right), matches!(kind, Inner | Left | Semi | Anti));
        (left.moved(|at| (at < width).then_some(at)), right.moved(|at| at.checked_sub(width)))
    }
}
