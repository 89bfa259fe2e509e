//! What the rewrites need to know of an expression, and the small plans that they build.

use std::sync::Arc;

use sluice_builtins::{can_raise, function};
use sluice_model::{Expr, ExprKind, JoinKind, Node, Plan, Step, Type};

/// Whether it may be evaluated for other rows, or more than once, with no effect but on the time.
pub fn is_movable(expr: &Expr) -> bool {
    is_repeatable(expr) && !can_raise(expr)
}

/// A condition with a parameter stays where the engine looks for it.
pub fn is_repeatable(expr: &Expr) -> bool {
    !expr.any(&|kind| match kind {
        ExprKind::Call(called, _) => function(*called).is_random(),
        _ => matches!(kind, ExprKind::Subquery(_) | ExprKind::Parameter(_)),
    })
}

pub fn has_parameter(expr: &Expr) -> bool {
    expr.any(&|kind| matches!(kind, ExprKind::Parameter(_)))
}

/// The parts of a conjunction, with what all the branches of an `OR` have in common taken out of it.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    let mut parts = Vec::new();
    for part in condition.conjuncts().into_iter().filter(|part| !part.as_literal().is_some_and(|it| it.is_true())) {
        if let ExprKind::Or(branches) = &part.kind
            && let Some((first, others)) = branches.split_first()
        {
            let is_common = |one: &&Expr| is_movable(one) && others.iter().all(|other| other.conjuncts().contains(one));
            parts.extend(first.conjuncts().into_iter().filter(is_common).cloned());
        }
        parts.push(part.clone());
    }
    parts
}

/// What an `OR` demands of the columns that `is_own` accepts, if each of its branches demands something.
pub fn implied(condition: &Expr, is_own: impl Fn(usize) -> bool) -> Option<Expr> {
    let ExprKind::Or(branches) = &condition.kind else { return None };
    let of_branch = |branch: &Expr| {
        let own = branch.conjuncts().into_iter().filter(|part| is_movable(part) && reads_only(part, &is_own));
        Some(own.cloned().collect::<Vec<_>>()).filter(|own| !own.is_empty()).map(Expr::all)
    };
    Some(Expr::new(ExprKind::Or(branches.iter().map(of_branch).collect::<Option<_>>()?), Type::Boolean))
}

/// False of a constant.
pub fn reads_only(expr: &Expr, is_own: impl Fn(usize) -> bool) -> bool {
    let columns = expr.columns();
    !columns.is_empty() && columns.into_iter().all(is_own)
}

pub fn renumbered(expr: &Expr, to: impl Fn(usize) -> usize) -> Expr {
    let mut expr = expr.clone();
    expr.renumber(&to);
    expr
}

/// Replaces, from the top down, each part for which `rule` has a replacement.
pub fn replaced(expr: &Expr, rule: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
    rule(expr).unwrap_or_else(|| {
        let mut expr = expr.clone();
        expr.children_mut().into_iter().for_each(|child| *child = replaced(child, rule));
        expr
    })
}

/// The expression over the first `width` columns alone, given those that are `computed` after them. None if it would
/// grow large.
pub fn inlined(expr: &Expr, width: usize, computed: &[Option<Expr>]) -> Option<Expr> {
    const MOST_PARTS: usize = 200;
    let definition = |at: usize| computed.get(at - width)?.as_ref();
    if expr.columns().into_iter().any(|at| at >= width && definition(at).is_none()) {
        return None;
    }
    let inlined = replaced(expr, &|part| definition(part.as_column().filter(|at| *at >= width)?).cloned());
    let mut parts = 0;
    inlined.visit(&mut |_| parts += 1);
    (parts <= MOST_PARTS || inlined == *expr).then_some(inlined)
}

pub fn with_steps(input: Arc<Plan>, steps: Vec<Step>) -> Arc<Plan> {
    if steps.is_empty() {
        return input;
    }
    let computed = steps.iter().filter(|step| matches!(step, Step::Project(_))).map(|step| step.expr().ty.clone());
    let types = input.types.iter().cloned().chain(computed).collect();
    Plan::new(Node::Steps(steps), vec![input], types)
}

pub fn filtered(input: Arc<Plan>, conditions: Vec<Expr>) -> Arc<Plan> {
    with_steps(input, conditions.into_iter().map(Step::Filter).collect())
}

pub fn projected(input: Arc<Plan>, columns: Vec<usize>) -> Arc<Plan> {
    if columns.iter().copied().eq(0..input.types.len()) {
        return input;
    }
    let types = columns.iter().map(|at| input.types[*at].clone()).collect();
    Plan::new(Node::Project(columns), vec![input], types)
}

pub fn joined(left: Arc<Plan>, right: Arc<Plan>, kind: JoinKind, conditions: Vec<Expr>) -> Arc<Plan> {
    let keeps_right = !matches!(kind, JoinKind::Semi | JoinKind::Anti);
    let types = left.types.iter().chain(right.types.iter().filter(|_| keeps_right)).cloned().collect();
    Plan::new(Node::Join { kind, condition: Expr::all(conditions) }, vec![left, right], types)
}
