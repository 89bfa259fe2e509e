//! The operators of pipe syntax: `FROM t |> WHERE a > 1 |> SELECT b`.

use sluice_model::{Error, Result};

use super::expressions::without_alias;
use super::parser::{Parser, SET_OPERATORS};
use crate::tree::{Grouping, Query, RelKind, Select, UnresolvedExpr, UnresolvedKind};

impl Parser<'_> {
    /// What follows `|>`.
    pub(super) fn pipe(&mut self, input: Query) -> Result<Query> {
        let (at, token) = (self.at(), self.peek(0));
        let select = if token.is("SELECT") {
            let select = Select { input, ..self.select_list()? };
            self.window_clause()?;
            select
        } else if self.take("EXTEND") {
            Select::new(input, std::iter::once(UnresolvedExpr::star()).chain(self.list(Self::item)?).collect())
        } else if self.take("DROP") {
            let star = UnresolvedKind::Star { qualifier: Vec::new(), except: self.list(Self::qualified)?, frame: None };
            Select::new(input, vec![UnresolvedExpr::new(star, at.clone())])
        } else if self.take("AGGREGATE") {
            self.aggregate(input)?
        } else if token.is("WHERE") {
            return self.filtered(input);
        } else if token.is("AS") {
            return self.aliased(input, None);
        } else if token.is_any(SET_OPERATORS) {
            return self.set_operation(input, Self::simple_query);
        } else if token.is_any("ORDER SORT CLUSTER DISTRIBUTE LIMIT OFFSET") {
            return self.organized(input, false);
        } else if token.is_any("SET TABLESAMPLE") {
            return Err(Error::unsupported(format!("the pipe operator {}", token.text)));
        } else {
            return self.extension(&input)?.ok_or_else(|| self.expected("a pipe operator"));
        };
        self.rel(RelKind::Select(Box::new(select)), at)
    }

    /// Gives the keys, then the aggregates.
    fn aggregate(&mut self, input: Query) -> Result<Select> {
        let aggregates = if self.sees("GROUP BY") { Vec::new() } else { self.list(Self::item)? };
        let start = self.weight();
        let mut items = self.clause("GROUP BY", |p| p.list(Self::item))?.unwrap_or_default();
        self.copy(self.weight() - start, 1)?;
        let keys: Vec<_> = items.iter().cloned().map(without_alias).collect();
        if keys.iter().any(|key| matches!(key.kind, UnresolvedKind::Literal(_))) {
            return Err(Error::unsupported("a position or constant as a key of AGGREGATE").advise("Name the column."));
        }
        items.extend(aggregates);
        Ok(Select { group: Some(Grouping::Keys(keys)), ..Select::new(input, items) })
    }
}
