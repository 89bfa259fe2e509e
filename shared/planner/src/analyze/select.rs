//! The select list, and the clauses that share its names: `HAVING`, `QUALIFY`, `DISTINCT` and `ORDER BY`.

use std::rc::Rc;

use sluice_model::{Error, Expr, ExprKind, Result, SortKey};

use super::Analyzer;
use super::aggregate::{Keys, aggregate, ungrouped};
use super::calls::{self, Generator, is_aggregate, is_window};
use super::expressions::{Context, Prefer};
use super::relation::{Relation, place};
use super::scope::Attr;
use crate::tree::{Grouping, Order, Select, UnresolvedExpr, UnresolvedKind};

/// An entry of the select list, after `*` is expanded.
pub enum Item<'a> {
    Column(Attr, Expr),
    UnresolvedExpr(&'a UnresolvedExpr),
}

impl Item<'_> {
    pub fn alias(&self) -> Option<&str> {
        match self {
            Self::UnresolvedExpr(UnresolvedExpr { kind: UnresolvedKind::Alias(_, names), .. }) => {
                names.first().map(String::as_str)
            }
            _ => None,
        }
    }
}

enum Output {
    /// The attribute gives the name and identity; its column is set last.
    Value(Attr, Expr),
    /// A generator over aggregates, which must wait for them.
    Rows(Generator),
}

/// The clauses after the select list, bound to the input's columns.
#[derive(Default)]
struct Clauses {
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
}

/// Everything that is computed after grouping, `HAVING` last.
fn late_exprs<'a>(outputs: &'a mut [Output], clauses: &'a mut Clauses) -> Vec<&'a mut Expr> {
    let listed = outputs.iter_mut().map(|output| match output {
        Output::Value(_, expr) => expr,
        Output::Rows(generator) => &mut generator.rows,
    });
    let keys = clauses.order.iter_mut().map(|key| &mut key.expr);
    listed.chain(keys).chain(&mut clauses.qualify).chain(&mut clauses.having).collect()
}

fn values(outputs: &[Output]) -> impl Iterator<Item = (&Attr, &Expr)> {
    outputs.iter().filter_map(|output| match output {
        Output::Value(attr, expr) => Some((attr, expr)),
        Output::Rows(_) => None,
    })
}

impl Analyzer<'_> {
    /// `filter` and `order` may be those of a DataFrame above the aggregation, which can use its aggregates.
    pub(super) fn select(
        &mut self,
        select: &Select,
        filter: Option<&UnresolvedExpr>,
        order: &[Order],
    ) -> Result<Relation> {
        let relation = self.query(&select.input)?;
        let mut items = Vec::new();
        for expression in &select.items {
            match self.expand(expression, &Context::of(&relation))? {
                Some(columns) => items.extend(columns.into_iter().map(|(attr, expr)| Item::Column(attr, expr))),
                None => items.push(Item::UnresolvedExpr(expression)),
            }
        }
        self.select_items(relation, &items, select, filter, order)
    }

    pub(super) fn select_items(
        &mut self,
        mut relation: Relation,
        items: &[Item],
        select: &Select,
        filter: Option<&UnresolvedExpr>,
        order: &[Order],
    ) -> Result<Relation> {
        let having = filter.or(select.having.as_ref());
        let listed = items
            .iter()
            .filter_map(|item| if let Item::UnresolvedExpr(expression) = item { Some(*expression) } else { None });
        let grouped =
            select.group.is_some() || having.is_some() || listed.chain(&select.qualify).any(calls::has_aggregate);
        let time_window = self.time_window(items, select.group.as_ref(), &mut relation)?;
        let mut context = Context { time_window, ..Context::of(&relation) };
        let mut keys = match &select.group {
            Some(group) => self.keys(group, items, &mut relation, &mut context)?,
            None => Keys::default(),
        };
        let mut outputs = self.outputs(items, grouped, &mut relation, context.clone())?;
        if let Some(Grouping::All) = select.group {
            let mut all = Vec::new();
            for (_, expr) in
                values(&outputs).filter(|(_, expr)| !expr.any(&|kind| is_aggregate(kind) || is_window(kind)))
            {
                place(&mut all, expr.clone());
            }
            keys = Keys::new(all);
        }
        let mut clauses = Clauses::default();
        if having.is_some() || select.qualify.is_some() || !order.is_empty() {
            values(&outputs).for_each(|(attr, expr)| context.add_alias(&attr.name, expr));
            let key_columns = keys.written.iter().flat_map(Expr::columns).collect();
            context.prefer = if filter.is_some() { Prefer::Alias } else { Prefer::Grouped(key_columns) };
            clauses.having = having.map(|expression| self.expression(expression, &context)).transpose()?;
            clauses.having.iter().try_for_each(calls::refuse_windows)?;
            if values(&outputs).all(|(_, expr)| keys.ungrouped(expr).is_none())
                && let Some(column) = clauses.having.as_ref().and_then(|having| keys.ungrouped(having))
            {
                return Err(ungrouped("UNRESOLVED_COLUMN", column, &relation));
            }
            context.prefer = if grouped { context.prefer } else { Prefer::Input };
            clauses.qualify =
                select.qualify.as_ref().map(|expression| self.expression(expression, &context)).transpose()?;
            context.prefer = Prefer::Alias;
            clauses.order =
                self.order(order, &values(&outputs).map(|(_, expr)| expr.clone()).collect::<Vec<_>>(), &context)?;
        }
        if grouped {
            relation = aggregate(relation, keys, &mut late_exprs(&mut outputs, &mut clauses))?;
        }
        clauses.order.iter().try_for_each(|key| calls::refuse_aggregates(&key.expr))?;
        if let Some(having) = clauses.having.take() {
            relation.keep(having)?;
        }
        relation.extract_windows(&mut late_exprs(&mut outputs, &mut clauses))?;
        finish(relation, outputs, clauses, select.distinct)
    }

    fn outputs(
        &mut self,
        items: &[Item],
        grouped: bool,
        relation: &mut Relation,
        mut context: Context,
    ) -> Result<Vec<Output>> {
        let shown = |attr: Attr| {
            let expr = attr.expr();
            Output::Value(attr, expr)
        };
        // Rows are made first, so that random values and windows are computed for each of them.
        let mut generated = Vec::new();
        for item in items {
            generated.push(match item {
                Item::UnresolvedExpr(expression) if calls::is_generator(expression) => {
                    let mut generator = self.generator(expression, &context, &[])?;
                    Some(match grouped {
                        true => vec![Output::Rows(generator)],
                        false => {
                            relation.extract_windows(&mut [&mut generator.rows])?;
                            generator.add_to(relation, false).into_iter().map(shown).collect()
                        }
                    })
                }
                _ => None,
            });
        }
        let mut outputs = Vec::new();
        for (item, generated) in items.iter().zip(generated) {
            match (item, generated) {
                (_, Some(columns)) => outputs.extend(columns),
                (Item::Column(attr, expr), None) => outputs.push(Output::Value(attr.clone(), expr.clone())),
                (Item::UnresolvedExpr(expression), None) => {
                    let mut expr = self.expression(expression, &context)?;
                    let attr = output_attr(expression, self.column_name(expression, &context), &expr, &context)?;
                    if let Some(alias) = item.alias() {
                        if !grouped && !expr.any(&is_window) && expr.as_literal().is_none() {
                            expr = relation.compute(expr);
                        }
                        context.add_alias(alias, &expr);
                    }
                    outputs.push(Output::Value(attr, expr));
                }
            }
        }
        Ok(outputs)
    }
}

