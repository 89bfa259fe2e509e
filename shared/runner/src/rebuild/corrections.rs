//! Takes a file's rows out again, by rebuilding its tables from the staged rows of every other file.

use std::collections::{BTreeMap, BTreeSet};

use sluice_ledger::{FileKey, Generations, Quarantine, Receipt, Standing, Stored, Write};
use sluice_model::{Error, ErrorKind, Pipeline, Result};

use crate::ingest::quarantine::only;
use crate::rebuild::full_refresh::with_downstream;
use crate::{Report, Runner, TRIES};

/// With their records and the generations, these fit in one transaction.
const WITHDRAWN_AT_ONCE: usize = 25;

/// The latest receipt of each file whose rows are in a table, or belong in the one that is being rebuilt.
pub(crate) fn live(receipts: Vec<Stored<Receipt>>, generations: &Generations) -> Vec<Stored<Receipt>> {
    let mut latest = BTreeMap::new();
    for stored in receipts {
        let Some(receipt) = &stored.value else { continue };
        let generation = generations.of(&receipt.slot.table);
        if generation.draws_on(receipt.generation) {
            let file = (receipt.file.location.clone(), receipt.slot.clone(), receipt.content.clone());
            // A rebuild that was under way may have copied a receipt while it was withdrawn.
            let rank = (receipt.generation == generation.number, receipt.withdrawn, receipt.generation);
            if latest.get(&file).is_none_or(|(known, _)| *known < rank) {
                latest.insert(file, (rank, stored));
            }
        }
    }
    latest.into_values().filter(|((_, withdrawn, _), _)| !withdrawn).map(|(_, stored)| stored).collect()
}

impl Runner {
    /// The [`live`] receipts of every file.
    pub(crate) async fn live_receipts(&self, generations: &Generations) -> Result<Vec<Receipt>> {
        Ok(live(self.ledger.receipts(None).await?, generations).into_iter().filter_map(|stored| stored.value).collect())
    }

    /// Marks some of the receipts and starts the rebuild, in one step with `also`. The caller looks again for the rest.
    pub(crate) async fn withdraw(
        &self,
        pipeline: &Pipeline,
        stored: &Stored<Generations>,
        receipts: &[Stored<Receipt>],
        mut also: Vec<Write>,
    ) -> Result<()> {
        let mut tables = BTreeSet::new();
        for stored in receipts.iter().take(WITHDRAWN_AT_ONCE) {
            let Some(receipt) = stored.value.clone() else { continue };
            tables.insert(receipt.slot.table.clone());
            also.push(stored.replace(Some(&Receipt { withdrawn: true, ..receipt }))?);
        }
        let mut generations = stored.value.clone().unwrap_or_default();
        for dataset in with_downstream(pipeline, tables)? {
            generations.reset(&dataset.name, 0, dataset.file_streams().next().map(|_| self.now()), true);
        }
        also.push(stored.replace(Some(&generations))?);
        if self.ledger.write(&also).await? { Ok(()) } else { Err(Error::conflict("another run has started a rebuild")) }
    }

    /// Takes out the rows of every loaded version of a key, or of its `latest` alone.
    pub async fn unload(&self, key: &str, latest: bool, force: bool) -> Result<Report> {
        let pipeline = self.engine.pipeline().await?;
        let generations = self.generations().await?;
        let mut loaded = self.live_receipts(&generations).await?;
        let location = only(loaded.iter().map(|receipt| receipt.file.location.clone()), key, "loaded")?;
        loaded.retain(|receipt| receipt.file.location == location);
        if let Some(blocked) = pipeline.blocked.iter().find_map(|blocked| blocked.error.clone()) {
            return Err(blocked.advise("Nothing was unloaded, because the file's rows may be in this dataset."));
        }
        let newest = loaded.iter().max_by_key(|receipt| receipt.entry.arrival()).map(|receipt| receipt.content.clone());
        let wanted = |receipt: &Receipt| {
            pipeline.dataset(&receipt.slot.table).is_some() && (!latest || Some(&receipt.content) == newest.as_ref())
        };
        let versions: BTreeSet<_> =
            loaded.iter().filter(|receipt| wanted(receipt)).map(|receipt| &receipt.content).collect();
        let mut report = Report::default();
        let going: Vec<_> = loaded.iter().filter(|receipt| wanted(receipt)).collect();
        self.check_withdrawal(&pipeline, &going, force).await?.into_iter().for_each(|notice| report.notice(notice));
        for receipt in loaded.iter().filter(|receipt| pipeline.dataset(&receipt.slot.table).is_none()) {
            let name = pipeline.short_name(&receipt.slot.table);
            report.notice(format!("{name} keeps the file's rows, because it is no longer defined"));
        }
        let (file, mut conflicts) = (FileKey::of(&location), 0);
        loop {
            let stored = self.ledger.generations().await?;
            let mut receipts =
                live(self.ledger.receipts(Some(&file)).await?, &stored.value.clone().unwrap_or_default());
            receipts.retain(|stored| stored.value.as_ref().is_some_and(wanted));
            receipts.truncate(WITHDRAWN_AT_ONCE);
            if receipts.is_empty() {
                break;
            }
            let contents: BTreeMap<_, _> =
                receipts.iter().flat_map(|r| &r.value).map(|r| (&r.content, &r.file)).collect();
            let records = contents.into_iter().map(|(content, info)| {
                let record = Quarantine {
                    file: info.clone(),
                    content: Some(content.clone()),
                    definition: Default::default(),
                    flow: None,
                    reason: "It was unloaded. `sluice retry` with its name loads it again.".to_owned(),
                    time: self.now(),
                    standing: Standing::Unloaded,
                    by_content: true,
                };
                Write::put(self.ledger.quarantine_key(&file, Some(content)), &record)
            });
            match self.withdraw(&pipeline, &stored, &receipts, records.collect::<Result<_>>()?).await {
                Err(error) if error.kind() == ErrorKind::Conflict && conflicts < TRIES => conflicts += 1,
                other => other?,
            }
        }
        report.notice(match versions.len() {
            1 => format!("{location}: unloaded"),
            count => format!("{location}: {count} versions unloaded"),
        });
        self.publish_all(report).await
    }
}
