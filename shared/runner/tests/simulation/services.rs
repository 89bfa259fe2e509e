//! The ledger's four services, over a network that delays, loses and repeats.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use sluice_ledger::{
    Catalog, Checkpoints, Clock, Fetched, Key, Listing, Objects, Outcome, Page, Pointer, Services, Write,
};
use sluice_model::{Body, Digest, Error, Location, ObjectInfo, Result, TableName, Timestamp};

use crate::store::Safeguard;
use crate::world::{Fate, State, World};

/// Conditional writes are few, and their faults matter most.
const WRITE_WEIGHT: f64 = 8.0;

struct Client {
    world: World,
    /// Whether calls are answered at once and never fail.
    direct: bool,
}

fn services(world: &World, direct: bool) -> Services {
    let client = Arc::new(Client { world: world.clone(), direct });
    Services { checkpoints: client.clone(), objects: client.clone(), catalog: client.clone(), clock: client }
}

/// What the functions use.
pub fn remote(world: &World) -> Services {
    services(world, false)
}

/// What the checks read through.
pub fn direct(world: &World) -> Services {
    services(world, true)
}

impl Client {
    /// None if no reply comes.
    async fn send<T, F>(&self, what: &str, fate: Fate, effect: F) -> Option<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut State) -> T + Send + 'static,
    {
        let lands = !matches!(fate, Fate::Throttled | Fate::Lost);
        let answer = self.world.with(|state| {
            state.trace_call(format_args!("{what}: {fate:?}"));
            let slow = matches!(fate, Fate::Late | Fate::Stalled);
            let delay = if slow { state.span(&[500, 5_000, 90_000]) } else { state.latency() };
            state.after(delay, move |state| lands.then(|| effect(state)))
        });
        let value = if fate == Fate::Late { None } else { answer.await.unwrap() };
        self.world.sleep(self.world.with(State::latency)).await;
        value.filter(|_| fate != Fate::Unconfirmed)
    }

    async fn call<T, F>(&self, what: String, effect: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut State) -> T + Send + 'static,
    {
        if self.direct {
            return Ok(self.world.with(effect));
        }
        let fate = self.world.with(|state| state.fate(1.0));
        self.send(&what, fate, effect).await.ok_or_else(|| Error::outage(format!("{what} failed")))
    }

    async fn conditional<F>(&self, what: String, apply: F) -> Result<Outcome>
    where
        F: Fn(&mut State) -> Outcome + Send + 'static,
    {
        if self.direct {
            return Ok(self.world.with(apply));
        }
        let (fate, label) = (self.world.with(|state| state.fate(WRITE_WEIGHT)), what.clone());
        let effect = move |state: &mut State| {
            let first = apply(state);
            state.trace(format_args!("    {label} lands: {first:?}"));
            if fate == Fate::Repeated { apply(state) } else { first }
        };
        match self.send(&what, fate, effect).await {
            Some(outcome) => Ok(outcome),
            None if fate == Fate::Throttled => Err(Error::outage(format!("{what} was throttled"))),
            None if self.world.with(|state| state.lacks(Safeguard::ReadBack)) => Ok(Outcome::Done),
            None => Ok(Outcome::Unknown),
        }
    }
}

/// A key with its digests cut short, for the trace.
fn brief(key: &Key) -> String {
    let parts: Vec<_> = key.pk.split('#').skip(1).chain(key.sk.split('#')).map(|part| format!("{part:.15}")).collect();
    parts.join("/")
}

#[async_trait]
impl Checkpoints for Client {
    async fn get(&self, key: &Key) -> Result<Option<String>> {
        let key = key.clone();
        self.call(format!("get {}", brief(&key)), move |state| state.get(&key)).await
    }

    async fn query(&self, pk: &str, prefix: &str, limit: usize) -> Result<Vec<(Key, String)>> {
        let start = Key { pk: pk.to_owned(), sk: prefix.to_owned() };
        self.call(format!("query {}", brief(&start)), move |state| state.query(&start, limit)).await
    }

