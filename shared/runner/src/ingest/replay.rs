//! Brings into a table's new generation the files that a listing cannot find: earlier versions, and staged rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_ledger::{Entry, EntryId, FileKey, Generations, Receipt, Seen};
use sluice_model::{Error, Location, Pipeline, Result, TableName};

use crate::rebuild::full_refresh::is_appended;
use crate::{Arrival, FileOutcome, Ingested, Report, Runner, TRIES, together};

impl Runner {
    /// Can be repeated, and goes on where it stopped. False if it ran out of time.
    pub(crate) async fn replay(
        &self,
        pipeline: &Arc<Pipeline>,
        generations: &Generations,
        tables: &[&TableName],
        report: &mut Report,
    ) -> Result<bool> {
        if tables.is_empty() {
            return Ok(true);
        }
        let mut by_key: BTreeMap<Location, Vec<Receipt>> = BTreeMap::new();
        for receipt in self.live_receipts(generations).await? {
            if tables.contains(&&receipt.slot.table) && receipt.generation < generations.of(&receipt.slot.table).number
            {
                by_key.entry(receipt.file.location.clone()).or_default().push(receipt);
            }
        }
        let replayed = together(by_key.into_values().map(|mut receipts| async move {
            receipts.sort_by_key(|receipt| receipt.entry.arrival());
            let mut files = Vec::new();
            for receipt in receipts {
                if self.out_of_time() {
                    return Ok(None);
                }
                files.extend(self.replay_one(pipeline, generations, &receipt).await?);
            }
            Ok(Some(files))
        }));
        let replayed = replayed.await?;
        let complete = replayed.iter().all(Option::is_some);
        let keeps = tables.iter().any(|table| generations.of(table).keeps());
        report.carried |= keeps && replayed.iter().any(Option::is_some);
        report.files.extend(replayed.into_iter().flatten().flatten());
        Ok(complete)
    }

    async fn replay_one(
        &self,
        pipeline: &Arc<Pipeline>,
        generations: &Generations,
        receipt: &Receipt,
    ) -> Result<Option<Ingested>> {
        let (generation, file) = (generations.of(&receipt.slot.table), &receipt.file);
        if generation.keeps() {
            if self.carry(receipt, generation.number).await? {
                return Ok(None);
            }
        } else if file.version.is_none() || !is_appended(pipeline, receipt) {
            return Ok(None);
        } else if self.ledger.services.objects.stat(&file.location).await?.is_none_or(|now| now.stamp == file.stamp) {
            // The listing finds it, or it was deleted on purpose.
            return Ok(None);
        }
        let records = self.ledger.quarantined(Some(&FileKey::of(&file.location))).await?;
        let failed =
            |record: &sluice_ledger::Quarantine| record.by_content && record.content.as_ref() == Some(&receipt.content);
        if !generation.keeps() && records.iter().flat_map(|stored| &stored.value).any(failed) {
            return Ok(None);
        }
        let arrival = Arrival {
            version: file.version.clone(),
            order: Some(if generation.keeps() { receipt.entry.arrival() } else { file.modified - 1 }),
            content: Some(receipt.content.clone()),
            ..Arrival::new(file.location.clone())
        };
        let ingested = self.ingest(pipeline, &arrival).await?;
        if generation.keeps() && !matches!(ingested.outcome, FileOutcome::Loaded | FileOutcome::Duplicate) {
            let table = pipeline.short_name(&receipt.slot.table);
            let message = format!(
                "{table} cannot be rebuilt: the rows that were loaded from {} can no longer be read",
                file.location
            );
            return Err(Error::new("LOADED_VERSION_LOST", message).advise(format!(
                "Put the file back, or give its rows up with `sluice run --full-refresh {table} --force`."
            )));
        }
        Ok(Some(ingested))
    }

    /// Queues a receipt's staged rows again. False if they are gone, as after another engine's clean-up.
    async fn carry(&self, receipt: &Receipt, generation: u64) -> Result<bool> {
        let (ledger, key) = (&self.ledger, FileKey::of(&receipt.file.location));
        let payload = ledger.open(receipt.payload.clone()).await?;
        for location in payload.locations() {
            if ledger.services.objects.stat(&location).await?.is_none() {
                return Ok(false);
            }
        }
        let entry = Entry {
            id: EntryId::new(generation, receipt.entry.arrival(), ledger.services.clock.random()),
            flow: receipt.slot.flow.clone(),
            sources: receipt.sources.clone(),
            file: receipt.file.clone(),
            content: receipt.content.clone(),
            payload,
            derived: Vec::new(),
            violations: receipt.violations.clone(),
            spilled: None,
        };
        for attempt in 0..TRIES {
            let seen = ledger.get::<Seen>(ledger.seen_key(&key, &receipt.slot)).await?;
            let writes = self
                .record(receipt.slot.clone(), generation, &seen, entry.clone(), receipt.time, &receipt.notices)
                .await?;
            if ledger.write(&writes).await? || ledger.services.checkpoints.get(&writes[0].key).await?.is_some() {
                return Ok(true);
            }
            ledger.back_off(attempt).await;
        }
        Err(Error::outage(format!("other runs keep loading {}", receipt.file.location)))
    }
}
