//! Lists the sources, and loads the files that no event has brought.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, stream, try_join};
use sluice_ledger::{FileKey, Generations, Objects, Quarantine, SECOND, Standing, Stored, Write, encode};
use sluice_model::{Dataset, Digest, FileSource, Location, ObjectInfo, PathPattern, Pipeline, Result};

use crate::ingest::quarantine::again;
use crate::refresh::selection::Selection;
use crate::stage::readers::{Reader, Readers, definition};
use crate::state::report::some;
use crate::{Activity, Arrival, Report, Runner, together};

/// The refresh function loads so much by itself. It hands more to ingest.
const OWN_FILES: usize = 100;
const OWN_BYTES: u64 = 256 << 20;
/// One invocation of ingest gets so many small files, or one large one.
const FILES_PER_WORKER: usize = 20;
const SMALL_FILES_AT_ONCE: usize = 8;
/// How long ingest has for the files that it was handed, before they are handed over again.
const HANDOVER_LIFE: i64 = 300 * SECOND;
/// A rebuild does not wait for files that came this long after its start, since more may keep coming.
const CLOCK_SLACK: i64 = 60 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// Lists only for the tables that are being rebuilt.
    Wake,
    /// Goes on where the last listing stopped, and hands every file to ingest.
    Schedule,
    Request,
}

/// The path's one file, or else None if it must be listed.
async fn single(objects: &dyn Objects, path: &PathPattern) -> Result<Option<ObjectInfo>> {
    if path.is_folder || path.has_glob() { Ok(None) } else { objects.stat(&path.root).await }
}

/// The files that a source reads now, in the order of their names.
pub async fn list_source(objects: &dyn Objects, source: &FileSource) -> Result<Vec<ObjectInfo>> {
    let mut found = BTreeMap::new();
    for path in &source.paths {
        let files = match single(objects, path).await? {
            Some(file) => vec![file],
            None => objects.list_all(&path.root).await?,
        };
        found.extend(
            files.into_iter().filter(|file| source.reads(&file.location)).map(|file| (file.location.clone(), file)),
        );
    }
    Ok(found.into_values().collect())
}

impl Runner {
    pub(crate) async fn sweep(&self, selection: &Selection, occasion: Occasion, report: &mut Report) -> Result<()> {
        let pipeline = &self.engine.pipeline().await?;
        let generations = self.generations().await?;
        let rebuilding = |dataset: &Dataset| generations.of(&dataset.name).listing.is_some();
        let chosen =
            |dataset: &&Dataset| selection.has(&dataset.name) && (occasion != Occasion::Wake || rebuilding(dataset));
        let datasets: Vec<_> = pipeline.datasets.iter().filter(chosen).collect();
        let rebuilt: Vec<_> =
            datasets.iter().filter(|dataset| rebuilding(dataset)).map(|dataset| &dataset.name).collect();
        let (kept, reread): (Vec<_>, Vec<_>) = rebuilt.iter().copied().partition(|name| generations.of(name).keeps());
        let replayed = self.replay(pipeline, &generations, &kept, report).await?;

        let resumes = occasion == Occasion::Schedule && rebuilt.is_empty();
        let (files, listed) = self.list(&datasets, resumes, report).await?;
        let unseen = self.unseen(pipeline, &generations, selection, files).await?;
        let bytes: u64 = unseen.iter().filter_map(|(arrival, _)| arrival.size).sum();
        let many = occasion == Occasion::Schedule || unseen.len() > OWN_FILES || bytes > OWN_BYTES;
        let (handed, own): (Vec<_>, Vec<_>) =
            unseen.into_iter().partition(|(arrival, _)| many && self.workers.is_some() && arrival.content.is_none());
        let own: Vec<_> = own.into_iter().map(|(arrival, _)| arrival).collect();
        let loaded = self.load_all(pipeline, &own, report).await?;
        self.hand_over(handed.iter().map(|(arrival, _)| arrival.clone()).collect(), occasion, report).await?;

        report.more |= !(replayed && listed && loaded);
        let complete = |name: &&&sluice_model::TableName| {
            let since = generations.of(name).listing.map_or(0, |listing| listing.since);
            replayed && listed && loaded && handed.iter().all(|(_, modified)| *modified > since + CLOCK_SLACK)
        };
        let complete: Vec<_> = rebuilt.iter().filter(complete).collect();
        // Earlier versions come last, because a file may be overwritten between its listing and its load.
        let reread: Vec<_> = reread.into_iter().filter(|name| complete.contains(&name)).collect();
        if !self.replay(pipeline, &generations, &reread, report).await? {
            report.more = true;
            return Ok(());
        } else if complete.is_empty() {
            return Ok(());
        }
        self.ledger
            .change_generations(
                |now| complete.iter().for_each(|name| now.listed(name, generations.of(name).number)),
                &[],
            )
            .await
    }

