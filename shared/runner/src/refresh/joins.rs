//! What a stream must wait for before it joins its new rows to other tables.
//!
//! It joins each row once, so a file that is missing from the other side at that moment costs rows for good.

use std::collections::BTreeMap;
use std::time::Duration;

use sluice_ledger::{FileKey, Generations, Quarantine, Seen, Slot, Standing};
use sluice_model::{Dataset, DatasetKind, Feed, Flow, Location, Pipeline, Result, TableName, Timestamp};
use sluice_tables::Table;

use crate::state::context::{Context, together};
use crate::state::edits::belongs;
use crate::state::listing::list_source;
use crate::state::progress::{Progress, Published, file_versions, rows_behind};

/// A file is listed only once its upload ends, but has the time at which that began.
const LONGEST_UPLOAD: Duration = Duration::from_hours(1);

pub(crate) struct Joins<'a> {
    context: &'a Context,
    pipeline: &'a Pipeline,
    generations: &'a Generations,
    table: &'a dyn Fn(&TableName) -> Option<Table>,
    flow: &'a Flow,
    /// The datasets that the joined tables are made from, those included.
    pub origins: Vec<&'a Dataset>,
    /// The flows that the stream's own rows come through.
    stream: Vec<&'a Flow>,
}

/// The uploads that a join must have seen.
#[derive(Clone, Copy)]
pub(crate) struct Uploads {
    /// Those before this time were looked for by an earlier join.
    pub checked: Option<Timestamp>,
    /// The stream's newest rows had been uploaded by then.
    pub until: Timestamp,
}

impl<'a> Joins<'a> {
    /// None unless the flow is a stream that reads something else whole.
    pub fn of(
        context: &'a Context,
        pipeline: &'a Pipeline,
        generations: &'a Generations,
        table: &'a dyn Fn(&TableName) -> Option<Table>,
        flow: &'a Flow,
    ) -> Option<Self> {
        if flow.once || flow.plan.scans().iter().all(|input| input.streaming()) {
            return None;
        }
        let tables =
            |wanted: bool| flow.tables().filter(move |(_, streaming)| *streaming == wanted).map(|(name, _)| name);
        let origins = pipeline.with_upstream(tables(false));

        let mut stream = vec![flow];
        let mut next = 0;
        while let Some(flow) = stream.get(next) {
            let upstream =
                flow.tables().filter(|(_, streaming)| *streaming).filter_map(|(name, _)| pipeline.dataset(name));
            let is_new = |flow: &&Flow| !stream.iter().any(|known| std::ptr::eq(*known, *flow));
            let more: Vec<_> = upstream.flat_map(|dataset| &dataset.flows).filter(is_new).collect();
            stream.extend(more);
            next += 1;
        }
        Some(Self { context, pipeline, generations, table, flow, origins, stream })
    }

    /// Each thing that it waits for, with the way to go on without it.
    pub async fn awaited(&self, uploads: Uploads) -> Result<Vec<String>> {
        let mut awaited = self.first_files().await?;

        // In the order in which a file moves, so that it cannot slip between two of these looks.
        let mut unseen = BTreeMap::new();
        for dataset in &self.origins {
            unseen.extend(self.unseen(dataset, uploads).await?);
        }
        if self.origins.iter().any(|dataset| dataset.file_streams().next().is_some()) {
            let records = self.context.ledger.quarantined(None).await?;
            for record in records.iter().flat_map(|stored| &stored.value) {
                if unseen.get(&record.file.location) == Some(&record.file.stamp) {
                    unseen.remove(&record.file.location);
                }
                awaited.extend(self.quarantined(record));
            }
        }
        awaited.extend(
            unseen
                .keys()
                .map(|file| format!("{file}, which was uploaded earlier and is not loaded yet. `sluice run` loads it")),
        );

        for dataset in &self.origins {
            awaited.extend(self.unpublished(dataset, uploads.until).await?);
        }
        Ok(awaited)
    }

    /// A file that the stream reads too is missing from both sides alike, until it is queued for both.
    fn is_streamed(&self, file: &Location) -> bool {
        self.stream.iter().any(|flow| flow.streams_file(file))
    }

    fn progress(&self, dataset: &Dataset) -> Option<Progress> {
        Progress::of(&(self.table)(&dataset.name)?).ok()?
    }

    async fn first_files(&self) -> Result<Vec<String>> {
        let remedy = "To go on without it, add a file that has no rows";
        let mut awaited = Vec::new();
        for source in self.flow.file_sources().filter(|source| !source.streaming) {
            if list_source(self.context.objects(), source).await?.is_empty() {
                awaited.push(format!("the first file at {}. {remedy}", source.describe()));
            }
        }
        for (name, _) in self.flow.tables().filter(|(_, streaming)| !streaming) {
            if !self.has_had_a_file(name)? {
                awaited.push(format!("the first file of {}. {remedy}", self.pipeline.short_name(name)));
            }
        }
        Ok(awaited)
    }

