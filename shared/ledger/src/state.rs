//! The few small records that each pass of refresh needs, which one query reads.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluice_model::{Digest, Result, TableName};

use crate::{Key, Ledger, Stored, Write};

/// How many times a table has been reset by a full refresh.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u64,
    /// Set until every file that was there at the start is staged, quarantined or gone.
    pub listing: Option<Listing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub since: i64,
    /// The oldest generation whose receipts name the earlier versions to load again.
    pub from: u64,
    /// Whether files that were loaded keep their staged rows, and are not read again.
    pub keep: bool,
}

impl Generation {
    /// Whether a receipt of that generation counts: it is of this one, or has yet to be carried into it.
    pub fn draws_on(&self, generation: u64) -> bool {
        (self.listing.as_ref().map_or(self.number, |listing| listing.from)..=self.number).contains(&generation)
    }

    pub fn keeps(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.keep)
    }
}

/// One record, so that a table and those downstream are reset together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generations(BTreeMap<String, Generation>);

impl Generations {
    pub fn of(&self, table: &TableName) -> Generation {
        self.0.get(&table.to_string()).cloned().unwrap_or_default()
    }

    /// `published` is the generation that the table itself is in, which a restored store may not have reached.
    pub fn reset(&mut self, table: &TableName, published: u64, list_since: Option<i64>, keep: bool) {
        let old = self.of(table);
        let (from, kept) = old.listing.map_or((old.number, true), |listing| (listing.from, listing.keep));
        let listing = list_since.map(|since| Listing { since, from, keep: keep && kept });
        self.0.insert(table.to_string(), Generation { number: old.number.max(published) + 1, listing });
    }

    pub fn listed(&mut self, table: &TableName, number: u64) {
        self.0
            .get_mut(&table.to_string())
            .into_iter()
            .filter(|now| now.number == number)
            .for_each(|now| now.listing = None);
    }
}

/// The last of a table's commits whose entries were deleted from the queue.
///
/// It follows the count in the table by at most one. Any other gap shows a lost or restored store, or a dropped table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub ordinal: u64,
    /// Whether all of those entries are gone.
    pub clean: bool,
}

impl Default for Settled {
    fn default() -> Self {
        Self { ordinal: 0, clean: true }
    }
}

/// Work that was started and has had no outcome, so it may have killed its function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// What was attempted. The count starts again when it changes.
    pub of: Digest,
    pub count: u32,
}

impl Attempt {
    /// The record of one more attempt, or None if three have come to nothing.
    pub fn after(last: Option<&Self>, of: Digest) -> Option<Self> {
        let count = last.filter(|last| last.of == of).map_or(0, |last| last.count);
        (count < 3).then_some(Self { of, count: count + 1 })
    }
}

pub struct State {
    pk: String,
    records: BTreeMap<String, String>,
}

impl State {
    pub fn get<T: Serialize + DeserializeOwned>(&self, sk: String) -> Result<Stored<T>> {
        let text = self.records.get(&sk).cloned();
        Stored::new(Key { pk: self.pk.clone(), sk }, text)
    }

    pub fn generations(&self) -> Result<Generations> {
        Ok(self.get("generations".to_owned())?.value.unwrap_or_default())
    }

    pub fn settled(&self, table: &TableName, generation: u64) -> Result<Stored<Settled>> {
        self.get(format!("settled#{table}#{generation}"))
    }

    pub fn attempt(&self, table: &TableName) -> Result<Stored<Attempt>> {
        self.get(format!("attempt#{table}"))
    }
}

impl Ledger {
    pub async fn state(&self) -> Result<State> {
        let pk = self.key("state", "").pk;
        let records = self.services.checkpoints.query(&pk, "", usize::MAX).await?;
        Ok(State { pk, records: records.into_iter().map(|(key, text)| (key.sk, text)).collect() })
    }

    pub async fn generations(&self) -> Result<Stored<Generations>> {
        self.get(self.key("state", "generations")).await
    }

    /// Applies `change` to the current generations, again if someone else moves them first.
    /// Makes the writes of `also`, which must have no conditions, in the same step.
    pub async fn change_generations(&self, change: impl Fn(&mut Generations), also: &[Write]) -> Result<()> {
        for attempt in 0..crate::record::TRIES {
            let stored = self.generations().await?;
            let mut changed = stored.value.clone().unwrap_or_default();
            change(&mut changed);
            if self.swap_with(stored.replace(Some(&changed))?, also).await? {
                return Ok(());
            }
            self.back_off(attempt).await;
        }
        Err(sluice_model::Error::outage("other runs keep starting full refreshes"))
    }
}
