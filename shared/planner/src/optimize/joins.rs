//! Takes a tree of inner joins apart, with the filters above it, and joins its inputs again in a better order.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluice_model::{Expr, JoinKind, Node, Plan};

use super::Optimizer;
use super::conditions::{conjuncts, filtered, implied, is_movable, is_repeatable, joined, projected, renumbered};
use super::estimate::share;

/// With fewer rows in all, no order is slow, and the rows come as the query is written.
const FEW_ROWS: f64 = 5_000.0;
/// The search takes time in the third power of the number of inputs.
const MOST_ORDERED: usize = 40;

/// The inputs of a tree of joins. Its columns are theirs in turn.
#[derive(Default)]
struct Region {
    inputs: Vec<Arc<Plan>>,
    /// For each column, the input that it is from.
    owners: Vec<usize>,
    conditions: Vec<Expr>,
}

/// Some inputs, joined.
struct Part {
    plan: Arc<Plan>,
    inputs: BTreeSet<usize>,
    /// Which of the region's columns each of its own is.
    columns: Vec<usize>,
    rows: f64,
}

/// A condition that waits for all its inputs to meet.
struct Condition {
    expr: Expr,
    inputs: BTreeSet<usize>,
    /// For an equality, the inputs of its two sides, and the most values that either has.
    key: Option<([BTreeSet<usize>; 2], f64)>,
}

impl Region {
    fn add(&mut self, plan: &Arc<Plan>) {
        let first = self.owners.len();
        match &plan.node {
            Node::Join { kind: JoinKind::Inner, condition } if is_repeatable(condition) => {
                plan.inputs.iter().for_each(|input| self.add(input));
                self.conditions.extend(conjuncts(condition).iter().map(|part| renumbered(part, |at| first + at)));
            }
            _ => {
                self.owners.extend(std::iter::repeat_n(self.inputs.len(), plan.types.len()));
                self.inputs.push(plan.clone());
            }
        }
    }

    fn inputs_of(&self, expr: &Expr) -> BTreeSet<usize> {
        expr.columns().into_iter().map(|at| self.owners[at]).collect()
    }

    fn columns_of(&self, input: usize) -> std::ops::Range<usize> {
        self.owners.partition_point(|owner| *owner < input)..self.owners.partition_point(|owner| *owner <= input)
    }

    /// The two sides of an equality between different inputs.
    fn sides<'e>(&self, condition: &'e Expr) -> Option<[(&'e Expr, BTreeSet<usize>); 2]> {
        let [left, right] = condition.as_call("=").or(condition.as_call("<=>"))? else { return None };
        let sides = [left, right].map(|side| (side, self.inputs_of(side)));
        (!sides[0].1.is_empty() && !sides[1].1.is_empty() && sides[0].1.is_disjoint(&sides[1].1)).then_some(sides)
    }
}

impl Optimizer<'_> {
    /// The rows of an inner join that meet the `filters`. Those must be repeatable, and may raise.
    pub(super) fn order_joins(&self, plan: &Arc<Plan>, filters: Vec<Expr>) -> Arc<Plan> {
        let mut region = Region::default();
        region.add(plan);
        if region.inputs.len() == 1 {
            let inputs = plan.inputs.iter().map(|input| self.push(input, Vec::new())).collect();
            return filtered(Plan::new(plan.node.clone(), inputs, plan.types.clone()), filters);
        }

        // A key or a join's condition that can raise must meet the rows that it meets in Spark, and so must any guard.
        let is_as_in_spark = !region.conditions.iter().all(is_movable)
            || filters.iter().any(|filter| !is_movable(filter) && region.sides(filter).is_some());
        let conditions = std::mem::take(&mut region.conditions).into_iter().chain(filters);
        let (early, last): (Vec<_>, Vec<_>) = conditions.partition(|it| is_as_in_spark || is_movable(it));

        let (parts, waiting) = self.filter_inputs(&region, early);
        let keeps_order = is_as_in_spark
            || parts.len() > MOST_ORDERED
            || parts.iter().map(|part| part.rows).sum::<f64>() < FEW_ROWS
            || parts.iter().filter(|part| remembers(&part.plan)).count() > 1;
        let whole = join_all(parts, waiting, keeps_order);

        let places = whole.places(region.owners.len());
        filtered(projected(whole.plan, places), last)
    }

    /// Gives each input with the conditions that are its own, and the other conditions.
    fn filter_inputs(&self, region: &Region, conditions: Vec<Expr>) -> (Vec<Part>, Vec<Condition>) {
        let mut own = vec![Vec::new(); region.inputs.len()];
        let mut shared = Vec::new();
        for expr in conditions {
            let inputs = region.inputs_of(&expr);
            match inputs.first().filter(|_| inputs.len() == 1) {
                Some(input) => own[*input].push(expr),
                None => {
                    inputs
                        .iter()
                        .for_each(|input| own[*input].extend(implied(&expr, |at| region.owners[at] == *input)));
                    shared.push(expr);
                }
            }
        }

        let part = |(input, conditions): (usize, Vec<Expr>)| {
            let columns = region.columns_of(input);
            let conditions = conditions.iter().map(|it| renumbered(it, |at| at - columns.start));
            let (movable, others) = conditions.partition(is_movable);
            let plan = filtered(self.push(&region.inputs[input], movable), others);
            Part { rows: self.rows(&plan), plan, inputs: [input].into(), columns: columns.collect() }
        };
        let values = |side: &Expr| -> f64 {
            let of_column = |at: usize| {
                let (input, own) = (&region.inputs[region.owners[at]], at - region.columns_of(region.owners[at]).start);
                self.distinct(input, &Expr::column(own, input.types[own].clone()))
            };
            side.columns().into_iter().map(of_column).product()
        };
        let condition = |expr: Expr| {
            let key = region.sides(&expr).map(|[(a, left), (b, right)]| {
                // The side with fewer values is taken for the key that the other refers to.
                ([left, right], values(a).min(values(b)))
            });
            Condition { inputs: region.inputs_of(&expr), key, expr }
        };
        (own.into_iter().enumerate().map(part).collect(), shared.into_iter().map(condition).collect())
    }
}

