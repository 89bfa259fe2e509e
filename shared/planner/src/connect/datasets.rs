//! The datasets and flows that Python files declare.

use serde_json::Value as Json;
use sluice_builtins::parse_schema;
use sluice_model::{Error, Field, OnViolation, Origin, Result, Settings, Type};

use super::literals::fields;
use super::message::{flag, list, malformed, origin, pairs, text, texts};
use super::{DEFAULT_FORMAT, convert};
use crate::definitions::{
    Changes, ColumnDeclaration, Declaration, Declared, Definitions, FlowDefinition, Rule, Selection,
};
use crate::sql::{expression, name_parts};
use crate::tree::Query;

/// Gives the errors of datasets. Every flow is added, in order, and keeps its own error in place of its query.
pub(crate) fn define(defs: &Json, settings: &Settings, into: &mut Definitions) -> Vec<Error> {
    let mut errors = Vec::new();
    for json in list(&defs["datasets"]) {
        match dataset(json) {
            Ok(declaration) => into.datasets.push(declaration),
            Err(error) => errors.push(error.at(Some(&place(json)))),
        }
    }
    into.flows.extend(list(&defs["flows"]).iter().map(|json| flow(json, settings)));
    into.columns_seen = serde_json::from_value(defs["columns_seen"].clone()).unwrap_or_default();
    errors
}

fn place(json: &Json) -> Origin {
    origin(&json["at"]).unwrap_or_else(|| Origin { file: "<python>".into(), line: 1 })
}

fn dataset(json: &Json) -> Result<Declaration> {
    Ok(Declaration {
        name: name_parts(text(&json["name"]))?,
        database: None,
        kind: match text(&json["kind"]) {
            "streaming_table" => Declared::StreamingTable,
            "materialized_view" => Declared::MaterializedView,
            "table" => Declared::Table,
            "temporary_view" => Declared::TemporaryView,
            "sink" => Declared::Sink,
            _ => return Err(malformed("a dataset's kind")),
        },
        columns: columns(&json["schema"])?,
        rules: list(&json["expectations"]).iter().map(rule).collect::<Result<_>>()?,
        comment: json["comment"].as_str().map(str::to_owned),
        properties: pairs(&json["properties"]).collect(),
        partition_by: texts(&json["partition_by"]),
        cluster_by: texts(&json["cluster_by"]),
        format: json["format"].as_str().map(str::to_owned),
        options: pairs(&json["options"]).collect(),
        at: place(json),
    })
}

fn rule(json: &Json) -> Result<Rule> {
    Ok(Rule {
        name: text(&json["name"]).to_owned(),
        condition: expression(text(&json["condition"]), origin(&json["at"]).as_ref())?,
        on_violation: match text(&json["on_violation"]) {
            "keep" => OnViolation::Keep,
            "drop" => OnViolation::Drop,
            "fail" => OnViolation::Fail,
            _ => return Err(malformed("an expectation's action")),
        },
    })
}

/// What a column has besides its name and type.
#[derive(Default)]
struct Clauses {
    comment: Option<String>,
    not_null: bool,
}

fn columns(schema: &Json) -> Result<Vec<ColumnDeclaration>> {
    let (ty, clauses): (Type, Vec<Clauses>) = match schema {
        Json::Null => return Ok(Vec::new()),
        Json::String(ddl) => match serde_json::from_str::<Json>(ddl) {
            Ok(json @ Json::Object(_)) => return columns(&json),
            _ => (parse_schema(ddl)?, ddl_clauses(ddl)),
        },
        json => {
            let clauses = |field: &Json| Clauses {
                comment: field["metadata"]["comment"].as_str().map(str::to_owned),
                not_null: field["nullable"].as_bool() == Some(false),
            };
            (sluice_builtins::type_from_json(json)?, list(&json["fields"]).iter().map(clauses).collect())
        }
    };
    let mut clauses = clauses.into_iter();
    let column = |Field { name, ty }: Field| {
        let Clauses { comment, not_null } = clauses.next().unwrap_or_default();
        ColumnDeclaration { name, ty: Some(ty), comment, not_null }
    };
    Ok(fields(ty)?.into_iter().map(column).collect())
}

