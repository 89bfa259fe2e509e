//! Brings a materialized view up to date: not at all, from the new rows alone, or from scratch.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_model::{
    Dataset, Error, ErrorKind, Feed, Flow, Increment, Input, Plan, Produced, Result, Rows, RunJob, TableName,
};
use sluice_tables::{Data, Table};

use crate::refresh::blame::Suspects;
use crate::refresh::draft::{Draft, Mode};
use crate::refresh::handover::{self, Giver};
use crate::refresh::pass::Pass;
use crate::state::edits::Edit;
use crate::state::progress::{FlowProgress, Position, Progress, file_versions};
use crate::state::report::Update;

/// One turn of a materialized view.
pub(super) struct ViewRefresh<'a> {
    pass: &'a Pass<'a>,
    flow: &'a Flow,
    draft: Draft<'a>,
    /// What the view's last update recorded.
    last: Option<FlowProgress>,
}

/// One reading of everything that a view reads.
#[derive(Default)]
struct Inputs {
    tables: BTreeMap<TableName, Option<Table>>,
    files: Vec<(Input, Feed)>,
    /// The rows that tables have gained since the view last read them.
    gained: BTreeMap<TableName, Rows>,
    /// What the view records once it has read all this.
    progress: FlowProgress,
}

/// How a view is brought up to date.
enum Method {
    Compute,
    Recompute {
        reason: String,
    },
    /// Its tables have only gained rows, or not changed at all.
    Follow,
}

impl Method {
    fn recompute(reason: impl Into<String>) -> Self {
        Self::Recompute { reason: reason.into() }
    }
}

impl<'a> ViewRefresh<'a> {
    pub async fn run(pass: &'a Pass<'a>, dataset: &'a Dataset) -> Result<Update> {
        let flow = dataset.flows.first().ok_or_else(|| Error::internal("a view with no flow"))?;
        let draft = Draft::new(pass, dataset, &dataset.columns, Mode::Continue).await?;
        let mut refresh = Self { pass, flow, last: draft.progress.flows.get(&flow.name).cloned(), draft };
        if let Some((table, progress)) = refresh.draft.base.as_ref().zip(refresh.draft.before.as_ref())
            && !refresh.is_forced()
        {
            Edit { pipeline: pass.pipeline, dataset, table, progress }.check(pass.context).await?;
        }

        let suspects = Suspects::of(pass, flow, &refresh.draft.progress, Vec::new());
        let data = refresh.update().await.map_err(|error| suspects.blame(flow, error))?;
        if !matches!(data, Data::Unchanged) {
            refresh.draft.came_from(suspects.files());
        }
        refresh.draft.commit(data).await
    }

    fn is_forced(&self) -> bool {
        self.pass.selection.full_refresh.contains(&self.draft.dataset.name)
    }

    async fn update(&mut self) -> Result<Data> {
        if let Some(data) = self.take_rejected_rows().await? {
            return Ok(data);
        }

        let mut inputs = self.read_inputs().await?;
        let how = match self.method(&mut inputs).await? {
            Method::Compute => "computed".to_owned(),
            Method::Recompute { reason } => format!("recomputed: {reason}"),
            Method::Follow if inputs.gained.is_empty() => return Ok(Data::Unchanged),
            Method::Follow => match self.follow(&inputs).await {
                Ok(data) => return Ok(data),
                Err(reason) => format!("recomputed: {reason}"),
            },
        };
        self.recompute(inputs, how).await
    }

    /// None unless it is a table of rejected rows that gets them from the view that drops them.
    async fn take_rejected_rows(&mut self) -> Result<Option<Data>> {
        let mut progress = self.last.clone().unwrap_or_default();
        let taken = handover::take(self.pass, self.draft.dataset, self.flow, &mut progress);
        if !taken.is_passive {
            return Ok(None);
        }
        let Some(mut runs) = taken.rows else { return Ok(Some(Data::Unchanged)) };

        let rows = progress.taken.and_then(|last| runs.remove(&last)).unwrap_or_default();
        let rows = Rows { layout: self.draft.target.layout.clone(), files: self.draft.adopt(rows).await? };
        progress.fingerprint = self.flow.fingerprint.clone();
        self.restart();
        let produced = Produced { rows, ..Produced::default() };
        Ok(Some(Data::Overwrite(self.accept(progress, produced, 0, "computed".to_owned()).files)))
    }

