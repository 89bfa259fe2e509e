//! The DataFrame front end: from the tracer's Spark Connect plans, which are protobuf messages in JSON, to the tree.

mod datasets;
mod expressions;
mod grouping;
mod literals;
mod message;
mod parameters;
mod relations;

use std::collections::HashMap;

use serde_json::Value as Json;
use sluice_model::{Error, Origin, Result};

pub(crate) use self::datasets::define;
use self::message::{list, malformed, origin};
use crate::tree::{MAX_QUERY_DEPTH, Query, Rel};

const DEFAULT_FORMAT: &str = "parquet";

/// A plan is a list of relations that name each other by index. The last is the result.
pub(crate) fn query(plan: &Json) -> Result<Query> {
    convert(plan, DEFAULT_FORMAT)
}

fn convert(plan: &Json, default_format: &str) -> Result<Query> {
    let relations = list(plan);
    let last = relations.len().checked_sub(1).ok_or_else(|| malformed("a relation"))?;
    Converter { relations, default_format, ..Converter::default() }.relation(last as u64)
}

#[derive(Default)]
struct Converter<'a> {
    relations: &'a [Json],
    default_format: &'a str,
    /// By plan id, each with its height.
    converted: HashMap<u64, (Query, usize)>,
    /// Where the current relation was built.
    at: Option<Origin>,
    /// The number of relations above the current one, and the height of its tallest input so far.
    above: usize,
    below: usize,
    expression_depth: usize,
}

impl<'a> Converter<'a> {
    fn input(&mut self, reference: &Json) -> Result<Query> {
        self.relation(reference["ref"].as_u64().ok_or_else(|| malformed("an input"))?)
    }

    fn relation(&mut self, id: u64) -> Result<Query> {
        let (query, height) = match self.converted.get(&id).cloned() {
            Some(found) => found,
            None => with_stack(|| self.first_visit(id))?,
        };
        self.check_depth(height)?;
        self.below = self.below.max(height);
        Ok(query)
    }

    fn first_visit(&mut self, id: u64) -> Result<(Query, usize)> {
        self.check_depth(1)?;
        let json = self.message(id)?;
        let at = origin(&json["at"]);
        let outer = (std::mem::replace(&mut self.at, at.clone()), self.above, self.below, self.expression_depth);
        (self.above, self.below, self.expression_depth) = (self.above + 1, 0, 0);
        let kind = self.relation_kind(json).map_err(|error| error.at(at.as_ref()))?;
        let found = (Query::new(Rel { kind, at, id: Some(id) }), self.below + 1);
        (self.at, self.above, self.below, self.expression_depth) = outer;
        self.converted.insert(id, found.clone());
        Ok(found)
    }

    fn check_depth(&self, height: usize) -> Result<()> {
        if self.above + height <= MAX_QUERY_DEPTH {
            return Ok(());
        }
        Err(Error::limit(format!("a DataFrame is built by a chain of more than {MAX_QUERY_DEPTH} calls"))
            .advise("Combine calls, as withColumns() does, or split the query into several datasets."))
    }

    fn message(&self, id: u64) -> Result<&'a Json> {
        usize::try_from(id).ok().and_then(|index| self.relations.get(index)).ok_or_else(|| malformed("a relation"))
    }
}

fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, work)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tree::{MAX_EXPRESSION_DEPTH, RelKind, UnresolvedKind};

    fn filtered(condition: Json) -> Result<Query> {
        let mut filter = json!({"filter": {"input": {"ref": 0}}, "at": {"file": "a.py", "line": 7}});
        filter["filter"]["condition"] = condition;
        query(&Json::Array(vec![json!({"range": {"end": "1", "step": "1"}}), filter]))
    }

    fn chain(operator: &str, length: usize) -> Json {
        let operand = json!({"literal": {"boolean": true}});
        (1..length).fold(operand.clone(), |left, _| {
            let mut call = json!({"unresolved_function": {"function_name": operator}});
            call["unresolved_function"]["arguments"] = Json::Array(vec![left, operand.clone()]);
            call
        })
    }

    #[test]
    fn a_shared_relation_is_converted_once() {
        let union = json!({"left_input": {"ref": 0}, "right_input": {"ref": 0}, "set_op_type": "SET_OP_TYPE_UNION"});
        let found = query(&json!([{"range": {"end": "1", "step": "1"}}, {"set_op": union}])).unwrap();
        assert!(matches!(&found.kind, RelKind::Set { left, right, .. } if Query::ptr_eq(left, right)));
    }

    #[test]
    fn a_chain_of_and_is_flat_and_any_other_has_a_limit() {
        let found = filtered(chain("and", MAX_EXPRESSION_DEPTH + 1)).unwrap();
        let RelKind::Filter { condition, .. } = &found.kind else { panic!("not a filter") };
        assert!(matches!(&condition.kind, UnresolvedKind::Call(call) if call.args.len() == MAX_EXPRESSION_DEPTH + 1));
        let error = filtered(chain("==", MAX_EXPRESSION_DEPTH + 1)).unwrap_err();
        assert_eq!(error.condition(), "LIMIT_EXCEEDED");
        assert!(error.to_string().contains("a.py:7"));
    }

    #[test]
    fn a_relation_that_reads_itself_meets_the_limit() {
        assert_eq!(query(&json!([{"hint": {"input": {"ref": 0}}}])).unwrap_err().condition(), "LIMIT_EXCEEDED");
    }
}
