//! Ingest, refresh, sweep and upkeep, composed from the ledger, the tables and an [`Engine`].
//!
//! The CLI, the functions and the simulation all run this code. It knows neither Polars nor AWS, and has no clock of
//! its own. `docs/guarantees.md` describes the protocol.

mod ingest;
mod inspect;
mod rebuild;
mod refresh;
mod stage;
mod state;
mod upkeep;
mod waking;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream::iter};
use sluice_ledger::{Fetched, Generations, Ledger, Services, SinkCatalog};
use sluice_model::{
    DatasetKind, Error, Field, FileSource, Location, Moment, Pipeline, Produced, Result, Rows, RunJob, Sink, StageJob,
    Staged, TableName, Target, Zone,
};
use sluice_tables::Tables;

pub use ingest::load::Arrival;
pub use ingest::quarantine::FileRecord;
pub use ingest::sweep::list_source;
pub use inspect::{Effect, Preview, Status};
pub use state::history::{RunRecord, UpdateRecord};
pub use state::report::{FileOutcome, Ingested, Outcome, Report, Update};
pub use upkeep::Upkeep;

/// How many requests to the services are made at once.
const AT_ONCE: usize = 16;
/// How often work starts over because someone else moved first.
const TRIES: u32 = 6;

/// Plans the project, and does everything that touches rows.
#[async_trait(?Send)]
pub trait Engine {
    /// The plan for the files and the stored schemas that there are now.
    async fn pipeline(&self) -> Result<Arc<Pipeline>>;

    /// The file's columns that the source does not have yet. An error if the project cannot take them.
    async fn new_columns(&self, source: Arc<FileSource>, file: Fetched, zone: Zone) -> Result<Vec<Field>>;

    async fn stage(&self, job: StageJob) -> Result<Staged>;

    async fn run(&self, job: RunJob) -> Result<Produced>;

    async fn rewrite(&self, rows: Vec<Rows>, target: Target, moment: Moment) -> Result<Rows>;

    async fn export(&self, rows: Rows, sink: Sink, zone: Zone, to: Location) -> Result<()>;
}

/// Hands files to the ingest function, which loads them side by side and then wakes refresh.
#[async_trait(?Send)]
pub trait Workers {
    async fn ingest(&self, files: &[Arrival]) -> Result<()>;
}

/// A step of long work, for a progress bar.
#[derive(Clone, Copy, Debug)]
pub enum Activity<'a> {
    WaitingForLease,
    Loading { done: usize, total: usize },
    Updating(&'a str),
}

/// Clones share their caches.
#[derive(Clone)]
pub struct Runner {
    pub ledger: Ledger,
    /// In a function, the time after which no new work starts. Only a function can be killed by its work.
    pub stop_at: Option<i64>,
    /// False where a file lock does the lease's job.
    pub leased: bool,
    pub workers: Option<Rc<dyn Workers>>,
    pub watcher: Rc<dyn Fn(Activity)>,
    engine: Rc<dyn Engine>,
    tables: Tables,
    sinks: Tables,
    folders: Rc<RefCell<BTreeMap<TableName, Location>>>,
}

impl Runner {
    pub fn new(ledger: Ledger, engine: Rc<dyn Engine>) -> Self {
        let sinks = Services { catalog: Arc::new(SinkCatalog(ledger.clone())), ..ledger.services.clone() };
        let (tables, sinks, watcher) = (Tables::new(&ledger.services), Tables::new(&sinks), Rc::new(|_: Activity| {}));
        Self {
            ledger,
            stop_at: None,
            leased: true,
            workers: None,
            watcher,
            engine,
            tables,
            sinks,
            folders: Rc::default(),
        }
    }

    pub async fn pipeline(&self) -> Result<Arc<Pipeline>> {
        self.engine.pipeline().await
    }

    /// A conflict if the project plans otherwise by now, as it does once a stream's columns have changed.
    async fn confirm_plan(&self, pipeline: &Pipeline) -> Result<()> {
        match std::ptr::eq(&*self.engine.pipeline().await?, pipeline) {
            true => Ok(()),
            false => Err(Error::conflict("the columns of an input have changed since this work was planned")),
        }
    }

    fn now(&self) -> i64 {
        self.ledger.services.clock.now()
    }

    fn out_of_time(&self) -> bool {
        self.stop_at.is_some_and(|stop| self.now() >= stop)
    }

    fn moment(&self) -> Moment {
        let clock = &self.ledger.services.clock;
        Moment { now: clock.now(), seed: [clock.random(), clock.random()] }
    }

    async fn generations(&self) -> Result<Generations> {
        Ok(self.ledger.generations().await?.value.unwrap_or_default())
    }

    fn tables(&self, kind: DatasetKind) -> &Tables {
        if kind == DatasetKind::Sink { &self.sinks } else { &self.tables }
    }

    /// Where a new table of this name keeps its files.
    async fn folder(&self, name: &TableName, kind: DatasetKind) -> Result<Location> {
        use sluice_ledger::Catalog;
        if kind == DatasetKind::Sink {
            return SinkCatalog(self.ledger.clone()).folder(name).await;
        }
        if let Some(folder) = self.folders.borrow().get(name) {
            return Ok(folder.clone());
        }
        let folder = self.ledger.services.catalog.folder(name).await?;
        self.folders.borrow_mut().insert(name.clone(), folder.clone());
        Ok(folder)
    }

    fn state_folder(&self, name: &TableName) -> Location {
        self.ledger.storage.join(&format!("state/{name}"))
    }
}

/// Makes requests concurrently, lets every one end, and gives their answers in order.
async fn together<T, F: Future<Output = Result<T>>>(requests: impl IntoIterator<Item = F>) -> Result<Vec<T>> {
    iter(requests).buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}
