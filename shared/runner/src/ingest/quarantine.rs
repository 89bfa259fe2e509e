//! Files that are kept out of the tables, and what the user can learn and do about any file.

use std::collections::BTreeSet;

use sluice_ledger::{FileKey, Quarantine, Standing, Write};
use sluice_model::{Error, Location, Result};

use crate::ingest::load::Load;
use crate::{Arrival, FileOutcome, Ingested, Report, Runner, together};

/// One version of a file, in one flow if it is loaded.
#[derive(Clone, Debug)]
pub struct FileRecord {
    pub location: Location,
    pub flow: Option<String>,
    /// `queued`, `loaded`, `quarantined`, `dismissed` or `unloaded`.
    pub status: &'static str,
    pub time: i64,
    pub rows: Option<u64>,
    pub notices: Vec<String>,
    pub reason: Option<String>,
}

pub(crate) fn outcome(record: &Quarantine) -> Ingested {
    let outcome =
        if record.standing == Standing::Quarantined { FileOutcome::Quarantined } else { FileOutcome::Ignored };
    Ingested {
        reason: Some(record.reason.clone()),
        flow: record.flow.clone(),
        ..Ingested::new(&record.file.location, outcome)
    }
}

/// Whether `key` is the location, or its last segments.
fn is_named(location: &Location, key: Option<&str>) -> bool {
    let rest = |key: &str| location.as_str().strip_suffix(key.strip_prefix("./").unwrap_or(key));
    key.is_none_or(|key| rest(key).is_some_and(|rest| rest.is_empty() || rest.ends_with('/')))
}

/// The one location that `key` names among `known`.
pub(crate) fn only(known: impl Iterator<Item = Location>, key: &str, what: &str) -> Result<Location> {
    let named: std::collections::BTreeSet<_> = known.filter(|location| is_named(location, Some(key))).collect();
    match Vec::from_iter(named).as_slice() {
        [one] => Ok(one.clone()),
        [] => {
            Err(Error::new("FILE_NOT_FOUND", format!("no {what} file is named {key}"))
                .advise("`sluice files` lists them."))
        }
        [a, b, ..] => {
            Err(Error::new("AMBIGUOUS_FILE", format!("{key} could be {a} or {b}")).advise("Give more of the path."))
        }
    }
}

impl Runner {
    /// The answer for a file whose record keeps it out.
    pub(crate) async fn standing(&self, load: &Load<'_>) -> Result<Option<Ingested>> {
        let file = &load.file;
        for stored in load.records.iter().filter(|_| !load.arrival.insist) {
            let given_up = |record: &&Quarantine| {
                let same = record
                    .content
                    .as_ref()
                    .map_or(record.file.stamp == file.info.stamp, |content| *content == file.content);
                same && record.standing != Standing::Quarantined
            };
            let Some(record) = stored.value.as_ref().filter(given_up) else { continue };
            if record.file.stamp != file.info.stamp {
                // The same bytes were put again. The new stamp spares each sweep from reading them.
                self.ledger.swap(stored, Some(&Quarantine { file: file.info.clone(), ..record.clone() })).await?;
            }
            return Ok(Some(outcome(record)));
        }
        Ok(None)
    }

    pub(crate) async fn quarantine(&self, load: &Load<'_>, error: Error) -> Result<Ingested> {
        let error = error.in_file(&load.arrival.location).advise(
            "The file is quarantined and nothing from it was loaded. Upload a corrected file, or change the flow.",
        );
        let record = Quarantine {
            file: load.file.info.clone(),
            content: Some(load.file.content.clone()),
            definition: load.definition.clone(),
            flow: error.flow().map(str::to_owned),
            reason: error.to_string(),
            time: self.now(),
            standing: Standing::Quarantined,
            by_content: load.arrival.content.is_some(),
        };
        let current = self.ledger.services.objects.stat(&load.arrival.location).await?;
        if record.by_content || current.is_none_or(|current| current.stamp == record.file.stamp) {
            let key = self.ledger.quarantine_key(&load.key, load.arrival.content.as_ref());
            self.ledger.write(&[Write::put(key, &record)?]).await?;
        }
        Ok(outcome(&record))
    }

    /// Deletes the records that a good file has made untrue.
    pub(crate) async fn supersede(&self, load: &Load<'_>) -> Result<()> {
        // A function may have given up on a large file while this one was loading it.
        let records = match load.arrival.is_large() {
            true => &self.ledger.quarantined(Some(&load.key)).await?,
            false => &load.records,
        };
        for stored in records {
            let Some(record) = &stored.value else { continue };
            let same = record.content.as_ref() == Some(&load.file.content) || record.file.stamp == load.file.info.stamp;
            let outdated = !same && !record.by_content && load.arrival.content.is_none() && {
                let current = self.ledger.services.objects.stat(&load.arrival.location).await?;
                current.is_none_or(|current| current.stamp != record.file.stamp)
            };
            if outdated || (same && (record.standing == Standing::Quarantined || load.arrival.insist)) {
                self.ledger.swap(stored, None).await?;
            }
        }
        Ok(())
    }