/// A plain column passes its identity and qualifier on, under the spelling that the query uses.
fn output_attr(expression: &UnresolvedExpr, name: String, expr: &Expr, context: &Context) -> Result<Attr> {
    if matches!(&expression.kind, UnresolvedKind::Alias(_, names) if names.len() > 1) {
        let error = Error::new("MULTI_ALIAS_WITHOUT_GENERATOR", "only a generator takes several names");
        return Err(error.at(expression.at.as_ref()));
    }
    let source = context.scope.named(&name).into_iter().find(|attr| Some(attr.column) == expr.as_column());
    Ok(match source.filter(|_| matches!(expression.kind, UnresolvedKind::Name { .. })) {
        Some(source) => Attr {
            qualifier: source.qualifier.clone(),
            identity: Rc::clone(&source.identity),
            ..Attr::new(&name, 0, expr.ty.clone())
        },
        None => Attr::new(&name, 0, expr.ty.clone()),
    })
}

fn finish(mut relation: Relation, outputs: Vec<Output>, mut clauses: Clauses, distinct: bool) -> Result<Relation> {
    if let Some(qualify) = clauses.qualify {
        relation.keep(qualify)?;
    }
    let (mut attrs, mut computed) = (Vec::new(), Vec::new());
    for output in outputs {
        match output {
            Output::Rows(generator) => attrs.extend(generator.add_to(&mut relation, false)),
            Output::Value(attr, expr) => {
                let written = (!clauses.order.is_empty()).then(|| expr.clone());
                let placed = relation.attr(&attr.name, expr);
                computed.extend(written.map(|expr| (expr, placed.expr())));
                attrs.push(Attr { qualifier: attr.qualifier, identity: attr.identity, ..placed });
            }
        }
    }
    for key in &mut clauses.order {
        key.expr.rewrite(&mut |expr| match computed.iter().find(|(written, _)| written == expr) {
            Some(_) if expr.as_literal().is_some() => Ok(None),
            Some((_, column)) => Ok(Some(column.clone())),
            None if distinct && matches!(expr.kind, ExprKind::Column(_)) => {
                Err(Error::new("UNRESOLVED_COLUMN", "with DISTINCT, ORDER BY can use only what is selected"))
            }
            None => Ok(None),
        })?;
    }
    if distinct {
        relation.distinct(&attrs)?;
        relation.rename(attrs);
    } else {
        relation.show(attrs);
    }
    if !clauses.order.is_empty() {
        relation.sort(clauses.order);
    }
    Ok(relation)
}