/// Stored state is matched to such nodes by their order.
fn remembers(plan: &Plan) -> bool {
    let mut found = false;
    plan.visit(&mut |plan| {
        found |= matches!(plan.node, Node::IncrementalAggregate { .. })
            || (plan.streaming && matches!(plan.node, Node::Distinct(..)));
    });
    found
}

/// Joins next the two parts that a key connects and that give the fewest rows. With `keeps_order`, it joins to the
/// first part the next that any condition connects to it, as Spark does.
fn join_all(mut parts: Vec<Part>, mut waiting: Vec<Condition>, keeps_order: bool) -> Part {
    while parts.len() > 1 {
        let (a, b) = if keeps_order {
            let is_connected =
                |part: &usize| waiting.iter().any(|it| !it.inputs.is_empty() && it.joins(&parts[0], &parts[*part]));
            (0, (1..parts.len()).find(is_connected).unwrap_or(1))
        } else {
            let pairs = (1..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let cost = |(a, b): &(usize, usize)| {
                let has_key = waiting.iter().any(|it| it.values_between(&parts[*a], &parts[*b]).is_some());
                (!has_key, joined_rows(&parts[*a], &parts[*b], &waiting) as u128)
            };
            pairs.min_by_key(cost).unwrap_or((0, 1))
        };

        let rows = joined_rows(&parts[a], &parts[b], &waiting);
        let own = waiting.extract_if(.., |it| it.joins(&parts[a], &parts[b])).map(|it| it.expr).collect();
        let (second, first) = (parts.remove(b), parts.remove(a));
        // The engine holds the right side, and the left keeps its order.
        let swaps = !keeps_order && !first.plan.streaming && (second.plan.streaming || second.rows > first.rows);
        parts.insert(a, if swaps { second.join(first, own, rows) } else { first.join(second, own, rows) });
    }
    parts.remove(0)
}

fn joined_rows(a: &Part, b: &Part, waiting: &[Condition]) -> f64 {
    // The columns of one key are seldom independent, so only the most telling of them counts.
    let values = waiting.iter().filter_map(|it| it.values_between(a, b)).fold(1.0, f64::max);
    let others = waiting.iter().filter(|it| it.joins(a, b) && it.values_between(a, b).is_none());
    (a.rows * b.rows / values * others.map(|it| share(&it.expr)).product::<f64>()).max(1.0)
}

impl Condition {
    fn joins(&self, a: &Part, b: &Part) -> bool {
        self.inputs.iter().all(|input| a.inputs.contains(input) || b.inputs.contains(input))
    }

    /// None unless it is a key between the two.
    fn values_between(&self, a: &Part, b: &Part) -> Option<f64> {
        let ([left, right], values) = self.key.as_ref()?;
        let lies = |a: &Part, b: &Part| left.is_subset(&a.inputs) && right.is_subset(&b.inputs);
        (lies(a, b) || lies(b, a)).then_some(*values)
    }
}

impl Part {
    /// For each of the region's columns that it has, its position here.
    fn places(&self, width: usize) -> Vec<usize> {
        let mut places = vec![0; width];
        self.columns.iter().enumerate().for_each(|(place, column)| places[*column] = place);
        places
    }

    fn join(mut self, right: Self, conditions: Vec<Expr>, rows: f64) -> Self {
        self.inputs.extend(right.inputs);
        self.columns.extend(right.columns);
        let places = self.places(self.columns.iter().max().map_or(0, |last| last + 1));
        let conditions = conditions.iter().map(|it| renumbered(it, |at| places[at])).collect();
        Self { plan: joined(self.plan, right.plan, JoinKind::Inner, conditions), rows, ..self }
    }
}
