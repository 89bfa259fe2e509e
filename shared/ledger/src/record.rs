//! Typed, versioned records in one pipeline's part of the checkpoint store.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluice_model::{Error, ErrorKind, Location, Result, TableName};

use crate::{Condition, Key, Outcome, Services, Write};

/// Of every record, and of the state in tables' properties. Version 2 only adds to version 1, so both decode alike.
pub const FORMAT_VERSION: u64 = 2;

/// How often a write whose outcome is unknown is tried.
pub(crate) const TRIES: u32 = 6;

const MAX_INLINE_BYTES: usize = 60_000;

/// A value, or the file under `storage` that holds it if it is too large for a record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held<T> {
    Inline(T),
    Spilled(Location),
}

impl<T> Held<T> {
    pub fn location(&self) -> Option<Location> {
        if let Self::Spilled(location) = self { Some(location.clone()) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u64,
    record: T,
}

pub fn encode(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(&Versioned { v: FORMAT_VERSION, record }).map_err(Error::internal)
}

/// `what` names the record in an error.
pub fn decode<T: DeserializeOwned>(text: &str, what: impl std::fmt::Display) -> Result<T> {
    let damaged =
        |error| Error::new("RECORD_DAMAGED", format!("{what} cannot be read: {error}")).of_kind(ErrorKind::Outage);
    let outer: Versioned<&serde_json::value::RawValue> = serde_json::from_str(text).map_err(damaged)?;
    if outer.v > FORMAT_VERSION {
        return Err(Error::newer_format(&what, outer.v, FORMAT_VERSION));
    }

    // Whatever could be encoded must be readable, however deep its types are nested.
    let mut parser = serde_json::Deserializer::from_str(outer.record.get());
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).map_err(damaged)
}

/// A record as it was read, which a later write can be conditional on.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub key: Key,
    pub value: Option<T>,
    pub(crate) text: Option<String>,
}

impl<T: Serialize + DeserializeOwned> Stored<T> {
    pub(crate) fn new(key: Key, text: Option<String>) -> Result<Self> {
        let value =
            text.as_ref().map(|text| decode(text, format_args!("the checkpoint {}/{}", key.pk, key.sk))).transpose()?;
        Ok(Self { key, value, text })
    }

    /// A record that is known not to be there.
    pub fn absent(key: Key) -> Self {
        Self { key, value: None, text: None }
    }

    /// Writes or deletes the record, if it still is as it was read.
    pub fn replace(&self, value: Option<&T>) -> Result<Write> {
        let condition = self.text.clone().map_or(Condition::Absent, Condition::Equals);
        Ok(Write { key: self.key.clone(), value: value.map(encode).transpose()?, condition })
    }

    /// The record as it is once [`Self::replace`] is done.
    pub fn replaced(&self, value: Option<T>) -> Result<Self> {
        Ok(Self { key: self.key.clone(), text: value.as_ref().map(encode).transpose()?, value })
    }
}

impl Write {
    pub fn put(key: Key, record: &impl Serialize) -> Result<Self> {
        Ok(Self { key, value: Some(encode(record)?), condition: Condition::Always })
    }

    pub fn delete(key: Key) -> Self {
        Self { key, value: None, condition: Condition::Always }
    }
}

#[derive(Clone)]
pub struct Ledger {
    pub services: Services,
    /// The pipeline's `storage`.
    pub storage: Location,
    namespace: String,
}

impl Ledger {
    pub fn new(services: Services, database: &str, pipeline: &str, storage: Location) -> Self {
        Self { services, storage, namespace: format!("{database}.{pipeline}") }
    }

    pub fn key(&self, partition: &str, sk: impl Into<String>) -> Key {
        Key { pk: format!("{}#{partition}", self.namespace), sk: sk.into() }
    }

    pub async fn get<T: Serialize + DeserializeOwned>(&self, key: Key) -> Result<Stored<T>> {
        let text = self.services.checkpoints.get(&key).await?;
        Stored::new(key, text)
    }

    /// The records whose sort keys start with `start`'s.
    pub async fn query<T: Serialize + DeserializeOwned>(&self, start: Key, limit: usize) -> Result<Vec<Stored<T>>> {
        let found = self.services.checkpoints.query(&start.pk, &start.sk, limit).await?;
        found.into_iter().map(|(key, text)| Stored::new(key, Some(text))).collect()
    }

    /// Tries until the outcome is known. False if a condition failed, which an earlier try may itself have caused.
    pub async fn write(&self, writes: &[Write]) -> Result<bool> {
        for attempt in 0..TRIES {
            match self.services.checkpoints.write(writes).await? {
                Outcome::Done => return Ok(true),
                Outcome::Refused => return Ok(false),
                Outcome::Unknown => self.back_off(attempt).await,
            }
        }
        Err(Error::outage("the checkpoint store does not confirm a write"))
    }

    /// Makes the record `value` if it still is as it was read, and tells whether it now is `value`.
    pub async fn swap<T: Serialize + DeserializeOwned>(&self, from: &Stored<T>, value: Option<&T>) -> Result<bool> {
        self.swap_with(from.replace(value)?, &[]).await
    }

    /// Makes the writes of `also`, which must have no conditions, in the same step as `write`.
    pub(crate) async fn swap_with(&self, write: Write, also: &[Write]) -> Result<bool> {
        // A refusal may answer the repeat of a write that went through.
        Ok(self.write(&[std::slice::from_ref(&write), also].concat()).await?
            || self.services.checkpoints.get(&write.key).await? == write.value)
    }

    pub async fn back_off(&self, attempt: u32) {
        let clock = &self.services.clock;
        clock.sleep(Duration::from_millis(clock.random() % (50 << attempt.min(6)))).await;
    }

    /// Where the files go that wait for a table and cannot join it as they are.
    pub fn staging(&self, table: &TableName) -> Location {
        self.storage.join(&format!("staged/{table}"))
    }

    pub async fn hold<T: Serialize>(&self, table: &TableName, value: T) -> Result<Held<T>> {
        let text = encode(&value)?;
        if text.len() <= MAX_INLINE_BYTES {
            return Ok(Held::Inline(value));
        }
        let location = self.staging(table).join(&format!("{}.json", self.services.clock.unique()));
        self.services.objects.put(&location, text.into()).await.map(|()| Held::Spilled(location))
    }

    pub async fn open<T: DeserializeOwned>(&self, held: Held<T>) -> Result<T> {
        match held {
            Held::Inline(value) => Ok(value),
            Held::Spilled(at) => {
                self.read(&at).await?.ok_or_else(|| Error::outage(format!("{at}, which a checkpoint names, is gone")))
            }
        }
    }

    /// A record that is stored as a file.
    pub async fn read<T: DeserializeOwned>(&self, location: &Location) -> Result<Option<T>> {
        let bytes = self.services.objects.read(location).await?;
        bytes.map(|bytes| decode(&String::from_utf8_lossy(&bytes), location)).transpose()
    }

    pub async fn delete_all(&self, keys: Vec<Key>) -> Result<()> {
        for chunk in keys.chunks(100) {
            self.write(&chunk.iter().cloned().map(Write::delete).collect::<Vec<_>>()).await?;
        }
        Ok(())
    }
}
