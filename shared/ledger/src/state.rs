//! The few small records that each pass of refresh needs, which one query reads.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluice_model::{Result, TableName};

use crate::{Attempts, Generation, Generations, Key, Ledger, Stored};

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

pub struct State {
    pk: String,
    records: BTreeMap<String, String>,
}

impl State {
    pub fn get<T: Serialize + DeserializeOwned>(&self, sk: String) -> Result<Stored<T>> {
        let text = self.records.get(&sk).cloned();
        Stored::new(Key { pk: self.pk.clone(), sk }, text)
    }

    /// What follows `prefix` in the keys that start with it.
    pub fn keys_after<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.records.keys().filter_map(move |key| key.strip_prefix(prefix))
    }

    pub fn generations(&self) -> Result<Generations> {
        Ok(self.get("generations".to_owned())?.value.unwrap_or_default())
    }

    pub fn settled(&self, table: &TableName, generation: Generation) -> Result<Stored<Settled>> {
        self.get(format!("settled#{table}#{generation}"))
    }

    pub fn attempts(&self, table: &TableName) -> Result<Stored<Attempts>> {
        self.get(format!("attempt#{table}"))
    }
}

impl Ledger {
    pub async fn state(&self) -> Result<State> {
        let pk = self.key("state", "").pk;
        let records = self.services.checkpoints.query(&pk, "", usize::MAX).await?;
        Ok(State { pk, records: records.into_iter().map(|(key, text)| (key.sk, text)).collect() })
    }
}
