//! Compacts every table, and deletes the files and records that nothing needs any more.
//!
//! A commit itself expires snapshots and merges manifests.

use std::collections::BTreeSet;

use sluice_ledger::{HOUR, Receipt, Stored, Write, encode};
use sluice_model::{Dataset, Location, Pipeline, Result};

use crate::refresh::pass::Pass;
use crate::refresh::selection::Selection;
use crate::state::progress::{Progress, Published};
use crate::{Report, Runner};

/// A younger file may belong to a commit that is still under way.
const ORPHAN_AGE: i64 = 72 * HOUR;
/// How long a file stays after it is first found unused, for readers of a snapshot that has just expired.
const GRACE: i64 = HOUR;
const INTERVAL: i64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, Default)]
pub struct Upkeep {
    /// How many fewer data files the tables have.
    pub compacted: usize,
    pub deleted: usize,
    /// The unused files that a later upkeep will delete.
    pub marked: usize,
}

impl Runner {
    pub(crate) async fn upkeep_if_due(&self) -> Result<()> {
        let last: Stored<i64> = self.ledger.get(self.ledger.key("control", "upkeep")).await?;
        if last.value.is_none_or(|last| self.now() - last >= INTERVAL) && !self.out_of_time() {
            // Recorded first, so that an upkeep which kills the function is not tried on every sweep.
            self.ledger.write(&[Write::put(last.key, &self.now())?]).await?;
            if last.value.is_some() {
                self.upkeep(false).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn upkeep(&self, thorough: bool) -> Result<Upkeep> {
        let (pipeline, started) = (&*self.engine.pipeline().await?, self.now());
        // Read before the tables, since a file moves from a queue into a table and never back.
        let receipts = self.ledger.receipts(None).await?;
        let mut needed = self.staged_files(pipeline, &receipts).await?;
        let (selection, mut report, mut upkeep) = (Selection::default(), Report::default(), Upkeep::default());
        let pass = Pass::start(self, pipeline, &selection, started, &mut report).await?;
        let mut unused = Vec::new();
        for dataset in &pipeline.datasets {
            let Some(table) = pass.table(&dataset.name)? else { continue };
            let Ok(progress) = Progress::of_own(&table, pipeline) else { continue };
            needed.extend(progress.state_files().into_iter().chain(Published::of(&table)?.ids.location()));
            let mut files = self.tables(dataset.kind).unreferenced(&table).await?;
            // Older ones may be those of an earlier table of this name, which someone has renamed and kept.
            files.retain(|file| file.modified >= progress.created - HOUR);
            for folder in [self.state_folder(&dataset.name), self.ledger.staging(&dataset.name)] {
                files.extend(self.ledger.services.objects.list_all(&folder).await?);
            }
            unused.extend(
                files.into_iter().filter(|file| file.modified < started - ORPHAN_AGE).map(|file| file.location),
            );
            upkeep.compacted += pass.compact(dataset, thorough).await?;
            self.forget(dataset, &progress, &pass, &receipts).await?;
        }
        unused.retain(|file| !needed.contains(file));
        (upkeep.deleted, upkeep.marked) = self.delete_marked(unused.into_iter().collect()).await?;
        self.trim_history().await.map(|()| upkeep)
    }

    async fn staged_files(&self, pipeline: &Pipeline, receipts: &[Stored<Receipt>]) -> Result<BTreeSet<Location>> {
        let mut needed = BTreeSet::new();
        for receipt in receipts.iter().flat_map(|stored| &stored.value) {
            needed.extend(
                self.ledger
                    .open(receipt.payload.clone())
                    .await?
                    .locations()
                    .into_iter()
                    .chain(receipt.payload.location()),
            );
        }
        for dataset in &pipeline.datasets {
            needed.extend(
                self.ledger.queue(&dataset.name, None, usize::MAX).await?.iter().flat_map(|entry| entry.locations()),
            );
        }
        Ok(needed)
    }

    /// Deletes the receipts and entries of the generations that the table has left behind.
    async fn forget(
        &self,
        dataset: &Dataset,
        progress: &Progress,
        pass: &Pass<'_>,
        receipts: &[Stored<Receipt>],
    ) -> Result<()> {
        let generation = pass.generations.of(&dataset.name);
        if progress.generation == 0 || progress.generation != generation.number {
            return Ok(());
        }
        let old = |receipt: &Receipt| receipt.slot.table == dataset.name && receipt.generation < generation.number;
        let keys =
            receipts.iter().filter(|stored| stored.value.as_ref().is_some_and(old)).map(|stored| stored.key.clone());
        self.ledger.discard(&dataset.name, generation.number).await?;
        self.ledger.delete_all(keys.collect()).await
    }

    /// Deletes the files that were also unused an hour or more ago, and marks the others.
    async fn delete_marked(&self, unused: BTreeSet<Location>) -> Result<(usize, usize)> {
        let (objects, place) = (&self.ledger.services.objects, self.ledger.storage.join("unused.json"));
        let (time, marked): (i64, BTreeSet<Location>) = self.ledger.read(&place).await?.unwrap_or_default();
        if (!marked.is_empty() && self.now() - time < GRACE) || (unused.is_empty() && marked.is_empty()) {
            return Ok((0, unused.len()));
        }
        let (due, later): (Vec<_>, Vec<_>) = unused.into_iter().partition(|file| marked.contains(file));
        objects.delete(&due).await?;
        objects.put(&place, encode(&(self.now(), &later))?.into()).await?;
        Ok((due.len(), later.len()))
    }
}