    async fn read_inputs(&self) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for input in self.flow.plan.scans() {
            match input {
                Input::Table { name, .. } => {
                    let position = self.last.as_ref().and_then(|last| last.positions.get(&name.to_string()));
                    let table = self.pass.input(name, position).await?;
                    if let Some(table) = &table {
                        inputs.progress.positions.insert(name.to_string(), Position::of(table)?);
                    }
                    inputs.tables.insert(name.clone(), table);
                }
                Input::Files(source) => inputs.files.push((input.clone(), self.pass.files(source).await?)),
            }
        }
        inputs.progress.fingerprint = self.flow.fingerprint.clone();
        inputs.progress.files = file_versions(inputs.files.iter().map(|(_, feed)| feed));
        Ok(inputs)
    }

    /// For [`Method::Follow`], also finds the rows that the tables have gained.
    async fn method(&self, inputs: &mut Inputs) -> Result<Method> {
        let Some(last) = &self.last else { return Ok(Method::Compute) };
        let reason = if self.is_forced() {
            "full refresh"
        } else if last.fingerprint != self.flow.fingerprint {
            "its definition changed, or the columns of an input"
        } else if self.draft.base.as_ref().is_some_and(|base| *base.layout() != self.draft.target.layout) {
            "its layout changed"
        } else if self.flow.reads_clock {
            "it reads the clock"
        } else if last.files != inputs.progress.files {
            "its files changed"
        } else {
            return self.find_gains(inputs, last).await;
        };
        Ok(Method::recompute(reason))
    }

    async fn find_gains(&self, inputs: &mut Inputs, last: &FlowProgress) -> Result<Method> {
        for (name, table) in &inputs.tables {
            let rewritten = || Method::recompute(format!("{} was rewritten", self.pass.pipeline.short_name(name)));
            let (table, position) = match (table, last.positions.get(&name.to_string())) {
                (None, None) => continue,
                (Some(table), Some(position)) if table.cursor() == position.cursor => continue,
                (Some(table), Some(position)) => (table, position),
                _ => return Ok(rewritten()),
            };
            match self.pass.context.tables.appended(table, Some(&position.cursor)).await {
                Ok(rows) if rows.files.is_empty() => {}
                Ok(rows) => drop(inputs.gained.insert(name.clone(), rows)),
                Err(error) if error.kind() == ErrorKind::Invalid => return Ok(rewritten()),
                Err(error) => return Err(error),
            }
        }
        Ok(Method::Follow)
    }

    /// Reads the new rows alone, or else gives the reason to recompute.
    async fn follow(&mut self, inputs: &Inputs) -> Result<Data, &'static str> {
        let last = self.last.clone().unwrap_or_default();
        let rows_before = self.draft.base.as_ref().map(Table::row_count);
        let increment = match self.flow.increment(&inputs.gained.keys().cloned().collect::<Vec<_>>())? {
            Increment::Append(_) if rows_before != last.rows => return Err("another writer changed its rows"),
            Increment::Aggregate(_) if last.state.is_empty() => {
                return Err("its groups were too many to keep, or were not all read");
            }
            increment => increment,
        };

        let run = async {
            let job = self.job(increment.plan().clone(), inputs, last.state).await?;
            self.pass.context.engine.run(job).await
        };
        // If the rows are at fault, recomputing fails too, with Spark's own error.
        let mut produced = run.await.map_err(|_| "its partial results could not be used")?;
        increment.tally(&mut self.draft.progress.violations, &mut produced.violations);

        let appends = matches!(increment, Increment::Append(_));
        let kept = rows_before.filter(|_| appends).unwrap_or(0);
        let files = self.accept(inputs.progress.clone(), produced, kept, "incremental".to_owned()).files;
        Ok(match appends {
            true if files.is_empty() => Data::Unchanged,
            true => Data::Append(files),
            false => Data::Overwrite(files),
        })
    }

    async fn recompute(&mut self, inputs: Inputs, how: String) -> Result<Data> {
        let mut job = self.job(self.flow.recomputation(), &inputs, Vec::new()).await?;
        let mut progress = inputs.progress;
        progress.handover = self.last.as_ref().and_then(|last| last.handover.clone());
        let giver = Giver::start(self.pass, self.draft.dataset, self.flow, &mut progress);
        if let Some(giver) = &giver {
            job.rejected = Some(giver.target(self.pass).await?);
        }

        let mut produced = self.pass.context.engine.run(job).await?;
        if let Some(handover) = &mut progress.handover {
            handover.rows.clear();
        }
        if let Some(giver) = giver {
            giver.give(std::mem::take(&mut produced.rejected), &mut progress);
        }

        self.restart();
        self.draft.progress.violations = produced.violations.clone();
        Ok(Data::Overwrite(self.accept(progress, produced, 0, how).files))
    }

    async fn job(&self, plan: Arc<Plan>, inputs: &Inputs, state: Vec<Rows>) -> Result<RunJob> {
        let mut feeds = inputs.files.clone();
        for input in plan.scans() {
            let Input::Table { name, streaming, .. } = input else { continue };
            let feed = match streaming {
                true => Feed::Rows(inputs.gained.get(name).cloned().into_iter().collect()),
                false => self.pass.rows(inputs.tables.get(name).and_then(Option::as_ref)).await?,
            };
            feeds.push((input.clone(), feed));
        }
        Ok(self.draft.job(self.flow, plan, feeds, state))
    }

    /// Forgets all that the table recorded, which may be that of another kind of dataset.
    fn restart(&mut self) {
        let Draft { progress, dataset, .. } = &mut self.draft;
        *progress =
            Progress { created: progress.created, ..Progress::new(dataset, progress.generation, self.pass.started) };
    }

    /// Notes in the draft what was produced, beside the `kept` rows. Gives the new rows.
    fn accept(&mut self, progress: FlowProgress, produced: Produced, kept: u64, how: String) -> Rows {
        let progress = FlowProgress { state: produced.state, rows: Some(kept + produced.rows.count()), ..progress };
        self.draft.progress.flows = BTreeMap::from([(self.flow.name.clone(), progress)]);

        let update = &mut self.draft.update;
        update.added = None;
        update.how = Some(how);
        update.violations = produced.violations;
        produced.notices.into_iter().for_each(|notice| self.pass.notice(notice));
        produced.rows
    }
}
