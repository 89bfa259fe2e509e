//! One pass of refresh: every selected dataset in turn, each in one commit.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use sluice_ledger::{Attempt, Derived, Generations, State, Write};
use sluice_model::{
    Dataset, DatasetKind, Digest, Error, ErrorKind, Feed, FileSource, Pipeline, Result, TableName, find_field,
};
use sluice_tables::{Data, Table};

use crate::refresh::publish::Settlement;
use crate::refresh::selection::Selection;
use crate::state::progress::{Position, Progress};
use crate::{AT_ONCE, Activity, Outcome, Report, Runner, Update, list_source};

const DATASETS_AT_ONCE: usize = 4;

/// Of the datasets that have had their turn.
pub(crate) type Outcomes<'a> = BTreeMap<&'a TableName, Outcome>;

pub(crate) struct Pass<'a> {
    pub runner: &'a Runner,
    pub pipeline: &'a Pipeline,
    pub selection: &'a Selection,
    pub state: State,
    pub generations: Generations,
    pub started: i64,
    /// The latest version that the pass has seen of each of the pipeline's tables.
    pub tables: RefCell<BTreeMap<TableName, Result<Option<Table>>>>,
    pub derived: RefCell<Vec<Derived>>,
    pub settlements: RefCell<Vec<Settlement>>,
    pub report: RefCell<&'a mut Report>,
    /// Whether a queue held more than one commit takes.
    pub backlog: Cell<bool>,
}

/// What is left after a pass.
#[derive(Default)]
pub(crate) struct Left {
    pub conflict: bool,
    pub backlog: bool,
    /// Whether a rebuild needs its sources listed.
    pub listing: bool,
}

impl Runner {
    /// A `careful` pass follows one that died. It records an attempt before each dataset.
    pub(crate) async fn pass(&self, selection: &Selection, careful: bool, report: &mut Report) -> Result<Left> {
        let (started, pipeline) = (self.now(), &*self.engine.pipeline().await?);
        report.passes += 1;
        let pass = Pass::start(self, pipeline, selection, started, report).await?;
        let mut outcomes = Outcomes::new();
        let mut left = Left::default();
        for level in levels(pipeline) {
            let level: Vec<_> = level.into_iter().filter(|dataset| selection.has(&dataset.name)).collect();
            let turns = stream::iter(&level).map(|dataset| pass.turn(dataset, &outcomes, careful));
            let updates: Vec<_> = turns.buffered(if careful { 1 } else { DATASETS_AT_ONCE }).collect().await;
            for (dataset, update) in level.into_iter().zip(updates) {
                left.conflict |= update.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Conflict);
                left.listing |= pass.generations.of(&dataset.name).listing.is_some();
                // What a rebuild waits for, it also waits for through a view.
                let waits = dataset.upstream().any(|(name, _)| outcomes.get(name) == Some(&Outcome::Waiting));
                let passed_on = if waits && update.error.is_none() && update.outcome != Outcome::Skipped {
                    Outcome::Waiting
                } else {
                    update.outcome
                };
                outcomes.insert(&dataset.name, passed_on);
                pass.report.borrow_mut().add(update);
            }
        }
        for blocked in pipeline.blocked.iter().filter(|blocked| selection.has(&blocked.name)) {
            let outcome = if blocked.error.is_some() { Outcome::Failed } else { Outcome::Skipped };
            let update = Update::new(pipeline.short_name(&blocked.name), blocked.kind, outcome);
            pass.report.borrow_mut().add(Update {
                error: blocked.error.clone(),
                rows: pass.rows_of(&blocked.name),
                ..update
            });
        }
        pass.finish().await;
        Ok(Left { backlog: pass.backlog.get(), ..left })
    }
}