    /// True too of a table that is not made from files.
    fn has_had_a_file(&self, name: &TableName) -> Result<bool> {
        let mut origins = self.pipeline.with_upstream([name]);
        origins.retain(|dataset| dataset.flows.iter().any(|flow| flow.file_sources().next().is_some()));
        let no_files = file_versions(&[Feed::Files(Vec::new())]);
        for dataset in &origins {
            let Some(table) = (self.table)(&dataset.name) else { continue };
            let flows = self.progress(dataset).map(|progress| progress.flows).unwrap_or_default();
            let has_read_files = flows.values().any(|flow| flow.files.is_some() && flow.files != no_files);
            if table.row_count() > 0 || Published::of(&table)?.ordinal > 0 || has_read_files {
                return Ok(true);
            }
        }
        Ok(origins.is_empty() || (self.table)(name).is_some_and(|table| table.row_count() > 0))
    }

    /// The stamps of the files that ingest has yet to handle for the dataset.
    async fn unseen(&self, dataset: &Dataset, uploads: Uploads) -> Result<Vec<(Location, String)>> {
        let ledger = &self.context.ledger;
        let created = self.progress(dataset).map_or(uploads.until, |progress| progress.created);
        let mut unseen = Vec::new();
        for flow in &dataset.flows {
            let slot = Slot { table: dataset.name.clone(), flow: flow.name.clone() };
            for source in flow.file_streams() {
                let checked = uploads.checked.map(|checked| checked - LONGEST_UPLOAD);
                let from = checked.max(source.options.skips_existing.then_some(created));
                let mut files = list_source(self.context.objects(), source).await?;
                files.retain(|file| from.is_none_or(|from| file.modified >= from) && file.modified <= uploads.until);
                files.retain(|file| !self.is_streamed(&file.location));

                let keys = files.iter().map(|file| ledger.seen_key(&FileKey::of(&file.location), &slot));
                let marks = together(keys.map(|key| ledger.get::<Seen>(key))).await?;
                for (file, mark) in files.into_iter().zip(marks) {
                    if mark.value.is_none_or(|mark| mark.stamp != file.stamp) {
                        unseen.push((file.location, file.stamp));
                    }
                }
            }
        }
        Ok(unseen)
    }

    fn quarantined(&self, record: &Quarantine) -> Option<String> {
        let file = &record.file.location;
        let is_joined = self.origins.iter().flat_map(|dataset| &dataset.flows).any(|flow| flow.streams_file(file));
        (record.standing == Standing::Quarantined && is_joined && !self.is_streamed(file))
            .then(|| format!("{file}, which is quarantined. To go on without it, run `sluice dismiss {file}`"))
    }

    /// What the dataset has been offered, and has not taken yet.
    async fn unpublished(&self, dataset: &Dataset, until: Timestamp) -> Result<Option<String>> {
        let name = self.pipeline.short_name(&dataset.name);
        let remedy = format!("`sluice run --refresh {name}` brings it up to date");
        let progress = self.progress(dataset);
        if rows_behind(dataset, progress.as_ref(), self.table) > 0
            || self.has_other_files(dataset, progress.as_ref()).await?
        {
            return Ok(Some(format!("{name}, which is behind its inputs. {remedy}")));
        }
        if dataset.file_streams().next().is_none() {
            return Ok(None);
        }

        let ledger = &self.context.ledger;
        let generation = self.generations.of(&dataset.name).number;
        let mut queued = ledger.queue(&dataset.name, Some(generation), usize::MAX).await?;
        queued.retain(|entry| entry.file.modified <= until && belongs(entry, dataset, progress.as_ref()));
        if let Some(table) = (self.table)(&dataset.name).filter(|_| !queued.is_empty()) {
            let published = ledger.open(Published::of(&table)?.ids).await?;
            queued.retain(|entry| !published.contains(&entry.id));
        }
        Ok(queued.first().map(|entry| format!("{}, which is queued for {name}. {remedy}", entry.file.location)))
    }

    /// Whether a view's files have changed since it read them.
    async fn has_other_files(&self, dataset: &Dataset, progress: Option<&Progress>) -> Result<bool> {
        let Some(flow) = dataset.flows.first().filter(|_| dataset.kind == DatasetKind::MaterializedView) else {
            return Ok(false);
        };
        let Some(read) = progress.and_then(|progress| progress.flows.get(&flow.name)?.files.as_ref()) else {
            return Ok(false);
        };

        let mut feeds = Vec::new();
        for source in flow.file_sources() {
            feeds.push(Feed::Files(list_source(self.context.objects(), source).await?));
        }
        Ok(file_versions(&feeds).is_some_and(|now| now != *read))
    }
}
