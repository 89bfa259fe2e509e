//! Which receipts count.

use std::collections::BTreeMap;

use sluice_ledger::{Generations, Ledger, Receipt, Stored};
use sluice_model::Result;

/// The latest receipt of each version whose rows are in a table, or belong in the one that is being rebuilt.
pub(crate) fn live(receipts: Vec<Stored<Receipt>>, generations: &Generations) -> Vec<Stored<Receipt>> {
    #[derive(PartialEq, PartialOrd)]
    struct Rank {
        is_current: bool,
        /// A rebuild that was under way may have copied a receipt while it was withdrawn.
        is_withdrawn: bool,
        generation: sluice_ledger::Generation,
    }

    let mut latest = BTreeMap::new();
    for stored in receipts {
        let Some(receipt) = &stored.value else { continue };
        let generation = generations.of(&receipt.slot.table);
        if !generation.draws_on(receipt.generation) {
            continue;
        }

        let version =
            (receipt.file.location.clone(), receipt.slot.clone(), receipt.content.clone(), receipt.succession.repeat);
        let rank = Rank {
            is_current: receipt.generation == generation.number,
            is_withdrawn: receipt.withdrawn,
            generation: receipt.generation,
        };
        if latest.get(&version).is_none_or(|(known, _)| *known < rank) {
            latest.insert(version, (rank, stored));
        }
    }
    latest.into_values().filter(|(rank, _)| !rank.is_withdrawn).map(|(_, stored)| stored).collect()
}

/// The [`live`] receipts of every file, with those of one key side by side.
pub(crate) async fn all_live(ledger: &Ledger, generations: &Generations) -> Result<Vec<Receipt>> {
    let receipts = live(ledger.receipts(None).await?, generations);
    Ok(receipts.into_iter().filter_map(|stored| stored.value).collect())
}

/// Leaves out the versions that a file has grown beyond, since the last holds their rows too.
pub(crate) fn without_outgrown(mut receipts: Vec<Receipt>) -> Vec<Receipt> {
    let series = |receipt: &Receipt| (receipt.file.location.clone(), receipt.slot.clone(), receipt.series());
    let mut largest = BTreeMap::new();
    for receipt in &receipts {
        let size = largest.entry(series(receipt)).or_insert(0);
        *size = receipt.file.size.max(*size);
    }
    receipts.retain(|receipt| largest.get(&series(receipt)) == Some(&receipt.file.size));
    receipts
}