/// Datasets of one level do not read each other.
fn levels(pipeline: &Pipeline) -> Vec<Vec<&Dataset>> {
    let (mut levels, mut level_of): (Vec<Vec<_>>, BTreeMap<_, usize>) = Default::default();
    for dataset in &pipeline.datasets {
        let level = dataset.upstream().filter_map(|(name, _)| level_of.get(name)).max().map_or(0, |level| level + 1);
        level_of.insert(&dataset.name, level);
        levels.resize_with(levels.len().max(level + 1), Vec::new);
        levels[level].push(dataset);
    }
    levels
}

impl<'a> Pass<'a> {
    pub async fn start(
        runner: &'a Runner,
        pipeline: &'a Pipeline,
        selection: &'a Selection,
        started: i64,
        report: &'a mut Report,
    ) -> Result<Self> {
        let names = pipeline
            .datasets
            .iter()
            .map(|d| (&d.name, d.kind))
            .chain(pipeline.blocked.iter().map(|b| (&b.name, b.kind)));
        let loads =
            stream::iter(names).map(|(name, kind)| async move { (name.clone(), runner.tables(kind).load(name).await) });
        let tables = RefCell::new(loads.buffered(AT_ONCE).collect().await);
        // Read after the tables, so that it is never older than they are.
        let state = runner.ledger.state().await?;
        let (generations, report) = (state.generations()?, RefCell::new(report));
        let (derived, settlements, backlog) = Default::default();
        Ok(Self {
            runner,
            pipeline,
            selection,
            state,
            generations,
            started,
            tables,
            derived,
            settlements,
            report,
            backlog,
        })
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.tables.borrow().get(name).cloned().unwrap_or(Ok(None))
    }

    fn rows_of(&self, name: &TableName) -> u64 {
        self.table(name).ok().flatten().map_or(0, |table| table.row_count())
    }

    async fn turn(&self, dataset: &Dataset, outcomes: &Outcomes<'_>, careful: bool) -> Update {
        let name = self.pipeline.short_name(&dataset.name);
        let has_failed = |(name, _)| matches!(outcomes.get(name), Some(Outcome::Failed | Outcome::Skipped));
        let plain = |outcome| Update::new(name.clone(), dataset.kind, outcome);
        let mut update = if dataset.upstream().any(has_failed) {
            plain(Outcome::Skipped)
        } else if self.runner.out_of_time() {
            self.report.borrow_mut().more = true;
            plain(Outcome::Waiting)
        } else {
            (self.runner.watcher)(Activity::Updating(&name));
            let result = self.attempt(dataset, outcomes, careful).await;
            result.unwrap_or_else(|error| Update { error: Some(error), ..plain(Outcome::Failed) })
        };
        if update.error.is_some() {
            update.outcome = Outcome::Failed;
        }
        let is_flows = |error: &Error| error.kind() == ErrorKind::Invalid && error.flow().is_some();
        if update.outcome == Outcome::Skipped || update.error.as_ref().is_some_and(is_flows) {
            // The next pass tries again, and the failure that matters is in the report.
            let _ = self.create_empty(dataset).await;
        }
        Update { rows: self.rows_of(&dataset.name), ..update }
    }

    async fn attempt(&self, dataset: &Dataset, outcomes: &Outcomes<'_>, careful: bool) -> Result<Update> {
        let (ledger, record) = (&self.runner.ledger, self.state.attempt(&dataset.name)?);
        let of = Digest::of(&dataset.flows.iter().map(|flow| &flow.fingerprint).collect::<Vec<_>>());
        let limited = self.runner.stop_at.is_some() && !self.selection.by_request;
        match Attempt::after(record.value.as_ref().filter(|_| limited), of) {
            None => {
                let message = "three tries at this dataset ended the function, for lack of memory or time";
                return Err(Error::new("DATASET_TOO_DEMANDING", message)
                    .advise("Give the function more memory, then run `sluice run`."));
            }
            Some(attempt) if careful && limited => {
                _ = ledger.write(&[Write::put(record.key.clone(), &attempt)?]).await?
            }
            Some(_) => {}
        }
        let result = match dataset.kind {
            DatasetKind::MaterializedView => self.refresh_view(dataset).await,
            _ => self.refresh_stream(dataset, outcomes).await,
        };
        if (careful && limited) || record.value.is_some() {
            ledger.write(&[Write::delete(record.key)]).await?;
        }
        result
    }