    /// Also tells whether the listing came to its end.
    async fn list(&self, datasets: &[&Dataset], resumes: bool, report: &mut Report) -> Result<(Vec<ObjectInfo>, bool)> {
        let objects = &*self.ledger.services.objects;
        let sources: Vec<_> = datasets.iter().flat_map(|dataset| dataset.file_streams()).collect();
        let paths: BTreeMap<_, _> =
            sources.iter().flat_map(|source| &source.paths).map(|path| (&path.root, path)).collect();
        let key = self.ledger.key("control", "sweep");
        let start: Option<(Location, Location)> =
            if resumes { self.ledger.get(key.clone()).await?.value } else { None };
        let (mut found, mut stopped) = (BTreeMap::new(), None);
        'paths: for (root, path) in
            paths.into_iter().filter(|(root, _)| start.as_ref().is_none_or(|(first, _)| *root >= first))
        {
            if let Some(file) = single(objects, path).await? {
                found.insert(file.location.clone(), file);
                continue;
            }
            let mut after = start.clone().filter(|(first, _)| first == root).map(|(_, after)| after);
            loop {
                let page = objects.list(root, after.as_ref()).await?;
                after = page.objects.last().map(|last| last.location.clone()).or(after);
                found.extend(page.objects.into_iter().map(|file| (file.location.clone(), file)));
                if !page.more {
                    break;
                } else if self.out_of_time() {
                    stopped = after.map(|after| (root.clone(), after));
                    break 'paths;
                }
            }
        }
        if resumes && stopped != start {
            let write = stopped.as_ref().map_or(Ok(Write::delete(key.clone())), |place| Write::put(key.clone(), place));
            self.ledger.write(&[write?]).await?;
        }
        report.more_to_list = stopped.is_some();
        let is_read = |location: &Location| sources.iter().any(|source| source.reads(location));
        for source in sources.iter().filter(|source| !resumes && !found.keys().any(|file| source.reads(file))) {
            report.notice(format!("there are no files at {}", source.describe()));
        }
        let deep = found.keys().filter(|file| !is_read(file) && sources.iter().any(|source| source.passes_over(file)));
        let deep: BTreeSet<_> = deep.map(Location::to_string).collect();
        if !deep.is_empty() {
            report.notice(format!("files in subfolders are read only with recursiveFileLookup: {}", some(&deep)));
        }
        Ok((found.into_values().filter(|file| is_read(&file.location)).collect(), stopped.is_none()))
    }

    /// The files that a selected flow has yet to see, oldest first, with the times at which they were dropped.
    async fn unseen(
        &self,
        pipeline: &Pipeline,
        generations: &Generations,
        selection: &Selection,
        mut files: Vec<ObjectInfo>,
    ) -> Result<Vec<(Arrival, i64)>> {
        let all = Readers::new(pipeline);
        let (seen, records) = try_join!(self.ledger.all_seen(all.slots()), self.ledger.quarantined(None))?;
        let mut kept_out: BTreeMap<Location, Vec<Quarantine>> = BTreeMap::new();
        for record in records.into_iter().filter_map(|stored| stored.value) {
            kept_out.entry(record.file.location.clone()).or_default().push(record);
        }
        // A file that killed the function gets its chance on a machine that has no such limits.
        let stands = |record: &Quarantine, readers: &[Reader]| {
            let hopeless = record.content.is_some() || self.stop_at.is_some();
            record.standing != Standing::Quarantined
                || (hopeless && record.definition == definition(pipeline, readers, generations))
        };
        let existing = self.existing(pipeline, selection, &files).await?;
        let (mut unseen, mut order) = (Vec::new(), 0);
        files.sort_by_key(|file| file.modified);
        for file in files {
            let (readers, key) = (all.of(&file.location), FileKey::of(&file.location));
            let records = kept_out.get(&file.location).map_or(&[][..], Vec::as_slice);
            let earlier = records.iter().filter(|record| record.by_content && !stands(record, &readers));
            unseen.extend(earlier.map(|record| (again(record), record.file.modified)));
            let wants = |reader: &Reader| match seen.get(&key, &reader.slot()) {
                Some(mark) => mark.stamp != file.stamp || mark.generation < generations.of(&reader.dataset.name).number,
                None => reader.sources.iter().any(|source| {
                    !source.options.skips_existing
                        || existing.get(&source.identity()).is_none_or(|old| !old.contains(&version(&file)))
                }),
            };
            let record = records.iter().find(|record| record.file.stamp == file.stamp);
            let wanted = readers.iter().any(|reader| selection.has(&reader.dataset.name) && wants(reader));
            if record.map_or(wanted, |record| !stands(record, &readers)) {
                order = file.modified.max(order + 1);
                unseen.push((
                    Arrival { size: Some(file.size), order: Some(order), ..Arrival::new(file.location) },
                    file.modified,
                ));
            }
        }
        Ok(unseen)
    }

