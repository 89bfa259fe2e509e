//! `GROUP BY`, with ordinals, aliases and grouping sets.

use std::rc::Rc;

use sluice_model::{AggregateCall, Error, Expr, ExprKind, Node, Plan, Result, Type, Value, same_name};

use super::calls::{is_aggregate, refuse_windows};
use super::expressions::{Context, by_ordinal};
use super::relation::{Relation, place};
use super::{Analyzer, select::Item};
use crate::tree::{Call, Grouping, UnresolvedExpr, UnresolvedKind};

/// The columns that say which grouping set a row is counted in.
pub struct Sets {
    keys: Vec<Expr>,
    /// For each key, 1 where the set leaves it out.
    absent: Vec<Expr>,
    id: Expr,
}

/// What a query groups by.
#[derive(Default)]
pub struct Keys {
    /// As the select list writes them.
    pub written: Vec<Expr>,
    /// As they are grouped on: null where a grouping set leaves one out.
    grouped: Vec<Expr>,
}

impl Keys {
    pub fn new(keys: Vec<Expr>) -> Self {
        Self { written: keys.clone(), grouped: keys }
    }

    /// A column that `expr` reads outside the keys and the aggregates.
    pub fn ungrouped(&self, expr: &Expr) -> Option<usize> {
        match self.written.contains(expr) || is_aggregate(&expr.kind) {
            true => None,
            false => expr.as_column().or_else(|| expr.children().into_iter().find_map(|child| self.ungrouped(child))),
        }
    }
}

pub fn ungrouped(condition: &'static str, column: usize, input: &Relation) -> Error {
    let name = input.scope.attrs().find(|attr| attr.column == column).map_or("", |attr| &attr.name);
    Error::new(condition, format!("`{name}` is neither grouped by nor aggregated"))
        .advise("Add it to GROUP BY, or put it in an aggregate such as max or any_value.")
}

impl Analyzer<'_> {
    /// The keys of anything but `GROUP BY ALL`. Grouping sets repeat each row of `relation` once for each set.
    pub(super) fn keys(
        &mut self,
        group: &Grouping,
        items: &[Item],
        relation: &mut Relation,
        context: &mut Context,
    ) -> Result<Keys> {
        let mut bind = |expressions: &[UnresolvedExpr]| -> Result<Vec<Expr>> {
            let mut keys = Vec::new();
            for expression in expressions {
                for key in self.key(expression, items, context).map_err(|error| error.at(expression.at.as_ref()))? {
                    place(&mut keys, key);
                }
            }
            Ok(keys)
        };
        let (keys, sets) = match group {
            Grouping::All => return Ok(Keys::default()),
            Grouping::Keys(expressions) => return bind(expressions).map(Keys::new),
            Grouping::Sets { keys, sets } => {
                (bind(keys)?, sets.iter().map(|set| bind(set)).collect::<Result<Vec<_>>>()?)
            }
        };
        if keys.len() > 64 {
            return Err(Error::new("GROUPING_SIZE_LIMIT_EXCEEDED", "grouping sets may use up to 64 keys"));
        }
        let rows = sets.iter().enumerate().map(|(number, set)| {
            let absent: Vec<_> = keys.iter().map(|key| i64::from(!set.contains(key))).collect();
            let id = absent.iter().fold(0, |id, bit| id << 1 | bit);
            absent.into_iter().chain([id, number as i64]).collect::<Value>()
        });
        let fields = keys.iter().map(|_| Type::Byte).chain([Type::Long, Type::Long]).map(|ty| ("", ty));
        let marks = relation.generate(Expr::literal(rows.collect::<Value>(), Type::array(Type::record(fields))), false);
        let mut grouped = Vec::new();
        for (key, absent) in keys.iter().zip(&marks) {
            let present = self.call("=", [absent.clone(), Expr::literal(0, Type::Byte)])?;
            grouped.push(self.call("when", [present, key.clone()])?);
        }
        let (absent, id) = (marks[..keys.len()].to_vec(), marks[keys.len()].clone());
        context.sets = Some(Rc::new(Sets { keys: keys.clone(), absent, id }));
        Ok(Keys { written: [keys, marks.clone()].concat(), grouped: [grouped, marks].concat() })
    }

    pub(super) fn key(&mut self, expression: &UnresolvedExpr, items: &[Item], context: &Context) -> Result<Vec<Expr>> {
        if let Some(columns) = self.expand(expression, context)? {
            return Ok(columns.into_iter().map(|(_, expr)| expr).collect());
        }
        let (key, condition) = match &expression.kind {
            UnresolvedKind::Ordinal(number) => {
                let item = by_ordinal(items, *number, "GROUP_BY_POS_OUT_OF_RANGE")?;
                (self.listed(item, items, context)?, "GROUP_BY_POS_AGGREGATE")
            }
            _ => (self.with_aliases(expression, items, context)?, "GROUP_BY_AGGREGATE"),
        };
        if key.any(&is_aggregate) {
            return Err(Error::new(condition, "a query cannot be grouped by an aggregate"));
        }
        refuse_windows(&key).map(|()| vec![key])
    }

    /// An item of the select list, which may use the aliases before it.
    fn listed(&mut self, item: &Item, items: &[Item], context: &Context) -> Result<Expr> {
        let before = items.iter().position(|other| std::ptr::eq(other, item)).unwrap_or_default();
        match item {
            Item::Column(_, expr) => Ok(expr.clone()),
            Item::UnresolvedExpr(expression) => self.with_aliases(expression, &items[..before], context),
        }
    }

    fn with_aliases(&mut self, expression: &UnresolvedExpr, items: &[Item], context: &Context) -> Result<Expr> {
        let mut context = context.clone();
        for name in
            mentioned(expression).into_iter().filter(|name| context.scope.named(name).is_empty()).collect::<Vec<_>>()
        {
            if let Some(item) = items.iter().find(|item| item.alias().is_some_and(|alias| same_name(alias, name))) {
                let expr = self.listed(item, items, &context)?;
                context.add_alias(name, &expr);
            }
        }
        self.expression(expression, &context)
    }

    pub(super) fn grouping(&mut self, call: &Call, context: &Context) -> Result<Expr> {
        let sets = context.sets.clone().ok_or_else(|| {
            Error::new(
                "UNSUPPORTED_GROUPING_EXPRESSION",
                format!("`{}` needs ROLLUP, CUBE or GROUPING SETS", call.name),
            )
        })?;
        let inside = Context { prefer: Default::default(), ..context.clone() };
        let args = self.scalars(&call.args, &inside)?;
        if call.name == "grouping_id" {
            let mismatch =
                || Error::new("GROUPING_ID_COLUMN_MISMATCH", "grouping_id takes all the keys, in order, or none");
            return (args.is_empty() || args == sets.keys).then(|| sets.id.clone()).ok_or_else(mismatch);
        }
        let at = sets.keys.iter().position(|key| args == std::slice::from_ref(key));
        at.map(|at| sets.absent[at].clone())
            .ok_or_else(|| Error::new("GROUPING_COLUMN_MISMATCH", "grouping takes one of the keys"))
    }
}