    /// A table whose schema is known exists, even before it can have rows.
    async fn create_empty(&self, dataset: &Dataset) -> Result<()> {
        let generation = self.generations.of(&dataset.name).number;
        let was_there = self.state.settled(&dataset.name, generation)?.value.is_some();
        if self.table(&dataset.name)?.is_none() && !was_there {
            self.commit(self.draft(dataset, &dataset.columns, None).await?, Data::Unchanged).await?;
        }
        Ok(())
    }

    /// A table that a flow reads. It must be no older than what the flow has read of it.
    pub async fn input(&self, name: &TableName, position: Option<&Position>) -> Result<Option<Table>> {
        let table = match self.pipeline.dataset(name) {
            Some(_) => self.table(name)?,
            None => {
                let missing = || Error::new("TABLE_OR_VIEW_NOT_FOUND", format!("the table {name} is gone"));
                return self.runner.tables.load(name).await?.ok_or_else(missing).map(Some);
            }
        };
        table.as_ref().map(|table| Progress::of_own(table, self.pipeline)).transpose()?;
        if let Some((table, planned)) = table.as_ref().zip(self.pipeline.dataset(name))
            && table.layout().columns.iter().any(|column| find_field(&planned.columns, &column.name).is_none())
            && self.pipeline.datasets.iter().any(Dataset::evolves)
        {
            // Another pass may have published a new column, whose values this one would leave behind.
            self.runner.confirm_plan(self.pipeline).await?;
        }
        if let Some(position) = position {
            let now = table.as_ref().map(Position::of).transpose()?;
            let reached = |now: &Position| {
                now.cursor.uuid == position.cursor.uuid
                    && now.cursor.sequence >= position.cursor.sequence
                    && now.generation >= position.generation
            };
            if !now.as_ref().is_some_and(reached) {
                self.confirm(name, DatasetKind::StreamingTable).await?;
            }
        }
        Ok(table)
    }

    /// A conflict if the table has moved since it was loaded, which explains what would otherwise be damage.
    pub async fn confirm(&self, name: &TableName, kind: DatasetKind) -> Result<()> {
        let version = |table: Option<Table>| table.map(|table| table.metadata_location().clone());
        match version(self.runner.tables(kind).load(name).await?) == version(self.table(name)?) {
            true => Ok(()),
            false => Err(Error::conflict(format!("another run has changed {name}"))),
        }
    }

    /// The files that a batch source has now.
    pub async fn listing(&self, source: &FileSource) -> Result<Feed> {
        let files = list_source(&*self.runner.ledger.services.objects, source).await?;
        if files.is_empty() && !source.paths.iter().all(|path| path.is_folder) {
            return Err(Error::new("PATH_NOT_FOUND", format!("there is no file at {}", source.describe()))
                .advise("Check the path. End it with / if it is a folder that may be empty."));
        }
        if files.is_empty() {
            self.report.borrow_mut().notice(format!("there are no files at {}", source.describe()));
        }
        Ok(Feed::Files(files))
    }

    pub async fn rows(&self, table: Option<&Table>) -> Result<Feed> {
        Ok(Feed::Rows(match table {
            Some(table) => vec![self.runner.tables.rows_with_stats(table).await?],
            None => Vec::new(),
        }))
    }

    /// The work that no reader waits for. The next pass makes up for any that fails.
    async fn finish(&self) {
        let settlements = self.settlements.take();
        let mut results =
            futures::future::join_all(settlements.into_iter().map(|settlement| self.settle(settlement))).await;
        for dataset in self.pipeline.datasets.iter().filter(|dataset| self.selection.has(&dataset.name)) {
            results.push(self.compact_if_due(dataset).await);
        }
        for error in results.into_iter().filter_map(Result::err) {
            tracing::warn!(error = error.message(), "upkeep after a pass failed, and is left for the next");
        }
    }
}