    async fn write(&self, writes: &[Write]) -> Result<Outcome> {
        let keys = writes.iter().map(|write| &write.key).collect::<BTreeSet<_>>().len();
        assert!(keys == writes.len() && (1..=100).contains(&keys), "DynamoDB would not take {writes:?}");
        let step = |write: &Write| format!("{}{}", if write.value.is_some() { '+' } else { '-' }, brief(&write.key));
        let what = format!("write {}", writes.iter().map(step).collect::<Vec<_>>().join(" "));
        let writes = writes.to_vec();
        self.conditional(what, move |state| state.write(&writes)).await
    }
}

impl Client {
    async fn object(
        &self,
        verb: &str,
        location: &Location,
        version: Option<&str>,
    ) -> Result<Option<(ObjectInfo, Bytes)>> {
        let (location, version) = (location.clone(), version.map(str::to_owned));
        let what = format!("{verb} {location}");
        let effect = move |state: &mut State| {
            state.store.reads += 1;
            state.object(&location, version.as_deref())
        };
        self.call(what, effect).await
    }
}

#[async_trait]
impl Objects for Client {
    async fn stat(&self, location: &Location) -> Result<Option<ObjectInfo>> {
        Ok(self.object("stat", location, None).await?.map(|(info, _)| info))
    }

    async fn fetch(&self, location: &Location, version: Option<&str>) -> Result<Option<Fetched>> {
        let Some((info, bytes)) = self.object("fetch", location, version).await? else { return Ok(None) };
        Ok(Some(Fetched { info, content: Digest::of_bytes(&bytes), body: Body::Memory(Arc::from(&bytes[..])) }))
    }

    async fn read(&self, location: &Location) -> Result<Option<Bytes>> {
        Ok(self.object("read", location, None).await?.map(|(_, bytes)| bytes))
    }

    async fn put(&self, location: &Location, bytes: Bytes) -> Result<()> {
        let location = location.clone();
        self.call(format!("put {location}"), move |state| drop(state.put(location, bytes))).await
    }

    async fn list(&self, folder: &Location, after: Option<&Location>) -> Result<Page> {
        let (folder, after) = (folder.clone(), after.cloned());
        self.call(format!("list {folder}"), move |state| state.list(&folder, after)).await
    }

    async fn delete(&self, locations: &[Location]) -> Result<()> {
        let locations = locations.to_vec();
        self.call(format!("delete {} files", locations.len()), move |state| state.delete(&locations)).await
    }

    async fn has_folder(&self, folder: &Location) -> Result<bool> {
        Ok(!self.list(folder, None).await?.objects.is_empty())
    }
}

#[async_trait]
impl Catalog for Client {
    async fn folder(&self, name: &TableName) -> Result<Location> {
        let folder = Location::s3("lake", &format!("tables/{}", name.table));
        self.call(format!("folder {name}"), move |_| folder).await
    }

    async fn load(&self, name: &TableName) -> Result<Option<Pointer>> {
        let name = name.clone();
        self.call(format!("load {name}"), move |state| state.store.pointers.get(&name).cloned()).await
    }

    async fn swap(&self, name: &TableName, from: Option<&Pointer>, to: &Listing) -> Result<Outcome> {
        let (name, from, metadata) = (name.clone(), from.cloned(), to.metadata.clone());
        let what = format!("swap {name} to {:.14}", metadata.file_name());
        self.conditional(what, move |state| state.swap(&name, from.as_ref(), &metadata)).await
    }
}

#[async_trait]
impl Clock for Client {
    fn now(&self) -> Timestamp {
        self.world.with(|state| state.time_in(0))
    }

    fn random(&self) -> u64 {
        self.world.with(|state| state.random.u64(..))
    }

    async fn sleep(&self, duration: Duration) {
        self.world.sleep(duration.as_micros() as i64).await;
    }
}
