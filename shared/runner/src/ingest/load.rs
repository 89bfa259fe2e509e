//! Loads one version of one file: stages its rows, then records a receipt and a queue entry for each flow.

use std::sync::Arc;

use futures::try_join;
use serde::{Deserialize, Serialize};
use sluice_ledger::{
    Attempt, Condition, Entry, EntryId, Fetched, FileKey, Generations, HOUR, Quarantine, Receipt, Seen, Standing,
    Stored, Write,
};
use sluice_model::{Digest, Error, ErrorKind, Location, Overwrite, Pipeline, Result, SourceSchema, find_field};

use crate::rebuild::corrections::live;
use crate::stage::readers::{Reader, definition, readers};
use crate::{FileOutcome, Ingested, Runner, TRIES, together};

/// A function records an attempt before a file of this size.
const LARGE_BYTES: u64 = 1 << 20;
/// Three writes each, in a transaction of at most 100 writes and 4 MB.
const FLOWS_AT_ONCE: usize = 25;
/// Staged files that are older could be taken for orphans before they are published.
const STAGING_LIFE: i64 = 6 * HOUR;

/// A file to load. The serde form is what a sweep sends to the ingest function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arrival {
    pub location: Location,
    pub version: Option<String>,
    pub size: Option<u64>,
    /// Its place in the queue, where that is not the time at which it is loaded.
    pub order: Option<i64>,
    /// For a version that a rebuild loads again, the content that it must have.
    #[serde(skip)]
    pub content: Option<Digest>,
    /// Whether the user asked for it, whatever its record says.
    #[serde(skip)]
    pub insist: bool,
}

impl Arrival {
    pub fn new(location: Location) -> Self {
        Self { location, version: None, size: None, order: None, content: None, insist: false }
    }

    pub(crate) fn is_large(&self) -> bool {
        self.size.is_some_and(|size| size >= LARGE_BYTES)
    }
}

/// One try at a file, with everything that was read for it.
pub(crate) struct Load<'a> {
    pub pipeline: &'a Pipeline,
    pub arrival: &'a Arrival,
    pub key: FileKey,
    pub file: Fetched,
    pub definition: Digest,
    pub records: Vec<Stored<Quarantine>>,
    generations: Stored<Generations>,
    started: i64,
}

/// What a file's readers need.
#[derive(Default)]
struct Needs<'a> {
    wanting: Vec<(Reader<'a>, Stored<Seen>)>,
    /// For those that have had the file, or ignore it.
    marks: Vec<Write>,
    replaced: Vec<Stored<Receipt>>,
    notices: Vec<String>,
    ignored: bool,
}

impl Runner {
    /// An error is an outage, and the file can be sent again.
    pub async fn ingest(&self, pipeline: &Arc<Pipeline>, arrival: &Arrival) -> Result<Ingested> {
        let readers = readers(pipeline, &arrival.location);
        if readers.is_empty() {
            return Ok(Self::passing(pipeline, &arrival.location));
        }
        if self.stop_at.is_none() || !arrival.is_large() {
            return self.load(pipeline.clone(), arrival).await;
        }
        let record: Stored<Attempt> = self.ledger.get(self.ledger.attempt_key(&FileKey::of(&arrival.location))).await?;
        let of = Digest::of(&(arrival.size, definition(pipeline, &readers, &Generations::default())));
        let Some(attempt) = Attempt::after(record.value.as_ref(), of) else {
            return self.give_up(pipeline, arrival, &record).await;
        };
        self.ledger.write(&[Write::put(record.key.clone(), &attempt)?]).await?;
        let result = self.load(pipeline.clone(), arrival).await;
        self.ledger.write(&[Write::delete(record.key)]).await?;
        result
    }

    /// The outcome for a file that adds to no streaming table, or that was removed.
    pub fn passing(pipeline: &Pipeline, location: &Location) -> Ingested {
        let read = pipeline.flows().any(|(_, flow)| flow.file_sources().any(|source| source.reads(location)));
        Ingested::new(
            location,
            if read || !pipeline.blocked.is_empty() { FileOutcome::Noted } else { FileOutcome::Ignored },
        )
    }

