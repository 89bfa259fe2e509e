//! Takes some files' rows out again, by rebuilding their tables from the staged rows of every other file.

use std::collections::BTreeSet;

use sluice_ledger::{Generation, Generations, Receipt, ReloadFrom, Stored, Write};
use sluice_model::{Pipeline, Result, TableName, Timestamp};

use crate::rebuild::{reload_of, with_downstream};

/// So many receipts fit in one transaction, beside what else a correction writes.
pub(crate) const WITHDRAWN_AT_ONCE: usize = 25;

/// Both of its parts must be written in one step.
pub(crate) struct Withdrawal {
    /// Mark the receipts, and start the rebuild.
    pub writes: Vec<Write>,
    /// As they are after those.
    pub generations: Generations,
}

impl Withdrawal {
    pub fn of(
        pipeline: &Pipeline,
        stored: &Stored<Generations>,
        receipts: &[&Stored<Receipt>],
        now: Timestamp,
    ) -> Result<Self> {
        let mut writes = Vec::new();
        let mut tables = BTreeSet::new();
        for stored in receipts {
            let Some(receipt) = stored.value.clone() else { continue };
            tables.insert(receipt.slot.table.clone());
            writes.push(stored.replace(Some(&Receipt { withdrawn: true, ..receipt }))?);
        }

        let rebuild = Self::of_tables(pipeline, stored, tables, now)?;
        writes.extend(rebuild.writes);
        Ok(Self { writes, ..rebuild })
    }

    /// A rebuild that takes nothing out.
    pub fn of_tables(
        pipeline: &Pipeline,
        stored: &Stored<Generations>,
        tables: BTreeSet<TableName>,
        now: Timestamp,
    ) -> Result<Self> {
        let mut generations = stored.value.clone().unwrap_or_default();
        for dataset in with_downstream(pipeline, tables)? {
            generations.reset(&dataset.name, Generation::FIRST, reload_of(dataset, ReloadFrom::StagedRows), now);
        }
        Ok(Self { writes: vec![stored.replace(Some(&generations))?], generations })
    }
}
