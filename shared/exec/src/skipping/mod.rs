//! Tells from a file's statistics that none of its rows can pass a filter, so that it need not be read.

#[cfg(test)]
mod tests;

use sluice_model::{ColumnStats, DataFile, Expr, ExprKind, Field, Layout, Type, Value, find_field};

/// Whether the file may hold a row which meets all the conditions. Those refer to `columns` by position.
pub fn worth_reading(file: &DataFile, layout: &Layout, columns: &[Field], conditions: &[&Expr]) -> bool {
    conditions.iter().all(|condition| Candidate { file, layout, columns }.may_pass(condition))
}

struct Candidate<'a> {
    file: &'a DataFile,
    layout: &'a Layout,
    columns: &'a [Field],
}

impl Candidate<'_> {
    /// False only if the condition is false or null for every row.
    fn may_pass(&self, condition: &Expr) -> bool {
        match &condition.kind {
            ExprKind::And(parts) => parts.iter().all(|part| self.may_pass(part)),
            ExprKind::Or(parts) => parts.iter().any(|part| self.may_pass(part)),
            ExprKind::Call(function, args) => self.call(function.name, args).unwrap_or(true),
            _ => true,
        }
    }

    fn call(&self, name: &str, args: &[Expr]) -> Option<bool> {
        match (name, args) {
            ("isnull", [column]) => Some(self.stats(column)?.nulls > 0),
            ("isnotnull", [column]) => Some(self.stats(column)?.nulls < self.file.rows),
            ("in", [column, values @ ..]) => {
                let stats = self.stats(column)?;
                Some(values.iter().any(|value| value.as_literal().is_none_or(|value| self.meets(&stats, "=", value))))
            }
            ("=" | "<" | "<=" | ">" | ">=", [left, right]) => Some(match right.as_literal() {
                Some(value) => self.meets(&self.stats(left)?, name, value),
                None => self.meets(&self.stats(right)?, mirrored(name), left.as_literal()?),
            }),
            _ => None,
        }
    }

    /// Whether `column COMPARISON value` can be true.
    fn meets(&self, stats: &ColumnStats, comparison: &str, value: &Value) -> bool {
        let below = |equal: bool| stats.lower.is_null() || stats.lower < *value || (equal && stats.lower == *value);
        // NaN lies above every number, and outside the bounds.
        let open = stats.upper.is_null() || stats.nans > 0;
        let above = |equal: bool| open || stats.upper > *value || (equal && stats.upper == *value);
        let within = match comparison {
            "<" | "<=" => below(comparison == "<="),
            ">" | ">=" => above(comparison == ">="),
            _ => below(true) && above(true),
        };
        within && !value.is_null() && stats.nulls < self.file.rows
    }

    /// Those of a column, also under a cast that changes no value.
    fn stats(&self, expr: &Expr) -> Option<ColumnStats> {
        if let ExprKind::Cast(input, _) = &expr.kind {
            return self.stats(input).filter(|_| keeps_values(&input.ty, &expr.ty));
        }
        let column = self.columns.get(expr.as_column()?)?;
        let at = find_field(&self.layout.columns, &column.name)
            .filter(|at| self.layout.columns[*at].ty.keeps_id_as(&column.ty.stored()))?;
        let id = self.layout.ids[at].id;
        let of_partition = |value: &Value| {
            let nulls = if value.is_null() { self.file.rows } else { 0 };
            ColumnStats { nulls, nans: 0, lower: value.clone(), upper: value.clone() }
        };
        self.file.partition.get(&id).map(of_partition).or_else(|| self.file.stats.get(&id).cloned())
    }
}

fn keeps_values(from: &Type, to: &Type) -> bool {
    !from.is_nested() && (from.keeps_id_as(to) || (from.is_integral() && matches!(to, Type::Long)))
}

/// The comparison with its sides swapped.
fn mirrored(comparison: &str) -> &str {
    match comparison {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        same => same,
    }
}