    async fn load(&self, mut pipeline: Arc<Pipeline>, arrival: &Arrival) -> Result<Ingested> {
        let mut earlier = Ingested::new(&arrival.location, FileOutcome::Duplicate);
        for attempt in 0..2 * TRIES {
            match self.try_load(&pipeline, arrival, &mut earlier).await {
                Err(error) if error.kind() == ErrorKind::Conflict => self.ledger.back_off(attempt / 2).await,
                result => return result,
            }
            pipeline = self.engine.pipeline().await?;
        }
        Err(Error::outage(format!("{} could not be loaded, because other runs keep moving first", arrival.location)))
    }

    /// `done` gathers what the tries have achieved. A conflict means that another is needed.
    async fn try_load(&self, pipeline: &Pipeline, arrival: &Arrival, done: &mut Ingested) -> Result<Ingested> {
        let (ledger, key, started) = (&self.ledger, FileKey::of(&arrival.location), self.now());
        let readers = readers(pipeline, &arrival.location);
        let seen = together(readers.iter().map(|reader| ledger.get::<Seen>(ledger.seen_key(&key, &reader.slot()))));
        let replaces = readers.iter().any(|reader| reader.on_overwrite() == Overwrite::Replace);
        let fetch = |version| ledger.services.objects.fetch(&arrival.location, version);
        let records = async {
            let (generations, records, seen) = try_join!(ledger.generations(), ledger.quarantined(Some(&key)), seen)?;
            // An unload writes its record and a generation at once. Such a generation must not be seen without it.
            let was_loaded = generations.value.is_some() && seen.iter().any(|mark| mark.value.is_some());
            Ok((generations, if was_loaded { ledger.quarantined(Some(&key)).await? } else { records }, seen))
        };
        // Only the current version may replace another. Reading it last makes a later one show as a conflict.
        let ((generations, records, seen), file) = match replaces && arrival.content.is_none() {
            true => (records.await?, fetch(None).await?),
            false => try_join!(records, fetch(arrival.version.as_deref()))?,
        };
        let file = file.filter(|file| arrival.content.as_ref().is_none_or(|content| *content == file.content));
        let Some(file) = file else { return Ok(Ingested::new(&arrival.location, FileOutcome::Gone)) };
        let definition = definition(pipeline, &readers, &generations.value.clone().unwrap_or_default());
        let load = Load { pipeline, arrival, key, file, definition, records, generations, started };
        if let Some(standing) = self.standing(&load).await? {
            return Ok(standing);
        }
        match self.admit(&load, readers.into_iter().zip(seen).collect(), done).await {
            Err(error) if error.kind() == ErrorKind::Invalid => self.quarantine(&load, error).await,
            Err(error) => Err(error),
            Ok(()) => self.supersede(&load).await.map(|()| done.clone()),
        }
    }

