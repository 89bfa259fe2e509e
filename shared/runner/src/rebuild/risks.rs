//! What a rebuild that takes one file out could do to the rows of the others.

use std::collections::BTreeSet;

use sluice_ledger::Receipt;
use sluice_model::{
    Dataset, DatasetKind, Error, ErrorKind, ExprKind, Feed, Field, Flow, Input, Node, OnViolation, Pipeline, Plan,
    Result, Step, TableName, find_field,
};
use sluice_tables::{Cursor, Table};

use crate::rebuild::full_refresh::with_downstream;
use crate::state::progress::{FlowProgress, Progress, Stream, streams, versions};
use crate::{Runner, list_source};

impl Runner {
    /// Refuses a rebuild that could lose other rows, unless it is forced. Gives notices of what else it does and leaves.
    pub(crate) async fn check_withdrawal(
        &self,
        pipeline: &Pipeline,
        receipts: &[&Receipt],
        force: bool,
    ) -> Result<Vec<String>> {
        let rebuilt = with_downstream(pipeline, receipts.iter().map(|receipt| receipt.slot.table.clone()).collect())?;
        let (mut notices, generations) = (Vec::new(), self.generations().await?);
        let mut changing: BTreeSet<_> = rebuilt.iter().map(|dataset| &dataset.name).collect();
        for view in pipeline.datasets.iter().filter(|dataset| dataset.kind == DatasetKind::MaterializedView) {
            if view.upstream().any(|(name, _)| changing.contains(name)) {
                changing.insert(&view.name);
            }
        }
        for dataset in &rebuilt {
            let (name, table) =
                (pipeline.short_name(&dataset.name), self.tables(dataset.kind).load(&dataset.name).await?);
            let Some(table) = table else { continue };
            let Some(progress) = Progress::of(&table)? else { continue };
            // Its rows are about to be replaced in any case.
            if progress.generation < generations.of(&dataset.name).number {
                continue;
            }
            // A rebuild would let a refused edit through.
            self.continued(&progress, &table, pipeline, dataset).await?;
            for why in self.risks(dataset, &table, progress, &changing).await? {
                let message = format!("rebuilding {name} could lose other rows or values: {why}");
                if !force {
                    self.confirm_plan(pipeline).await?;
                    return Err(Error::new("REBUILD_MAY_LOSE_ROWS", message).advise(
                        "Nothing was changed. To accept that, take the file out with `sluice unload --force`.",
                    ));
                }
                notices.push(message);
            }
            if dataset.flows.iter().any(|flow| flow.reads_clock && runs_again(flow)) {
                notices.push(format!("{name} is computed again with the time of this run"));
            }
        }
        let is_rebuilt = |name: &TableName| rebuilt.iter().any(|dataset| dataset.name == *name);
        for (dataset, flow) in pipeline.flows().filter(|(dataset, _)| !is_rebuilt(&dataset.name)) {
            let keeps = |input: &&Input| match input {
                Input::Files(source) => {
                    !source.streaming && receipts.iter().any(|receipt| source.reads(&receipt.file.location))
                }
                Input::Table { name, .. } => dataset.kind != DatasetKind::MaterializedView && is_rebuilt(name),
            };
            if flow.plan.scans().iter().any(keeps) {
                let name = pipeline.short_name(&dataset.name);
                notices.push(format!(
                    "{name} may keep rows of the file, because its flow {} does not read them as a stream",
                    flow.name
                ));
            }
        }
        Ok(notices)
    }

    /// The ways in which today's definition and inputs may not give the table's rows again.
    async fn risks(
        &self,
        dataset: &Dataset,
        table: &Table,
        progress: Progress,
        changing: &BTreeSet<&TableName>,
    ) -> Result<Vec<String>> {
        let mut risks = Vec::new();
        for (name, last) in progress.flows {
            let why = match dataset.flows.iter().find(|flow| flow.name == name) {
                None => Some("is no longer defined".to_owned()),
                Some(_) if last.done => Some("ran once, on what may have changed since".to_owned()),
                Some(flow) if runs_again(flow) && filters_by_chance(&flow.plan) => {
                    Some("chooses rows by the clock or at random".to_owned())
                }
                Some(flow) => self.lost_input(flow, &last, changing).await?,
            };
            risks.extend(why.map(|why| format!("its flow {name} {why}")));
        }
        let retired =
            retired(&table.layout().columns, &dataset.columns).filter(|_| dataset.flows.iter().any(runs_again));
        risks.extend(retired.map(|column| format!("its column `{column}` is no longer defined")));
        Ok(risks)
    }

    async fn lost_input(
        &self,
        flow: &Flow,
        last: &FlowProgress,
        changing: &BTreeSet<&TableName>,
    ) -> Result<Option<String>> {
        for stream in &last.ever_read() - &streams(flow) {
            if let Stream::Table(name) = stream {
                return Ok(Some(format!("no longer reads {name}")));
            }
        }
        let mut files = Vec::new();
        for input in flow.plan.scans().into_iter().filter(|input| !input.streaming()) {
            match input {
                Input::Files(source) => {
                    files.push(Feed::Files(list_source(&*self.ledger.services.objects, source).await?));
                }
                Input::Table { name, .. } => {
                    let Some(first) = last.joined.get(&name.to_string()) else { continue };
                    let gained = match self.tables.load(name).await? {
                        Some(table) => self.gained(&table, first).await?,
                        None => None,
                    };
                    if gained != Some(0) || changing.contains(name) {
                        return Ok(Some(format!("joins {name}, which would not be as it was")));
                    }
                }
            }
        }
        let changed = last.files.as_ref().zip(versions(&files)).is_some_and(|(first, now)| *first != now);
        Ok(changed.then(|| "joins files that have changed since".to_owned()))
    }

    /// How many rows a table has gained. None if it has changed in another way.
    pub(crate) async fn gained(&self, table: &Table, since: &Cursor) -> Result<Option<u64>> {
        match self.tables.appended(table, Some(since)).await {
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(None),
            rows => rows.map(|rows| Some(rows.count())),
        }
    }
}

/// Whether a rebuild runs the flow. The rows that ingest made are kept as they are.
fn runs_again(flow: &Flow) -> bool {
    !flow.is_row_wise() || flow.plan.scans().iter().any(|input| matches!(input, Input::Table { .. }))
}

/// The first of the `stored` columns or struct fields that is not `defined`.
fn retired(stored: &[Field], defined: &[Field]) -> Option<String> {
    stored.iter().find_map(|column| match find_field(defined, &column.name) {
        None => Some(column.name.clone()),
        Some(at) => {
            retired(&column.ty.children(), &defined[at].ty.children()).map(|field| format!("{}.{field}", column.name))
        }
    })
}

/// Whether a condition calls a function of no arguments, which is the clock or a random value.
fn filters_by_chance(plan: &Plan) -> bool {
    let mut conditions = Vec::new();
    plan.visit(&mut |plan| match &plan.node {
        Node::Steps(steps) => {
            conditions.extend(steps.iter().filter(|step| matches!(step, Step::Keep(_))).map(Step::expr))
        }
        Node::Expect(rules) => {
            conditions
                .extend(rules.iter().filter(|rule| rule.on_violation != OnViolation::Keep).map(|rule| &rule.holds));
        }
        Node::Join { condition, .. } => conditions.push(condition),
        _ => {}
    });
    conditions.iter().any(|expr| expr.any(&|kind| matches!(kind, ExprKind::Call(_, args) if args.is_empty())))
}