    /// For each source that skips them, the files that its first sweep found.
    async fn existing(
        &self,
        pipeline: &Pipeline,
        selection: &Selection,
        listed: &[ObjectInfo],
    ) -> Result<BTreeMap<Digest, BTreeSet<String>>> {
        let (objects, mut existing) = (&*self.ledger.services.objects, BTreeMap::new());
        let sources =
            pipeline.datasets.iter().filter(|dataset| selection.has(&dataset.name)).flat_map(Dataset::file_streams);
        for source in sources.filter(|source| source.options.skips_existing) {
            let place = self.ledger.storage.join(&format!("existing/{}.json", source.identity()));
            let files = match self.ledger.read(&place).await? {
                Some(files) => files,
                None => {
                    let again = list_source(objects, source).await?;
                    let files: BTreeSet<_> = again.iter().chain(listed).map(version).collect();
                    objects.put(&place, encode(&files)?.into()).await.map(|()| files)?
                }
            };
            existing.insert(source.identity(), files);
        }
        Ok(existing)
    }

    /// Large files go one at a time, so that memory stays bounded and only the one at fault is blamed for a kill.
    pub async fn ingest_all(
        &self,
        pipeline: &Arc<Pipeline>,
        arrivals: &[Arrival],
    ) -> Vec<Option<Result<crate::Ingested>>> {
        let done = Cell::new(0);
        let load = async |arrival: &Arrival| {
            (self.watcher)(Activity::Loading { done: done.get(), total: arrivals.len() });
            let ingested = if self.out_of_time() { None } else { Some(self.ingest(pipeline, arrival).await) };
            done.set(done.get() + 1);
            ingested
        };
        let mut results = Vec::new();
        for run in arrivals.chunk_by(|a, b| !a.is_large() && !b.is_large() && a.location != b.location) {
            results.extend(stream::iter(run).map(&load).buffered(SMALL_FILES_AT_ONCE).collect::<Vec<_>>().await);
        }
        results
    }

    /// A file that cannot be reached does not hold up the others. False if any is left.
    async fn load_all(&self, pipeline: &Arc<Pipeline>, arrivals: &[Arrival], report: &mut Report) -> Result<bool> {
        let (mut complete, mut outage) = (true, None);
        for result in self.ingest_all(pipeline, arrivals).await {
            match result {
                Some(Ok(file)) => report.files.push(file),
                Some(Err(error)) => outage = outage.or(Some(error)),
                None => (complete, report.more_to_list) = (false, true),
            }
        }
        outage.map_or(Ok(complete), Err)
    }

    async fn hand_over(&self, arrivals: Vec<Arrival>, occasion: Occasion, report: &mut Report) -> Result<()> {
        report.handed_over = arrivals.len();
        let Some(workers) = self.workers.as_ref().filter(|_| !arrivals.is_empty()) else { return Ok(()) };
        // Each worker wakes refresh when it is done, and that must not send the others' files out again.
        let last: Stored<i64> = self.ledger.get(self.ledger.key("control", "handover")).await?;
        if occasion == Occasion::Wake && last.value.is_some_and(|time| self.now() - time < HANDOVER_LIFE) {
            return Ok(());
        }
        self.ledger.write(&[Write::put(last.key, &self.now())?]).await?;
        let batches =
            arrivals.chunk_by(|a, b| !a.is_large() && !b.is_large()).flat_map(|run| run.chunks(FILES_PER_WORKER));
        together(batches.map(|batch| workers.ingest(batch))).await.map(drop)
    }
}

fn version(file: &ObjectInfo) -> String {
    format!("{:.24}", Digest::of(&(&file.location, &file.stamp)))
}