/// The clauses of each column of a list that is known to parse, with or without `struct<…>` around it.
fn ddl_clauses(ddl: &str) -> Vec<Clauses> {
    let wrapped = ddl.split_once('<').is_some_and(|(head, _)| head.trim().eq_ignore_ascii_case("struct"));
    let (mut depth, mut chars) = (-i64::from(wrapped), ddl.chars().peekable());
    // For each column, the text outside its brackets and quotes, and its comment.
    let (mut done, mut outer, mut comment) = (Vec::new(), String::new(), None);
    while let Some(char) = chars.next() {
        match char {
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            '\'' | '"' | '`' => {
                let mut quoted = String::new();
                while let Some(next) = chars.next() {
                    if next == char && chars.next_if_eq(&char).is_none() {
                        break;
                    }
                    quoted.push(next);
                }
                if depth == 0 && char != '`' {
                    comment = Some(quoted);
                }
            }
            ',' if depth == 0 => done.push((std::mem::take(&mut outer), comment.take())),
            _ if depth == 0 => outer.push(char.to_ascii_lowercase()),
            _ => {}
        }
    }
    done.push((outer, comment));
    let clauses = |(outer, comment): (String, Option<String>)| {
        let words: Vec<_> = outer.split_whitespace().collect();
        Clauses { comment, not_null: words.windows(2).any(|pair| pair == ["not", "null"]) }
    };
    done.into_iter().map(clauses).collect()
}

fn flow(json: &Json, settings: &Settings) -> FlowDefinition {
    let (at, mut settings) = (place(json), settings.clone());
    let query = flow_query(json, &mut settings).map_err(|error| error.at(Some(&at)));
    let parts = |name: &Json| name_parts(text(name)).unwrap_or_else(|_| vec![text(name).to_owned()]);
    let (name, target, once) = (parts(&json["name"]), parts(&json["target"]), flag(&json["once"]));
    FlowDefinition {
        name,
        target,
        database: None,
        settings,
        query,
        once,
        changes: json.get("changes").map(changes),
        at,
    }
}

fn changes(json: &Json) -> Changes {
    let unquoted = |name: String| name_parts(&name).map_or(name, |parts| parts.join("."));
    let names = |json: &Json| -> Vec<String> { texts(json).into_iter().map(unquoted).collect() };
    let selection = |json: &Json| Selection { names: names(&json["names"]), except: flag(&json["except"]) };
    Changes {
        keys: names(&json["keys"]),
        ignore_nulls: flag(&json["ignore_nulls"]),
        columns: selection(&json["columns"]),
        history: json["history"].is_object().then(|| selection(&json["history"])),
    }
}

fn flow_query(json: &Json, settings: &mut Settings) -> Result<Query> {
    name_parts(text(&json["name"]))?;
    name_parts(text(&json["target"]))?;
    pairs(&json["conf"]).try_for_each(|(key, value)| settings.set(&key, &value))?;
    match (&json["error"], &json["plan"]) {
        (Json::Null, Json::Null) => Err(Error::new("FLOW_NOT_TRACED", "the flow's function has not run to its end")),
        (Json::Null, plan) => convert(plan, settings.get("spark.sql.sources.default").unwrap_or(DEFAULT_FORMAT)),
        (raised, _) => {
            let error = Error::new(text(&raised["condition"]).to_owned(), text(&raised["message"]));
            let error = error.at(origin(&raised["at"]).as_ref());
            Err(raised["traceback"].as_str().into_iter().fold(error, |error, traceback| error.advise(traceback)))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ddl_schema_keeps_its_clauses() {
        let ddl = "a decimal(5,2) NOT NULL, `b,` struct<c: int not null> COMMENT 'not null, it''s', d int";
        let found: Vec<_> = columns(&json!(ddl)).unwrap().into_iter().map(|c| (c.not_null, c.comment)).collect();
        assert_eq!(found, [(true, None), (false, Some("not null, it's".to_owned())), (false, None)]);
    }
}
