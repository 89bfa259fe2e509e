//! What a project's files declare, before any name is resolved.

use std::collections::BTreeMap;

use sluice_model::{OnViolation, Origin, Result, Settings, Type};

use crate::graph::ColumnsSeen;
use crate::tree::{Query, UnresolvedExpr};

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub(crate) datasets: Vec<Declaration>,
    pub(crate) flows: Vec<FlowDefinition>,
    pub(crate) columns_seen: ColumnsSeen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Declared {
    StreamingTable,
    MaterializedView,
    /// `@dp.table`: a streaming table if it reads a stream, and else a materialized view.
    Table,
    TemporaryView,
    /// `CREATE VIEW`.
    View,
    Sink,
}

impl Declared {
    pub fn is_view(self) -> bool {
        matches!(self, Self::TemporaryView | Self::View)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    /// One to three parts, as written.
    pub name: Vec<String>,
    /// What the last `USE` chose.
    pub database: Option<String>,
    pub kind: Declared,
    /// Empty if the flows give the columns.
    pub columns: Vec<ColumnDeclaration>,
    pub rules: Vec<Rule>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub partition_by: Vec<String>,
    pub cluster_by: Vec<String>,
    pub format: Option<String>,
    /// A sink's.
    pub options: BTreeMap<String, String>,
    pub at: Origin,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnDeclaration {
    pub name: String,
    /// None in a view's list of names, which renames the query's columns by position.
    pub ty: Option<Type>,
    pub comment: Option<String>,
    pub not_null: bool,
}

/// An expectation.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub condition: UnresolvedExpr,
    pub on_violation: OnViolation,
}

/// A dataset with a query of its own has a flow of the same name.
#[derive(Clone, Debug)]
pub(crate) struct FlowDefinition {
    pub name: Vec<String>,
    pub target: Vec<String>,
    /// What the last `USE` chose.
    pub database: Option<String>,
    /// The spec's settings, with the flow's own on top.
    pub settings: Settings,
    pub query: Result<Query>,
    pub once: bool,
    pub changes: Option<Changes>,
    pub at: Origin,
}

/// The clauses of an AUTO CDC flow. Its query gives the source's columns, the sequence, and whether the row deletes.
#[derive(Clone, Debug)]
pub(crate) struct Changes {
    pub keys: Vec<String>,
    pub ignore_nulls: bool,
    pub columns: Selection,
    /// For type 2, the tracked columns.
    pub history: Option<Selection>,
}

/// Some columns, or all but those.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub names: Vec<String>,
    pub except: bool,
}

impl Selection {
    pub const ALL: Self = Self { names: Vec::new(), except: true };

    pub fn has(&self, column: &str) -> bool {
        self.names.iter().any(|name| sluice_model::same_name(name, column)) != self.except
    }
}
