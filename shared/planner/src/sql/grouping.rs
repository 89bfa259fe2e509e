//! `GROUP BY`, with rollups and cubes written out as sets.

use std::ops::Range;

use sluice_model::{Error, Result, Type};

use super::parser::{Nesting, Parser};
use crate::tree::{Grouping, UnresolvedExpr, UnresolvedKind};

const MAX_SETS: usize = 4096;
/// The bits of `grouping_id`.
const MAX_ROLLUP: usize = 64;

/// A grouping set, as runs of the clause's keys.
type Set = Vec<Range<usize>>;

impl Parser<'_> {
    /// What follows `GROUP BY`.
    pub(super) fn grouping(&mut self) -> Result<Grouping> {
        if (self.peek(1).is_any(") ; |>") || self.peek(1).is_name() || self.peek(1).text.is_empty()) && self.take("ALL")
        {
            return Ok(Grouping::All);
        }
        let (start, mut keys, mut plain) = (self.weight(), Vec::new(), true);
        let mut count = 1;
        let mut factors = self.list(|p| {
            let sets = p.sets(&mut keys)?;
            plain &= sets.is_none();
            let sets = match sets {
                Some(sets) => sets,
                None => vec![vec![p.key(&mut keys)?]],
            };
            count *= sets.len();
            check_count(count).map(|()| sets)
        })?;
        if plain {
            let runs: Set = factors.iter().flatten().flatten().cloned().collect();
            let sets = if self.take("WITH ROLLUP") {
                Some(rollup(&runs)?)
            } else if self.take("WITH CUBE") {
                Some(cube(&runs)?)
            } else if self.sees("GROUPING SETS") {
                self.sets(&mut keys)?
            } else {
                None
            };
            let Some(sets) = sets else { return Ok(Grouping::Keys(keys)) };
            (count, factors) = (sets.len(), vec![sets]);
        }
        self.copy(self.weight() - start, count)?;
        let combination = |mut number: usize| {
            let mut set = Vec::new();
            for factor in &factors {
                factor[number % factor.len()].iter().for_each(|run| set.extend_from_slice(&keys[run.clone()]));
                number /= factor.len();
            }
            set
        };
        let sets = (0..count).map(combination).collect();
        Ok(Grouping::Sets { keys, sets })
    }

    /// A `ROLLUP`, `CUBE` or `GROUPING SETS`, if one comes next.
    fn sets(&mut self, keys: &mut Vec<UnresolvedExpr>) -> Result<Option<Vec<Set>>> {
        if self.sees("ROLLUP (") || self.sees("CUBE (") {
            let expand = if self.advance().is("CUBE") { cube } else { rollup };
            return expand(&self.bracketed_list(|p| p.run(keys))?).map(Some);
        }
        if !self.take("GROUPING SETS") {
            return Ok(None);
        }
        let mut sets = Vec::new();
        self.bracketed_list(|p| {
            match p.nested(Nesting::UnresolvedExpr, |p| p.sets(keys))? {
                Some(inner) => sets.extend(inner),
                None => sets.push(vec![p.run(keys)?]),
            }
            check_count(sets.len())
        })?;
        Ok(Some(sets))
    }

    /// One key, or any number in brackets.
    fn run(&mut self, keys: &mut Vec<UnresolvedExpr>) -> Result<Range<usize>> {
        if !self.sees("(") || !self.peek(self.after(0)).is_any(", )") || self.is_query(1) {
            return self.key(keys);
        }
        let start = keys.len();
        if !self.take("( )") {
            self.bracketed_list(|p| p.key(keys))?;
        }
        Ok(start..keys.len())
    }

    fn key(&mut self, keys: &mut Vec<UnresolvedExpr>) -> Result<Range<usize>> {
        keys.push(as_ordinal(self.expression()?));
        Ok(keys.len() - 1..keys.len())
    }
}

/// A bare `INT` among the keys of a grouping or a sort is a place in the select list.
pub(super) fn as_ordinal(expression: UnresolvedExpr) -> UnresolvedExpr {
    match &expression.kind {
        UnresolvedKind::Literal(expr) if expr.ty == Type::Int => UnresolvedExpr::new(
            UnresolvedKind::Ordinal(expr.as_literal().map_or(0, |value| value.int())),
            expression.at.clone(),
        ),
        _ => expression,
    }
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS { Err(Error::limit(format!("GROUP BY has more than {MAX_SETS} grouping sets"))) } else { Ok(()) }
}

fn rollup(runs: &[Range<usize>]) -> Result<Vec<Set>> {
    if runs.len() > MAX_ROLLUP {
        return Err(Error::new("GROUPING_SIZE_LIMIT_EXCEEDED", format!("a ROLLUP has more than {MAX_ROLLUP} keys")));
    }
    Ok((0..=runs.len()).rev().map(|length| runs[..length].to_vec()).collect())
}

fn cube(runs: &[Range<usize>]) -> Result<Vec<Set>> {
    let count: usize = 1 << runs.len().min(30);
    check_count(count)?;
    let subset = |absent: usize| -> Set {
        (0..runs.len()).filter(|i| (absent >> i) & 1 == 0).map(|i| runs[i].clone()).collect()
    };
    Ok((0..count).map(subset).collect())
}