    async fn admit(
        &self,
        load: &Load<'_>,
        readers: Vec<(Reader<'_>, Stored<Seen>)>,
        done: &mut Ingested,
    ) -> Result<()> {
        let tables: Vec<_> = readers.iter().map(|(reader, _)| reader.dataset.name.clone()).collect();
        let needs = self.needs(load, readers).await?;
        if needs.ignored && done.outcome != FileOutcome::Loaded {
            done.outcome = FileOutcome::Ignored;
        }
        if needs.ignored && !needs.marks.is_empty() {
            done.notices
                .push("its new content is ignored, since a file of this name is loaded (see onOverwrite)".to_owned());
        }
        for mark in needs.marks {
            self.ledger.write(&[mark]).await?;
        }
        let generations = load.generations.value.clone().unwrap_or_default();
        if !needs.wanting.is_empty() {
            let (readers, seen): (Vec<_>, Vec<_>) = needs.wanting.into_iter().unzip();
            self.evolve(load, &readers).await?;
            let (order, clock) = (load.arrival.order.unwrap_or(load.started).max(0), &self.ledger.services.clock);
            let id = |reader: &Reader| EntryId::new(generations.of(&reader.dataset.name).number, order, clock.random());
            let (entries, notices) =
                self.stage(load.pipeline, &readers, readers.iter().map(id).collect(), &load.file).await?;
            for notice in needs.notices.into_iter().chain(notices) {
                if !done.notices.contains(&notice) {
                    done.notices.push(notice);
                }
            }
            // The earlier version goes only now that this one is known to be good.
            if !needs.replaced.is_empty() {
                let replaced: Vec<_> = needs.replaced.iter().flat_map(|stored| &stored.value).collect();
                done.notices.extend(self.check_withdrawal(load.pipeline, &replaced, false).await?);
                self.withdraw(load.pipeline, &load.generations, &needs.replaced, Vec::new()).await?;
                return Err(Error::conflict("the table is being rebuilt"));
            }
            let parts: Vec<_> = readers.iter().zip(seen).zip(entries).collect();
            for chunk in parts.chunks(FLOWS_AT_ONCE) {
                let mut writes = Vec::new();
                for ((reader, seen), entry) in chunk {
                    let generation = generations.of(&reader.dataset.name).number;
                    writes.extend(
                        self.record(reader.slot(), generation, seen, entry.clone(), load.started, &done.notices)
                            .await?,
                    );
                }
                self.commit(load, &writes).await?;
            }
            let rows = parts.iter().flat_map(|(_, entry)| entry.payload.rows()).map(|rows| rows.count()).max();
            (done.outcome, done.rows, done.bytes) = (FileOutcome::Loaded, rows, load.file.info.size);
        }
        // A full refresh that began meanwhile may have listed the sources before this file was there.
        let now = self.generations().await?;
        match tables.iter().all(|table| now.of(table).number == generations.of(table).number) {
            true => Ok(()),
            false => Err(Error::conflict("a full refresh has begun")),
        }
    }

    async fn needs<'a>(&self, load: &Load<'_>, readers: Vec<(Reader<'a>, Stored<Seen>)>) -> Result<Needs<'a>> {
        let generations = load.generations.value.clone().unwrap_or_default();
        let mut needs = Needs::default();
        for (reader, seen) in readers {
            let (slot, generation) = (reader.slot(), generations.of(&reader.dataset.name));
            // A receipt is always written with a mark, so a key with none has no receipt.
            let Some(mark) = seen.value.as_ref() else {
                needs.wanting.push((reader, seen));
                continue;
            };
            let current = Seen { generation: generation.number, stamp: load.file.info.stamp.clone() };
            let own = self.ledger.receipt_key(&load.key, &slot, generation.number, &load.file.content);
            let had = self.ledger.get::<Receipt>(own).await?.value.is_some();
            let others = match reader.on_overwrite() {
                policy if had || policy == Overwrite::Append || load.arrival.content.is_some() => Vec::new(),
                _ => self.loaded_versions(load, &generations).await?,
            };
            let counts = |receipt: &Receipt| {
                receipt.slot == slot && (receipt.generation == generation.number || generation.keeps())
            };
            let mut others: Vec<_> =
                others.into_iter().filter(|other| other.value.as_ref().is_some_and(counts)).collect();
            if others.iter().flat_map(|other| &other.value).any(|other| other.content == load.file.content) {
                others.clear();
            }
            if had || (reader.on_overwrite() == Overwrite::Ignore && !others.is_empty()) {
                needs.ignored |= !had;
                if *mark != current && mark.generation <= generation.number {
                    needs.marks.push(seen.replace(Some(&current))?);
                }
                continue;
            }
            match reader.on_overwrite() {
                Overwrite::Reject if !others.is_empty() => {
                    let error = Error::new("FILE_OVERWRITTEN", "other bytes were already loaded under this name");
                    let advice = "The source has onOverwrite = reject. Upload the file under another name.";
                    return Err(reader.flow.blame(error.in_file(&load.arrival.location).advise(advice)));
                }
                Overwrite::Replace if !others.is_empty() => {
                    needs.notices.push("it replaces the rows of an earlier file of this name".to_owned());
                    needs.replaced.extend(others);
                }
                Overwrite::Append if mark.generation == generation.number && load.arrival.content.is_none() => {
                    needs.notices.push(
                        "its rows are added to those of an earlier file of this name (see onOverwrite)".to_owned(),
                    );
                }
                _ => {}
            }
            needs.wanting.push((reader, seen));
        }
        Ok(needs)
    }

    /// The key's live receipts. A withdrawn one's rows stay in the generation that it was withdrawn from.
    async fn loaded_versions(&self, load: &Load<'_>, generations: &Generations) -> Result<Vec<Stored<Receipt>>> {
        let receipts = self.ledger.receipts(Some(&load.key)).await?;
        let withdrawn = receipts.iter().flat_map(|stored| &stored.value).any(|receipt| receipt.withdrawn);
        if withdrawn && self.generations().await? != *generations {
            return Err(Error::conflict("a rebuild has begun"));
        }
        Ok(live(receipts, generations))
    }

    /// Stores the columns that the file adds to a stream. The pipeline must then be planned again.
    async fn evolve(&self, load: &Load<'_>, readers: &[Reader<'_>]) -> Result<()> {
        for reader in readers {
            for source in reader.sources.iter().filter(|source| source.options.evolves) {
                let (mut new, stored) = try_join!(
                    self.engine.new_columns(source.clone(), load.file.clone(), reader.flow.zone),
                    self.ledger.get::<SourceSchema>(self.ledger.schema_key(source))
                )?;
                // After a full refresh, a column that the plan has may be new to the stream again.
                if stored.value.as_ref() != Some(&source.schema) {
                    self.confirm_plan(load.pipeline).await?;
                }
                if new.is_empty() {
                    continue;
                }
                if let Some(mut schema) = stored.value.clone() {
                    new.retain(|column| find_field(&schema.data, &column.name).is_none());
                    schema.data.extend(new);
                    self.ledger.swap(&stored, Some(&schema)).await?;
                }
                return Err(Error::conflict("the stream has new columns"));
            }
        }
        Ok(())
    }

    /// The receipt, the queue entry and the mark, which are only ever written together.
    pub(crate) async fn record(
        &self,
        slot: sluice_ledger::Slot,
        generation: u64,
        seen: &Stored<Seen>,
        entry: Entry,
        time: i64,
        notices: &[String],
    ) -> Result<[Write; 3]> {
        let key = self.ledger.receipt_key(&FileKey::of(&entry.file.location), &slot, generation, &entry.content);
        // A mark from a later generation stays, or that generation's receipts would go unnoticed.
        let later = seen.value.clone().filter(|mark| mark.generation > generation);
        let mark = later.unwrap_or(Seen { generation, stamp: entry.file.stamp.clone() });
        let receipt = Receipt {
            generation,
            file: entry.file.clone(),
            content: entry.content.clone(),
            entry: entry.id.clone(),
            sources: entry.sources.clone(),
            time,
            rows: entry.payload.rows().iter().map(|rows| rows.count()).sum(),
            notices: notices.to_vec(),
            violations: entry.violations.clone(),
            payload: self.ledger.hold(&slot.table, entry.payload.clone()).await?,
            withdrawn: false,
            slot,
        };
        let queued = self.ledger.enqueue(&receipt.slot.table, entry).await?;
        Ok([Write { condition: Condition::Absent, ..Write::put(key, &receipt)? }, queued, seen.replace(Some(&mark))?])
    }

    async fn commit(&self, load: &Load<'_>, writes: &[Write]) -> Result<()> {
        if self.now() - load.started > STAGING_LIFE {
            return Err(Error::conflict("the staged files are too old"));
        }
        // A refusal may answer the repeat of a write that went through.
        let ours = self.ledger.write(writes).await?
            || self.ledger.services.checkpoints.get(&writes[0].key).await? == writes[0].value;
        if ours { Ok(()) } else { Err(Error::conflict("another run has loaded the file")) }
    }

    /// Quarantines a file that has killed three functions.
    async fn give_up(&self, pipeline: &Pipeline, arrival: &Arrival, attempts: &Stored<Attempt>) -> Result<Ingested> {
        let Some(file) = self.ledger.services.objects.stat(&arrival.location).await? else {
            return Ok(Ingested::new(&arrival.location, FileOutcome::Gone));
        };
        let error =
            Error::new("FILE_TOO_DEMANDING", "three tries at this file ended the function, for lack of memory or time")
                .in_file(&arrival.location)
                .advise(
                    "Run `sluice retry` on a machine with more memory. Give the function more for the next such file.",
                );
        let generations = self.generations().await?;
        let record = Quarantine {
            file,
            content: None,
            definition: definition(pipeline, &readers(pipeline, &arrival.location), &generations),
            flow: None,
            reason: error.to_string(),
            time: self.now(),
            standing: Standing::Quarantined,
            by_content: false,
        };
        let key = self.ledger.quarantine_key(&FileKey::of(&arrival.location), None);
        match self.ledger.write(&[attempts.replace(None)?, Write::put(key, &record)?]).await? {
            true => Ok(crate::ingest::quarantine::outcome(&record)),
            false => Err(Error::outage(format!("another function is loading {}", arrival.location))),
        }
    }
}
