//! Answers that write nothing: how each dataset stands, and what the next run would do to it.

use std::collections::BTreeMap;

use sluice_model::{
    Dataset, DatasetKind, Error, ErrorKind, Field, Flow, Layout, Location, Pipeline, Result, TableName, find_field,
};
use sluice_tables::Table;

use crate::state::edits::belongs;
use crate::state::progress::{Progress, Published};
use crate::{Runner, together};

/// So many recent runs are searched for a dataset's last error.
const SEARCHED_RUNS: usize = 100;

#[derive(Clone, Debug)]
pub struct Status {
    pub name: String,
    pub kind: DatasetKind,
    /// None until the table is created.
    pub metadata_location: Option<Location>,
    pub rows: u64,
    pub updated: Option<i64>,
    /// The files that are staged and not yet published.
    pub queued_files: usize,
    /// The rows that the tables upstream have gained since it read them.
    pub rows_behind: u64,
    pub rebuilding: bool,
    /// Whether a view reads a table that has been rewritten since.
    pub stale: bool,
    pub violations: BTreeMap<String, u64>,
    /// With its time, unless the dataset has been updated since.
    pub last_error: Option<(i64, String)>,
}

#[derive(Clone, Debug)]
pub enum Effect {
    New,
    Unchanged,
    Recomputed,
    /// The edit applies to new rows only.
    NewRowsOnly,
    NeedsFullRefresh(Error),
    /// It cannot run, and a full refresh would not help. None if a dataset upstream is at fault.
    Blocked(Option<Error>),
}

#[derive(Clone, Debug)]
pub struct Preview {
    pub name: String,
    pub kind: DatasetKind,
    pub effect: Effect,
    /// Each column that changes: as it is now, and as it is defined.
    pub columns: Vec<(Option<Field>, Option<Field>)>,
}

fn names(pipeline: &Pipeline) -> Vec<(&TableName, DatasetKind)> {
    let blocked = pipeline.blocked.iter().map(|blocked| (&blocked.name, blocked.kind));
    pipeline.datasets.iter().map(|dataset| (&dataset.name, dataset.kind)).chain(blocked).collect()
}

impl Runner {
    async fn load_all_tables(&self, pipeline: &Pipeline) -> Result<BTreeMap<TableName, Table>> {
        let tables = together(names(pipeline).into_iter().map(|(name, kind)| self.tables(kind).load(name))).await?;
        Ok(tables.into_iter().flatten().map(|table| (table.name().clone(), table)).collect())
    }

    /// Only a `detailed` answer reads the checkpoints, for the queues, the rebuilds and the errors.
    pub async fn status(&self, detailed: bool) -> Result<Vec<Status>> {
        let pipeline = &*self.engine.pipeline().await?;
        let tables = self.load_all_tables(pipeline).await?;
        let (generations, history) = match detailed {
            true => (self.generations().await?, self.history(SEARCHED_RUNS).await?),
            false => Default::default(),
        };
        let mut all = Vec::new();
        for (name, kind) in names(pipeline) {
            let (short, generation) = (pipeline.short_name(name), generations.of(name).number);
            let own = tables.get(name).and_then(|table| Some((table, Progress::of_own(table, pipeline).ok()?)));
            let mut queued =
                if detailed { self.ledger.queue(name, Some(generation), usize::MAX).await? } else { Vec::new() };
            if let Some((table, _)) = own.as_ref().filter(|_| !queued.is_empty()) {
                let published = self.ledger.open(Published::of(table)?.ids).await?;
                queued.retain(|entry| !published.contains(&entry.id));
            }
            let latest = history
                .iter()
                .find_map(|run| Some((run.ended, run.datasets.iter().find(|update| update.name == short)?)));
            let progress = own.as_ref().map(|(_, progress)| progress);
            queued.retain(|entry| pipeline.dataset(name).is_none_or(|dataset| belongs(entry, dataset, progress)));
            let mut stale = false;
            let view = progress.filter(|_| detailed && kind == DatasetKind::MaterializedView);
            for (upstream, table) in &tables {
                let read = view.and_then(|view| view.flows.values().next()?.positions.get(&upstream.to_string()));
                if let Some(read) = read.filter(|read| read.cursor != table.cursor()) {
                    stale |= read.cursor.snapshot.is_some() && self.gained(table, &read.cursor).await?.is_none();
                }
            }
            all.push(Status {
                stale,
                kind,
                metadata_location: own.as_ref().map(|(table, _)| table.metadata_location().clone()),
                rows: own.as_ref().map_or(0, |(table, _)| table.row_count()),
                updated: progress.map(|progress| progress.updated),
                queued_files: queued.len(),
                rows_behind: pipeline.dataset(name).map_or(0, |dataset| rows_behind(dataset, progress, &tables)),
                rebuilding: kind != DatasetKind::MaterializedView
                    && progress.map_or(0, |progress| progress.generation) < generation,
                violations: progress.map(|progress| progress.violations.clone()).unwrap_or_default(),
                last_error: latest.and_then(|(time, update)| Some((time, update.error.clone()?))),
                name: short,
            });
        }
        Ok(all)
    }

