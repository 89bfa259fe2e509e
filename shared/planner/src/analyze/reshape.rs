//! `PIVOT` and `UNPIVOT`.

use sluice_builtins::{cast_expr, coerce, constant, to_text, unify};
use sluice_model::{CastMode, Error, Expr, ExprKind, Result, Type};

use super::Analyzer;
use super::aggregate::{Keys, aggregate};
use super::calls::is_aggregate;
use super::expressions::Context;
use super::relation::Relation;
use super::scope::Attr;
use crate::tree::{Pivot, Unpivot, UnresolvedExpr, UnresolvedKind};

fn unmentioned(relation: &Relation, used: &[&Expr]) -> Vec<(String, Expr)> {
    let columns: std::collections::HashSet<_> = used.iter().flat_map(|expr| expr.columns()).collect();
    let rest = relation.scope.shown().filter(|attr| !columns.contains(&attr.column));
    rest.map(|attr| (attr.name.to_string(), attr.expr())).collect()
}

impl Analyzer<'_> {
    fn named_values(&mut self, expressions: &[UnresolvedExpr], context: &Context) -> Result<Vec<(String, Expr)>> {
        let mut found = Vec::new();
        for expression in expressions {
            match self.expand(expression, context)? {
                Some(columns) => found.extend(columns.into_iter().map(|(attr, expr)| (attr.name.to_string(), expr))),
                None => {
                    let value = self.scalar(expression, context)?;
                    found.push((self.column_name(expression, context), value));
                }
            }
        }
        Ok(found)
    }

    pub(super) fn pivot(&mut self, pivot: &Pivot) -> Result<Relation> {
        let input = self.query(&pivot.input)?;
        let context = Context::of(&input);
        let column = self.scalar(&pivot.column, &context)?;
        let measures = pivot
            .aggregates
            .iter()
            .map(|expression| self.expression(expression, &context))
            .collect::<Result<Vec<_>>>()?;
        if !measures.iter().all(|measure| measure.any(&is_aggregate)) {
            return Err(Error::new("PIVOT_VALUE_NOT_AGGREGATE", "what a pivot computes must be an aggregate"));
        }
        let mut outputs = match &pivot.group {
            Some(expressions) => self.named_values(expressions, &context)?,
            None => unmentioned(&input, &measures.iter().chain([&column]).collect::<Vec<_>>()),
        };
        let keys = Keys::new(outputs.iter().map(|(_, key)| key.clone()).collect());
        // With these types alone Spark aggregates first and pivots after, so that a cell with no rows is null.
        let empty_is_null = measures.iter().all(|measure| measure.ty.is_numeric() || measure.ty == Type::Boolean);
        for (expression, alias) in &pivot.values {
            let value = self.scalar(expression, &context)?;
            let not_constant = || Error::new("NON_LITERAL_PIVOT_VALUES", "the values of a pivot must be constants");
            let label = to_text(&constant(&value, self.zone)?.ok_or_else(not_constant)?, &value.ty, self.zone)?;
            let own_alias =
                matches!(expression.kind, UnresolvedKind::Alias(..)).then(|| self.column_name(expression, &context));
            let label = alias.clone().or(own_alias).unwrap_or(label);
            let in_cell = self.call("<=>", [column.clone(), cast_expr(value, &column.ty, CastMode::Ansi)?])?;
            for (expression, measure) in pivot.aggregates.iter().zip(&measures) {
                let mut cell = measure.clone();
                if empty_is_null {
                    let rows = self.call("count", [Expr::literal(1, Type::Int)])?;
                    cell = self.call("when", [self.call(">", [rows, Expr::literal(0, Type::Long)])?, cell])?;
                }
                restrict(&mut cell, &in_cell);
                outputs.push((
                    if measures.len() == 1 {
                        label.clone()
                    } else {
                        format!("{label}_{}", self.column_name(expression, &context))
                    },
                    cell,
                ));
            }
        }
        let mut relation = aggregate(input, keys, &mut outputs.iter_mut().map(|(_, expr)| expr).collect::<Vec<_>>())?;
        let attrs = outputs.into_iter().map(|(name, expr)| relation.attr(&name, expr)).collect();
        relation.rename(attrs);
        Ok(relation)
    }

    pub(super) fn unpivot(&mut self, unpivot: &Unpivot) -> Result<Relation> {
        let mut relation = self.query(&unpivot.input)?;
        let context = Context::of(&relation);
        let ids = unpivot.ids.as_ref().map(|expressions| self.named_values(expressions, &context)).transpose()?;
        let mut groups: Vec<(String, Vec<Expr>)> = Vec::new();
        for (expressions, alias) in unpivot.groups.iter().flatten() {
            let (names, values): (Vec<_>, _) = self.named_values(expressions, &context)?.into_iter().unzip();
            groups.push((alias.clone().unwrap_or_else(|| names.join("_")), values));
        }
        if unpivot.groups.is_none() {
            let used: Vec<_> = ids.iter().flatten().map(|(_, expr)| expr).collect();
            groups = unmentioned(&relation, &used).into_iter().map(|(name, expr)| (name, vec![expr])).collect();
        }
        let width = unpivot.value_names.len();
        if groups.is_empty() || groups.iter().any(|(_, values)| values.len() != width) {
            return Err(Error::new(
                "UNPIVOT_VALUE_SIZE_MISMATCH",
                format!("each entry of the unpivot needs {width} columns"),
            ));
        }
        let ids = ids.unwrap_or_else(|| {
            unmentioned(&relation, &groups.iter().flat_map(|(_, values)| values).collect::<Vec<_>>())
        });
        let mut types = Vec::new();
        for at in 0..width {
            let own = || groups.iter().map(|(_, values)| &values[at].ty);
            let mixes_text =
                own().any(|ty| *ty == Type::String) && own().any(|ty| !matches!(ty, Type::String | Type::Null));
            let mismatch =
                || Error::new("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", "the unpivoted columns have no common type");
            types.push(unify(own()).filter(|_| !mixes_text).ok_or_else(mismatch)?);
        }
        let mut rows = Vec::new();
        for (label, values) in groups {
            let values = values.into_iter().zip(&types).map(|(value, ty)| coerce(value, ty));
            rows.push(
                self.call(
                    "struct",
                    [Expr::literal(label, Type::String)].into_iter().chain(values).collect::<Vec<_>>(),
                )?,
            );
        }
        let made = relation.generate(self.call("array", rows)?, false);
        if !unpivot.keep_nulls {
            let present = made[1..].iter().map(|value| self.call("isnotnull", [value.clone()]));
            relation.keep(self.call("or", present.collect::<Result<Vec<_>>>()?)?)?;
        }
        let names = [&unpivot.label_name].into_iter().chain(&unpivot.value_names).cloned();
        let attrs: Vec<Attr> =
            ids.into_iter().chain(names.zip(made)).map(|(name, expr)| relation.attr(&name, expr)).collect();
        relation.rename(attrs);
        Ok(relation)
    }
}

/// Makes every aggregate in `expr` count only the rows that meet `condition`.
fn restrict(expr: &mut Expr, condition: &Expr) {
    match &mut expr.kind {
        ExprKind::Aggregate(call) => {
            call.filter = Some(Expr::all([condition.clone()].into_iter().chain(call.filter.take()).collect()));
        }
        _ => expr.children_mut().into_iter().for_each(|child| restrict(child, condition)),
    }
}
