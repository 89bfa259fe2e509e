//! What a table's own properties say of how far it has come. They move with its rows, in one swap.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sluice_ledger::{EntryId, Held, decode, encode};
use sluice_model::{
    Dataset, DatasetKind, Digest, Error, Feed, Flow, Input, Location, Pipeline, Result, Rows, TableName,
};
use sluice_tables::{Cursor, Table};

const OWNER: &str = "sluice.pipeline";
const STATE: &str = "sluice.state";
const PUBLISHED: &str = "sluice.published";

/// The serde form is part of the stored formats, as are those below.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub kind: DatasetKind,
    pub generation: u64,
    pub created: i64,
    pub updated: i64,
    pub flows: BTreeMap<String, FlowProgress>,
    /// For a table of AUTO CDC flows, how they merge and what they remember.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<(Digest, Vec<Rows>)>,
    /// How many of the rows that were ever offered to the table broke each expectation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub violations: BTreeMap<String, u64>,
    /// A few of the files that its last rows came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Location>,
    /// How many rows had been appended before those.
    #[serde(default)]
    pub recent_after: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FlowProgress {
    pub fingerprint: Digest,
    /// The streams that it reads.
    pub streams: BTreeSet<Stream>,
    /// Those that an earlier definition read, and this one does not.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left: BTreeSet<Stream>,
    pub positions: BTreeMap<String, Position>,
    /// For a stream, the tables that it joins, as each was when it first did.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joined: BTreeMap<String, Cursor>,
    /// See [`Flow::remembers`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remembers: String,
    /// Identifies the versions of the files that a view last read, or that a stream first joined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub state: Vec<Rows>,
    /// For a view, the rows that it was left with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Whether a flow that runs once has run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub done: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stream {
    Files(Digest),
    Table(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub generation: u64,
    pub cursor: Cursor,
}

/// The queue entries of the table's last commit that had any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Published {
    /// Counts those commits, within the generation.
    pub ordinal: u64,
    pub ids: Held<Vec<EntryId>>,
}

impl Default for Published {
    fn default() -> Self {
        Self { ordinal: 0, ids: Held::Inline(Vec::new()) }
    }
}

fn property<T: serde::de::DeserializeOwned>(table: &Table, key: &str) -> Result<Option<T>> {
    table.property(key).map(|text| decode(text, format_args!("the property {key} of {}", table.name()))).transpose()
}

impl Published {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(property(table, PUBLISHED)?.unwrap_or_default())
    }
}

impl Position {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(Self { generation: Progress::of(table)?.map_or(0, |progress| progress.generation), cursor: table.cursor() })
    }
}

fn owner(pipeline: &Pipeline) -> String {
    format!("{}.{}", pipeline.database, pipeline.name)
}

pub(crate) fn streams(flow: &Flow) -> BTreeSet<Stream> {
    let stream = |input: &Input| match input {
        Input::Files(source) => Stream::Files(source.identity()),
        Input::Table { name, .. } => Stream::Table(name.to_string()),
    };
    flow.plan.scans().into_iter().filter(|input| input.streaming() || flow.once).map(stream).collect()
}

pub(crate) fn merge_digest(dataset: &Dataset) -> Option<Digest> {
    let merge = dataset.flows.first()?.merge.as_ref()?;
    let keys: Vec<_> = merge.keys.iter().map(|at| dataset.columns[*at].name.to_lowercase()).collect();
    Some(Digest::of(&(keys, merge.ignore_nulls, merge.history.is_some())))
}

impl FlowProgress {
    pub fn ever_read(&self) -> BTreeSet<Stream> {
        &self.streams | &self.left
    }
}

/// See [`FlowProgress::files`]. None if there is no source of files.
pub(crate) fn versions<'a>(feeds: impl IntoIterator<Item = &'a Feed>) -> Option<Digest> {
    let sources = feeds.into_iter().filter_map(|feed| if let Feed::Files(files) = feed { Some(files) } else { None });
    let sources: Vec<_> = sources.collect();
    let files: Vec<_> = sources.iter().copied().flatten().map(|file| (&file.location, &file.stamp)).collect();
    (!sources.is_empty()).then(|| Digest::of(&files))
}

impl Progress {
    pub fn new(dataset: &Dataset, generation: u64, now: i64) -> Self {
        let (flows, violations, recent) = Default::default();
        let merge = merge_digest(dataset).map(|digest| (digest, Vec::new()));
        Self {
            kind: dataset.kind,
            generation,
            created: now,
            updated: now,
            flows,
            merge,
            violations,
            recent,
            recent_after: 0,
        }
    }

    /// None for a table that no pipeline made.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        property(table, STATE)
    }

    pub fn of_own(table: &Table, pipeline: &Pipeline) -> Result<Self> {
        let whose = table.property(OWNER);
        Self::of(table)?.filter(|_| whose == Some(&owner(pipeline))).ok_or_else(|| {
            let whose =
                whose.map_or("was not made by sluice".to_owned(), |other| format!("belongs to the pipeline {other}"));
            Error::new("TABLE_NOT_OWNED", format!("{} already exists and {whose}", table.name()))
                .advise("It is left as it is. Give the dataset another name, or drop the table.")
        })
    }

    pub fn properties(&self, pipeline: &Pipeline, published: Option<&Published>) -> Result<BTreeMap<String, String>> {
        let mut set = BTreeMap::from([(OWNER.to_owned(), owner(pipeline)), (STATE.to_owned(), encode(self)?)]);
        set.extend(published.map(encode).transpose()?.map(|text| (PUBLISHED.to_owned(), text)));
        Ok(set)
    }

    pub fn position(&self, flow: &str, upstream: &TableName) -> Option<&Position> {
        self.flows.get(flow)?.positions.get(&upstream.to_string())
    }

    pub fn state_files(&self) -> Vec<Location> {
        let state =
            self.flows.values().flat_map(|flow| &flow.state).chain(self.merge.iter().flat_map(|(_, state)| state));
        state.flat_map(Rows::locations).collect()
    }
}