    /// Oldest first. `key` is a location or its last segments.
    pub async fn files(&self, key: Option<&str>, only_quarantined: bool) -> Result<Vec<FileRecord>> {
        let mut files = Vec::new();
        if !only_quarantined {
            let mut receipts = self.live_receipts(&self.generations().await?).await?;
            receipts.retain(|receipt| is_named(&receipt.file.location, key));
            let tables: BTreeSet<_> = receipts.iter().map(|receipt| &receipt.slot.table).collect();
            let queues = together(tables.into_iter().map(|table| self.ledger.queue(table, None, usize::MAX))).await?;
            let queued: BTreeSet<_> = queues.into_iter().flatten().map(|entry| entry.id).collect();
            files.extend(receipts.into_iter().map(|receipt| FileRecord {
                location: receipt.file.location,
                flow: Some(receipt.slot.flow),
                status: if queued.contains(&receipt.entry) { "queued" } else { "loaded" },
                time: receipt.time,
                rows: Some(receipt.rows),
                notices: receipt.notices,
                reason: None,
            }));
        }
        let records = self.ledger.quarantined(None).await?.into_iter().filter_map(|stored| stored.value);
        files.extend(records.filter(|record| !only_quarantined || record.standing == Standing::Quarantined).map(
            |record| {
                let status = match record.standing {
                    Standing::Quarantined => "quarantined",
                    Standing::Dismissed => "dismissed",
                    Standing::Unloaded => "unloaded",
                };
                let (location, reason) = (record.file.location, Some(record.reason));
                FileRecord {
                    location,
                    flow: record.flow,
                    status,
                    time: record.time,
                    rows: None,
                    notices: Vec::new(),
                    reason,
                }
            },
        ));
        files.retain(|file| is_named(&file.location, key));
        files.sort_by(|a, b| (a.time, &a.location).cmp(&(b.time, &b.location)));
        Ok(files)
    }

    /// Reads the quarantined files again, or the one named, even if that was dismissed or unloaded. Then publishes.
    pub async fn retry(&self, key: Option<&str>) -> Result<Report> {
        let mut records: Vec<_> =
            self.ledger.quarantined(None).await?.into_iter().filter_map(|stored| stored.value).collect();
        let locations = records.iter().map(|record| record.file.location.clone());
        let named = key.map(|key| only(locations, key, "quarantined, dismissed or unloaded")).transpose()?;
        records.retain(|record| {
            named.as_ref().map_or(record.standing == Standing::Quarantined, |named| *named == record.file.location)
        });
        let (pipeline, mut report) = (self.engine.pipeline().await?, Report::default());
        for record in records {
            let file = self.ingest(&pipeline, &Arrival { insist: true, ..again(&record) }).await?;
            if file.outcome == FileOutcome::Gone {
                report.notice(format!("{}: that version is gone. `sluice dismiss` gives it up.", file.location));
            }
            report.files.push(file);
        }
        self.publish_all(report).await
    }

    pub async fn dismiss(&self, key: &str) -> Result<Location> {
        let mut records = self.ledger.quarantined(None).await?;
        records.retain(|stored| stored.value.as_ref().is_some_and(|record| record.standing == Standing::Quarantined));
        let locations = records.iter().flat_map(|stored| &stored.value).map(|record| record.file.location.clone());
        let location = only(locations, key, "quarantined")?;
        for stored in self.ledger.quarantined(Some(&FileKey::of(&location))).await? {
            let Some(record) = stored.value.clone().filter(|record| record.standing == Standing::Quarantined) else {
                continue;
            };
            if !self.ledger.swap(&stored, Some(&Quarantine { standing: Standing::Dismissed, ..record })).await? {
                return Err(
                    Error::conflict(format!("{location} was read again meanwhile")).advise("See `sluice files`.")
                );
            }
        }
        Ok(location)
    }
}

/// The file that a record is about.
pub(crate) fn again(record: &Quarantine) -> Arrival {
    let arrival = Arrival { size: Some(record.file.size), ..Arrival::new(record.file.location.clone()) };
    match record.by_content {
        true => Arrival { version: record.file.version.clone(), content: record.content.clone(), ..arrival },
        false => arrival,
    }
}
