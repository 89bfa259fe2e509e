//! The resolved dataset graph: what the runner runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, Error, Field, FileSource, Format, Input, Layout, Location, Node, Origin, Plan, TableName, Zone};

#[derive(Debug)]
pub struct Pipeline {
    pub name: String,
    pub database: String,
    pub storage: Location,
    /// Each after the datasets that it reads.
    pub datasets: Vec<Dataset>,
    pub blocked: Vec<Blocked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DatasetKind {
    StreamingTable,
    MaterializedView,
    Sink,
}

impl DatasetKind {
    pub fn words(self) -> &'static str {
        match self {
            Self::StreamingTable => "streaming table",
            Self::MaterializedView => "materialized view",
            Self::Sink => "sink",
        }
    }
}

#[derive(Debug)]
pub struct Dataset {
    pub name: TableName,
    pub kind: DatasetKind,
    pub columns: Vec<Field>,
    pub column_comments: BTreeMap<String, String>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub partition_by: Vec<String>,
    pub cluster_by: Vec<String>,
    pub sink: Option<Sink>,
    /// For a table of rejected rows, the dataset that drops them.
    pub rejects_of: Option<TableName>,
    /// Each gives exactly `columns`, unless it is a [`Merge`].
    pub flows: Vec<Flow>,
}

#[derive(Clone, Debug)]
pub struct Sink {
    pub folder: Location,
    pub format: Format,
    pub header: bool,
    pub separator: u8,
}

#[derive(Clone, Debug)]
pub struct Flow {
    pub name: String,
    pub plan: Arc<Plan>,
    pub zone: Zone,
    /// Changes when the flow would give other rows, and not with its spelling or its place in a file.
    pub fingerprint: Digest,
    pub reads_clock: bool,
    /// A batch query that adds to a streaming table one time, and again after each full refresh.
    pub once: bool,
    pub merge: Option<Merge>,
    pub origin: Origin,
}

/// How an AUTO CDC flow applies its rows to its table.
///
/// The flow's plan gives the table's columns (but for `__START_AT` and `__END_AT`, which are the last two of a type 2
/// table), then the sequence, then whether the row deletes its key, which is never null. Positions count in those.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Merge {
    pub keys: Vec<usize>,
    pub ignore_nulls: bool,
    /// For type 2, the columns whose change starts a new version.
    pub history: Option<Vec<usize>>,
    /// The sequence and the tracked columns as the flow names them.
    pub clauses: String,
}

/// A dataset that cannot be planned with the files and tables there are now. The others still run.
#[derive(Debug)]
pub struct Blocked {
    pub name: TableName,
    pub kind: DatasetKind,
    /// None if only a dataset upstream is at fault.
    pub error: Option<Error>,
}

impl Pipeline {
    pub fn dataset(&self, name: &TableName) -> Option<&Dataset> {
        self.datasets.iter().find(|dataset| dataset.name == *name)
    }

    pub fn flows(&self) -> impl Iterator<Item = (&Dataset, &Flow)> {
        self.datasets.iter().flat_map(|dataset| dataset.flows.iter().map(move |flow| (dataset, flow)))
    }

    pub fn short_name(&self, name: &TableName) -> String {
        name.relative_to(&self.database)
    }
}

impl Dataset {
    pub fn fresh_layout(&self) -> Layout {
        Layout::fresh(&self.columns).arranged(&self.partition_by, &self.cluster_by)
    }

    pub fn resettable(&self) -> bool {
        !self.properties.get("pipelines.reset.allowed").is_some_and(|value| value.eq_ignore_ascii_case("false"))
    }

    /// The tables that its flows read, each with whether it is read as a stream.
    pub fn upstream(&self) -> impl Iterator<Item = (&TableName, bool)> {
        self.flows.iter().flat_map(|flow| flow.plan.scans()).filter_map(|input| match input {
            Input::Table { name, streaming, .. } => Some((name, *streaming)),
            Input::Files(_) => None,
        })
    }

    pub fn file_streams(&self) -> impl Iterator<Item = &Arc<FileSource>> {
        self.flows.iter().flat_map(Flow::file_streams)
    }

    /// Whether it streams from files that may add columns.
    pub fn evolves(&self) -> bool {
        self.file_streams().any(|source| source.options.evolves)
    }
}

impl Flow {
    pub fn file_sources(&self) -> impl Iterator<Item = &Arc<FileSource>> {
        self.plan.scans().into_iter().filter_map(|input| match input {
            Input::Files(source) => Some(source),
            Input::Table { .. } => None,
        })
    }

    pub fn file_streams(&self) -> impl Iterator<Item = &Arc<FileSource>> {
        self.file_sources().filter(|source| source.streaming)
    }

    /// Whether ingest can run it: see [`Plan::is_row_wise`].
    pub fn is_row_wise(&self) -> bool {
        self.merge.is_none() && self.plan.is_row_wise()
    }

    /// The clauses that give a meaning to what a stream remembers between runs. Empty if it remembers nothing.
    pub fn remembers(&self) -> String {
        let mut clauses = Vec::from_iter(self.merge.iter().map(|merge| merge.clauses.clone()));
        self.plan.visit(&mut |plan| match &plan.node {
            Node::Distinct(_, names) if plan.streaming => clauses.push(format!("DISTINCT {}", names.join(", "))),
            _ => {}
        });
        clauses.join("; ")
    }

    /// Names this flow in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.in_flow(&self.name).at(Some(&self.origin))
    }
}