    /// What the definitions would do to the tables. New files are not looked for.
    pub async fn preview(&self) -> Result<Vec<Preview>> {
        let pipeline = &*self.engine.pipeline().await?;
        let (tables, mut previews) = (self.load_all_tables(pipeline).await?, Vec::<Preview>::new());
        for dataset in &pipeline.datasets {
            let (name, table) = (pipeline.short_name(&dataset.name), tables.get(&dataset.name));
            let replaced = |upstream: &TableName| {
                let upstream = pipeline.short_name(upstream);
                previews
                    .iter()
                    .any(|known| known.name == upstream && matches!(known.effect, Effect::New | Effect::Recomputed))
            };
            let stale = dataset.upstream().any(|(upstream, _)| replaced(upstream));
            let effect = match table {
                Some(table) => self.effect(pipeline, dataset, table, stale).await?,
                None => Effect::New,
            };
            let columns =
                changes(table.map_or(&[][..], |table| &table.layout().columns), &dataset.fresh_layout().columns);
            previews.push(Preview { name, kind: dataset.kind, effect, columns });
        }
        previews.extend(pipeline.blocked.iter().map(|blocked| Preview {
            name: pipeline.short_name(&blocked.name),
            kind: blocked.kind,
            effect: Effect::Blocked(blocked.error.clone()),
            columns: Vec::new(),
        }));
        Ok(previews)
    }

    async fn effect(&self, pipeline: &Pipeline, dataset: &Dataset, table: &Table, stale: bool) -> Result<Effect> {
        let progress = match Progress::of_own(table, pipeline) {
            Ok(progress) => progress,
            Err(error) => return Ok(Effect::Blocked(Some(error))),
        };
        let columns = match self.continued(&progress, table, pipeline, dataset).await {
            Err(error) if error.kind() == ErrorKind::Invalid => return Ok(Effect::NeedsFullRefresh(error)),
            columns => columns?,
        };
        let layout = Layout::numbered(&columns, table.layout(), &mut table.last_field_id());
        let is_same =
            |flow: &Flow| progress.flows.get(&flow.name).is_some_and(|last| last.fingerprint == flow.fingerprint);
        let same = layout.arranged(&dataset.partition_by, &dataset.cluster_by) == *table.layout()
            && dataset.flows.iter().all(is_same);
        let reads_clock = dataset.flows.iter().any(|flow| flow.reads_clock);
        Ok(match dataset.kind {
            DatasetKind::MaterializedView if stale || reads_clock || !same => Effect::Recomputed,
            _ if same => Effect::Unchanged,
            _ => Effect::NewRowsOnly,
        })
    }
}

fn rows_behind(dataset: &Dataset, progress: Option<&Progress>, tables: &BTreeMap<TableName, Table>) -> u64 {
    let behind = |flow: &Flow, input: &sluice_model::Input| {
        let sluice_model::Input::Table { name, streaming, .. } = input else { return None };
        let now = tables.get(name).filter(|_| *streaming || dataset.kind == DatasetKind::MaterializedView)?.cursor();
        let position = progress.and_then(|progress| progress.position(&flow.name, name));
        Some(position.map_or(now.rows, |position| now.appended.saturating_sub(position.cursor.appended)))
    };
    dataset
        .flows
        .iter()
        .flat_map(|flow| flow.plan.scans().into_iter().filter_map(move |input| behind(flow, input)))
        .sum()
}

fn changes(now: &[Field], defined: &[Field]) -> Vec<(Option<Field>, Option<Field>)> {
    let find = |fields: &[Field], field: &Field| find_field(fields, &field.name).map(|at| fields[at].clone());
    let kept = defined.iter().map(|field| (find(now, field), Some(field.clone())));
    let dropped = now.iter().filter(|field| find(defined, field).is_none()).map(|field| (Some(field.clone()), None));
    kept.filter(|(before, after)| before != after).chain(dropped).collect()
}
