//! Copies a sink's committed rows into its folder. A file's name follows from its rows, so a repeat overwrites it.

use sluice_ledger::{Generation, Write};
use sluice_model::{Dataset, Digest, Error, Location, Result, Rows, Sink, TableName, Zone};

use crate::refresh::pass::Pass;
use crate::state::context::together;
use crate::state::edits::with_origins;
use crate::state::progress::{Exported, Position, Progress, streams};

pub(crate) struct Export<'a> {
    pass: &'a Pass<'a>,
    dataset: &'a Dataset,
    sink: &'a Sink,
}

impl<'a> Export<'a> {
    pub fn of(pass: &'a Pass<'a>, dataset: &'a Dataset) -> Option<Self> {
        Some(Self { pass, dataset, sink: dataset.sink.as_ref()? })
    }

    /// Refuses a new sink that would write the rows of one that is no longer defined into the same folder again.
    pub async fn check_not_renamed(&self) -> Result<()> {
        let has_run = self.pass.progress(&self.dataset.name).is_some_and(|progress| !progress.flows.is_empty());
        if has_run || self.pass.generations.of(&self.dataset.name).number > Generation::FIRST {
            return Ok(());
        }
        let Some(old) = self.predecessors().await?.pop() else { return Ok(()) };

        let [old, new] = [&old, &self.dataset.name].map(|name| self.pass.pipeline.short_name(name));
        let message = format!("{new} would write the rows again that the sink {old} wrote to {}", self.sink.folder);
        Err(Error::new("SINK_RENAMED", message).at(self.dataset.flows.first().map(|flow| &flow.origin)).advise(format!(
            "Change the name back, give it another folder, or replace those files with `sluice run --full-refresh {new}`."
        )))
    }

    /// The sinks that are no longer defined, and wrote rows of the same streams to this folder.
    async fn predecessors(&self) -> Result<Vec<TableName>> {
        let Pass { context, pipeline, .. } = self.pass;
        let own_streams = with_origins(pipeline, self.dataset.flows.iter().flat_map(streams).collect());
        let mut found = Vec::new();
        for (database, table) in self.pass.state.keys_after("exported#").filter_map(|name| name.split_once('.')) {
            let name = TableName::new(database, table);
            if pipeline.names().any(|(defined, _)| *defined == name) {
                continue;
            }
            let is_here = match self.pass.exported(&name)?.value.and_then(|exported| exported.folder) {
                Some(folder) => folder.without_slash() == self.sink.folder.without_slash(),
                None => self.files().await?.iter().any(|file| file.file_name().starts_with(&self.prefix(&name))),
            };
            let table = if is_here { context.sinks.load(&name).await? } else { None };
            let Some(progress) = table.as_ref().map(Progress::of).transpose()?.flatten() else { continue };

            let streams = progress.flows.values().flat_map(|flow| flow.ever_read()).collect();
            if !with_origins(pipeline, streams).is_disjoint(&own_streams) {
                found.push(name);
            }
        }
        Ok(found)
    }

    async fn files(&self) -> Result<Vec<Location>> {
        let files = self.pass.context.objects().list_all(&self.sink.folder).await?;
        Ok(files.into_iter().map(|file| file.location).collect())
    }

    /// How the names of a sink's files start.
    fn prefix(&self, sink: &TableName) -> String {
        format!("part-{:.8}-", Digest::of(&(&self.pass.pipeline.name, sink)))
    }

    pub async fn run(&self) -> Result<()> {
        let context = self.pass.context;
        let Some(table) = self.pass.table(&self.dataset.name)? else { return Ok(()) };
        let record = self.pass.exported(&self.dataset.name)?;
        let now = Position::of(&table)?;
        let last = record.value.as_ref().map(|last| &last.position).filter(|last| last.cursor.uuid == now.cursor.uuid);
        if last.is_some_and(|last| (last.generation, last.cursor.sequence) >= (now.generation, now.cursor.sequence)) {
            return Ok(());
        }

        let since = last.filter(|last| last.generation == now.generation).map(|last| &last.cursor);
        let Rows { layout, files } = context.sinks.appended(&table, since).await?;
        let current =
            format!("{}{:.8}-", self.prefix(&self.dataset.name), Digest::of(&(&now.cursor.uuid, now.generation)));
        let zone = self.dataset.flows.first().map_or(Zone::UTC, |flow| flow.zone);
        context.objects().tidy(&self.sink.folder).await?;
        together(files.into_iter().map(|file| {
            let name = format!("{current}{:.24}.{}", Digest::of(&file.location), self.sink.format.name());
            let rows = Rows { layout: layout.clone(), files: vec![file] };
            context.engine.export(rows, self.sink.clone(), zone, self.sink.folder.join(&name))
        }))
        .await?;

        let mut writes = Vec::new();
        if since.is_none() {
            writes = self.delete_earlier(&current).await?;
        }
        writes.push(record.replace(Some(&Exported { position: now, folder: Some(self.sink.folder.clone()) }))?);
        context.ledger.write(&writes).await.map(drop)
    }

    /// Deletes the files whose rows have just been written again, under names that start with `current`.
    /// Gives the writes that forget the sinks which this one has taken the place of.
    async fn delete_earlier(&self, current: &str) -> Result<Vec<Write>> {
        let predecessors = self.predecessors().await?;
        let prefixes: Vec<_> = predecessors.iter().chain([&self.dataset.name]).map(|name| self.prefix(name)).collect();
        let mut earlier = self.files().await?;
        earlier.retain(|file| {
            let name = file.file_name();
            !name.starts_with(current) && prefixes.iter().any(|prefix| name.starts_with(prefix))
        });

        self.pass.confirm(&self.dataset.name, self.dataset.kind).await?;
        self.pass.context.objects().delete(&earlier).await?;
        predecessors.iter().map(|name| Ok(Write::delete(self.pass.exported(name)?.key))).collect()
    }
}
