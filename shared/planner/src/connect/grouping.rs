//! `groupBy`, `rollup`, `cube`, `groupingSets`, `pivot` and `unpivot`.

use serde_json::Value as Json;
use sluice_model::{Error, Result};

use super::Converter;
use super::expressions::unaliased;
use super::literals::literal;
use super::message::{list, malformed, text};
use crate::tree::{Grouping, Pivot, RelKind, Select, Unpivot, UnresolvedExpr, UnresolvedKind};

/// What `grouping_id` can tell apart.
const MAX_ROLLUP_KEYS: usize = 64;
const MAX_CUBE_KEYS: usize = 12;

impl Converter<'_> {
    pub(super) fn aggregate(&mut self, body: &Json) -> Result<RelKind> {
        let input = self.input(&body["input"])?;
        let mut items = self.expressions(&body["grouping_expressions"])?;
        let aggregates = self.expressions(&body["aggregate_expressions"])?;
        let keys: Vec<_> = items.iter().cloned().map(unaliased).collect();
        let group = match text(&body["group_type"]) {
            "GROUP_TYPE_GROUPBY" => Grouping::Keys(keys),
            "GROUP_TYPE_ROLLUP" => rollup(keys)?,
            "GROUP_TYPE_CUBE" => cube(keys)?,
            "GROUP_TYPE_GROUPING_SETS" => self.grouping_sets(keys, &body["grouping_sets"])?,
            "GROUP_TYPE_PIVOT" => {
                let (column, values) = (unaliased(self.expression(&body["pivot"]["col"])?), self.pivot_values(body)?);
                return Ok(RelKind::Pivot(Box::new(Pivot { input, group: Some(items), column, values, aggregates })));
            }
            _ => return Err(malformed("a kind of grouping")),
        };
        items.extend(aggregates);
        Ok(RelKind::Select(Box::new(Select { group: Some(group), ..Select::new(input, items) })))
    }

    fn grouping_sets(&mut self, keys: Vec<UnresolvedExpr>, json: &Json) -> Result<Grouping> {
        let mut sets: Vec<Vec<UnresolvedExpr>> = Vec::new();
        for set in list(json) {
            sets.push(self.expressions(&set["grouping_set"])?.into_iter().map(unaliased).collect());
        }
        Ok(Grouping::Sets { keys: if keys.is_empty() { sets.concat() } else { keys }, sets })
    }

    fn pivot_values(&self, body: &Json) -> Result<Vec<(UnresolvedExpr, Option<String>)>> {
        let values = list(&body["pivot"]["values"]);
        if values.is_empty() {
            return Err(Error::unsupported("pivot() with no list of values, whose columns would depend on the data")
                .advise("List the values, as in pivot(\"status\", [\"OPEN\", \"CLOSED\"])."));
        }
        values.iter().map(|value| literal(value).map(|value| (self.constant(value), None))).collect()
    }

    pub(super) fn unpivot(&mut self, body: &Json) -> Result<RelKind> {
        let labelled = |expression: UnresolvedExpr| {
            let label =
                if let UnresolvedKind::Alias(_, names) = &expression.kind { names.first().cloned() } else { None };
            (vec![unaliased(expression)], label)
        };
        let groups: Option<Vec<_>> = match body.get("values") {
            Some(values) => Some(self.expressions(&values["values"])?.into_iter().map(labelled).collect()),
            None => None,
        };
        if groups.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::new("UNPIVOT_REQUIRES_VALUE_COLUMNS", "unpivot() has no value columns")
                .advise("Name at least one, or pass None for all the columns that are not ids."));
        }
        Ok(RelKind::Unpivot(Box::new(Unpivot {
            input: self.input(&body["input"])?,
            ids: Some(self.expressions(&body["ids"])?),
            groups,
            label_name: text(&body["variable_column_name"]).to_owned(),
            value_names: vec![text(&body["value_column_name"]).to_owned()],
            keep_nulls: true,
        })))
    }
}

fn rollup(keys: Vec<UnresolvedExpr>) -> Result<Grouping> {
    check_count("rollup", &keys, MAX_ROLLUP_KEYS)?;
    let sets = (0..=keys.len()).rev().map(|count| keys[..count].to_vec()).collect();
    Ok(Grouping::Sets { keys, sets })
}

fn cube(keys: Vec<UnresolvedExpr>) -> Result<Grouping> {
    check_count("cube", &keys, MAX_CUBE_KEYS)?;
    let set = |absent: usize| -> Vec<UnresolvedExpr> {
        let present = |index: &usize| (absent >> (keys.len() - 1 - index)) & 1 == 0;
        (0..keys.len()).filter(present).map(|index| keys[index].clone()).collect()
    };
    let sets = (0..1usize << keys.len()).map(set).collect();
    Ok(Grouping::Sets { keys, sets })
}

fn check_count(method: &str, keys: &[UnresolvedExpr], most: usize) -> Result<()> {
    match keys.len() <= most {
        true => Ok(()),
        false => Err(Error::limit(format!("{method}() takes at most {most} columns"))
            .advise("List the combinations that you need with groupingSets().")),
    }
}
