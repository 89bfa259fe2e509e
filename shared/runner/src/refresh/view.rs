//! Brings a materialized view up to date: not at all, from the new rows alone, or from scratch.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_model::{Dataset, Error, ErrorKind, Feed, Flow, Increment, Input, Plan, Produced, Result, Rows, TableName};
use sluice_tables::{Data, Table};

use crate::Update;
use crate::refresh::blame::blame;
use crate::refresh::draft::Draft;
use crate::refresh::pass::Pass;
use crate::state::progress::{FlowProgress, Position, Progress, versions};

/// One reading of everything that a view reads.
#[derive(Default)]
struct Inputs {
    tables: BTreeMap<TableName, Option<Table>>,
    files: Vec<(Input, Feed)>,
    /// The rows that tables have gained since the view last read them.
    gained: BTreeMap<TableName, Rows>,
}

impl Pass<'_> {
    pub async fn refresh_view(&self, dataset: &Dataset) -> Result<Update> {
        let flow = dataset.flows.first().ok_or_else(|| Error::internal("a view with no flow"))?;
        let mut draft = self.draft(dataset, &dataset.columns, None).await?;
        let forced = self.selection.forced.contains(&dataset.name);
        if let Some((table, before)) = draft.base.as_ref().zip(draft.before.as_ref()).filter(|_| !forced) {
            self.runner.continued(before, table, self.pipeline, dataset).await?;
        }
        let suspects = self.suspects(flow, &draft.progress);
        let data =
            self.compute(flow, forced, &mut draft).await.map_err(|error| blame(flow, error, suspects.clone()))?;
        if !matches!(data, Data::Unchanged) {
            draft.came_from(suspects.unwrap_or_default());
        }
        self.commit(draft, data).await
    }

    async fn compute(&self, flow: &Flow, forced: bool, draft: &mut Draft<'_>) -> Result<Data> {
        let last = draft.progress.flows.get(&flow.name).cloned();
        let (mut inputs, now) = self.read_inputs(flow, last.as_ref()).await?;
        let mut reason = match &last {
            None => Some(String::new()),
            Some(_) if forced => Some("full refresh".to_owned()),
            Some(last) if last.fingerprint != now.fingerprint => {
                Some("its definition changed, or the columns of an input".to_owned())
            }
            Some(_) if draft.base.as_ref().is_some_and(|base| *base.layout() != draft.target.layout) => {
                Some("its layout changed".to_owned())
            }
            Some(_) if flow.reads_clock => Some("it reads the clock".to_owned()),
            Some(last) if last.files != now.files => Some("its files changed".to_owned()),
            Some(last) => self.find_gains(&mut inputs, last).await?,
        };
        if let (None, Some(last)) = (&reason, &last) {
            if inputs.gained.is_empty() {
                return Ok(Data::Unchanged);
            }
            match self.increment(flow, &inputs, last, draft).await? {
                Ok((mut produced, increment)) => {
                    increment.tally(&mut draft.progress.violations, &mut produced.violations);
                    let appends = matches!(increment, Increment::Append(_));
                    return Ok(self.accept(draft, flow, now, produced, appends, "incremental".to_owned()));
                }
                Err(why) => reason = Some(why.to_owned()),
            }
        }
        let produced = self.run_view(flow, flow.recomputation(), &inputs, Vec::new(), draft).await?;
        let how = reason
            .filter(|reason| !reason.is_empty())
            .map_or("computed".to_owned(), |reason| format!("recomputed: {reason}"));
        draft.progress = Progress {
            created: draft.progress.created,
            violations: produced.violations.clone(),
            ..Progress::new(draft.dataset, draft.progress.generation, self.started)
        };
        Ok(self.accept(draft, flow, now, produced, false, how))
    }

    async fn read_inputs(&self, flow: &Flow, last: Option<&FlowProgress>) -> Result<(Inputs, FlowProgress)> {
        let mut inputs = Inputs::default();
        let mut now = FlowProgress { fingerprint: flow.fingerprint.clone(), ..FlowProgress::default() };
        for input in flow.plan.scans() {
            if let Input::Table { name, .. } = input {
                let table = self.input(name, last.and_then(|last| last.positions.get(&name.to_string()))).await?;
                now.positions
                    .extend(table.as_ref().map(Position::of).transpose()?.map(|position| (name.to_string(), position)));
                inputs.tables.insert(name.clone(), table);
            } else if let Input::Files(source) = input {
                inputs.files.push((input.clone(), self.listing(source).await?));
            }
        }
        now.files = versions(inputs.files.iter().map(|(_, feed)| feed));
        Ok((inputs, now))
    }

    /// Gives the reason to recompute, if a table has changed otherwise than by gaining rows.
    async fn find_gains(&self, inputs: &mut Inputs, last: &FlowProgress) -> Result<Option<String>> {
        for (name, table) in &inputs.tables {
            let changed = Ok(Some(format!("{} was rewritten", self.pipeline.short_name(name))));
            let (table, position) = match (table, last.positions.get(&name.to_string())) {
                (None, None) => continue,
                (Some(table), Some(position)) if table.cursor() == position.cursor => continue,
                (Some(table), Some(position)) => (table, position),
                _ => return changed,
            };
            match self.runner.tables.appended(table, Some(&position.cursor)).await {
                Ok(rows) if rows.files.is_empty() => {}
                Ok(rows) => drop(inputs.gained.insert(name.clone(), rows)),
                Err(error) if error.kind() == ErrorKind::Invalid => return changed,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Gives the rows and how they were made, or else the reason to recompute.
    async fn increment(
        &self,
        flow: &Flow,
        inputs: &Inputs,
        last: &FlowProgress,
        draft: &Draft<'_>,
    ) -> Result<Result<(Produced, Increment), &'static str>> {
        let increment = match flow.increment(&inputs.gained.keys().cloned().collect::<Vec<_>>()) {
            Ok(Increment::Append(_)) if draft.base.as_ref().map(Table::row_count) != last.rows => {
                return Ok(Err("another writer changed its rows"));
            }
            Ok(Increment::Fold(_)) if last.state.is_empty() => {
                return Ok(Err("its groups were too many to keep, or were not all read"));
            }
            Ok(increment) => increment,
            Err(reason) => return Ok(Err(reason)),
        };
        match self.run_view(flow, increment.plan().clone(), inputs, last.state.clone(), draft).await {
            Ok(produced) => Ok(Ok((produced, increment))),
            // If the rows are at fault, recomputing fails too, with Spark's own error.
            Err(_) => Ok(Err("its partial results could not be used")),
        }
    }

    async fn run_view(
        &self,
        flow: &Flow,
        plan: Arc<Plan>,
        inputs: &Inputs,
        state: Vec<Rows>,
        draft: &Draft<'_>,
    ) -> Result<Produced> {
        let mut feeds = inputs.files.clone();
        for input in plan.scans() {
            let Input::Table { name, streaming, .. } = input else { continue };
            let feed = match streaming {
                true => Feed::Rows(inputs.gained.get(name).cloned().into_iter().collect()),
                false => self.rows(inputs.tables.get(name).and_then(Option::as_ref)).await?,
            };
            feeds.push((input.clone(), feed));
        }
        self.runner.engine.run(self.job(draft, flow, plan, feeds, state)).await
    }

    fn accept(
        &self,
        draft: &mut Draft,
        flow: &Flow,
        now: FlowProgress,
        produced: Produced,
        appends: bool,
        how: String,
    ) -> Data {
        let kept = draft.base.as_ref().filter(|_| appends).map_or(0, Table::row_count);
        let rows = Some(kept + produced.rows.count());
        draft.progress.flows =
            BTreeMap::from([(flow.name.clone(), FlowProgress { state: produced.state, rows, ..now })]);
        (draft.update.added, draft.update.how, draft.update.violations) = (None, Some(how), produced.violations);
        produced.notices.into_iter().for_each(|notice| self.report.borrow_mut().notice(notice));
        match appends {
            true if produced.rows.files.is_empty() => Data::Unchanged,
            true => Data::Append(produced.rows.files),
            false => Data::Overwrite(produced.rows.files),
        }
    }
}