/// The first part of each name in an expression.
fn mentioned(expression: &UnresolvedExpr) -> Vec<&str> {
    match &expression.kind {
        UnresolvedKind::Name { parts, .. } => parts.iter().take(1).map(String::as_str).collect(),
        UnresolvedKind::Call(call) => call.args.iter().flat_map(mentioned).collect(),
        UnresolvedKind::Cast(input, ..) | UnresolvedKind::Alias(input, _) => mentioned(input),
        _ => Vec::new(),
    }
}

/// Groups `input`, and makes `exprs` read the result.
pub fn aggregate(mut input: Relation, keys: Keys, exprs: &mut [&mut Expr]) -> Result<Relation> {
    if keys.written.iter().any(|key| super::relation::has_map(&key.ty)) {
        return Err(Error::unsupported("grouping by a map").advise("Group by array_sort(map_entries(the map))."));
    }
    let mut calls: Vec<AggregateCall> = Vec::new();
    for expr in exprs {
        expr.rewrite(&mut |expr| {
            let key = keys.written.iter().position(|key| key == expr);
            let at = match (key, &expr.kind) {
                // A constant is a key only where a grouping set may make it null, so that it stays constant elsewhere.
                (Some(at), ExprKind::Literal(_)) if keys.grouped[at] == *expr => return Ok(None),
                (Some(at), _) => at,
                (None, ExprKind::Aggregate(_)) => match input.folded(expr.clone()).kind {
                    ExprKind::Aggregate(call) => keys.written.len() + place(&mut calls, *call),
                    _ => return Ok(None),
                },
                (None, ExprKind::Column(column)) => {
                    let condition = if keys.written.is_empty() { "MISSING_GROUP_BY" } else { "MISSING_AGGREGATION" };
                    return Err(ungrouped(condition, *column, &input));
                }
                (None, _) => return Ok(None),
            };
            Ok(Some(Expr::column(at, expr.ty.clone())))
        })?;
    }
    let keys: Vec<_> = keys.grouped.into_iter().map(|key| input.folded(key)).collect();
    let types = keys.iter().map(|key| key.ty.clone()).chain(calls.iter().map(|call| call.ty.clone())).collect();
    Ok(Relation::new(Plan::new(Node::Aggregate { keys, calls }, vec![input.plan()], types), input.zone))
}
