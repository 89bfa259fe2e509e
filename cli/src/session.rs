//! Finds the project that a command is about, and opens it.

use std::path::{Path, PathBuf};

use sluice_host::{Access, Host, Project, Stage, World};
use sluice_ledger::Objects;
use sluice_model::{Error, Location, Result};
use tokio::runtime::Runtime;

use crate::args::Place;
use crate::stack;
use crate::tracer::{self, Purpose};

pub struct Session {
    pub stage: Stage,
    pub world: World,
    /// With `--stack`, the function that does a run.
    pub refresh_function: Option<String>,
    spec: Option<String>,
    runtime: Runtime,
}

impl Session {
    pub fn new(place: Place) -> Result<Self> {
        let Place { spec, bucket, prefix, database, stack } = place;
        let checkpoint_table = std::env::var("SLUICE_CHECKPOINT_TABLE").ok();
        let stage = Stage { bucket, prefix, database, checkpoint_table, scratch: None };
        let (spec, runtime) = (spec.filter(|spec| !spec.is_empty()), sluice_host::runtime()?);
        let mut session = Self { stage, world: World::default(), refresh_function: None, spec, runtime };
        if let Some(name) = stack {
            let (stage, function) = session.wait(stack::settings(&session.world, &name))?;
            (session.stage, session.refresh_function) = (stage, Some(function));
        }
        Ok(session)
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub fn project(&self) -> Result<Project> {
        self.wait(Project::load(&self.place()?, &self.world))
    }

    /// The project's folder, for a command that does not work on one in S3.
    pub fn local_folder(&self, command: &str) -> Result<PathBuf> {
        let place = self.place()?;
        if place.is_s3() {
            return Err(Error::unsupported(format!("`{command}` on a project in S3, such as {place}"))
                .advise("Name a copy on this machine with --spec."));
        }
        let path = Path::new(place.as_str());
        Ok(path.parent().filter(|_| path.is_file()).unwrap_or(path).to_owned())
    }

    fn place(&self) -> Result<Location> {
        let place = match &self.spec {
            Some(spec) => Location::parse(spec, &here()?)?,
            None => Location::local(Project::find(&here()?)?),
        };
        // Files are known by their paths, so a link to the project must not give them new ones.
        let real = |path: &Path| path.canonicalize().ok().map(|path| Location::local(&path));
        let (path, name) = (Path::new(place.as_str()), place.file_name());
        let linked =
            if path.is_file() { path.parent().and_then(real).map(|folder| folder.join(name)) } else { real(path) };
        Ok(linked.filter(|_| !place.is_s3()).unwrap_or(place))
    }

    /// Without what the Python files define, which takes a second to find.
    pub fn open_untraced(&self, access: Access) -> Result<Host> {
        self.wait(Host::open(self.project()?, &self.stage, &self.world, access))
    }

    pub fn open(&self, access: Access) -> Result<Host> {
        let mut host = self.open_untraced(access)?;
        tracer::trace(&mut host, Purpose::Run)?;
        Ok(host)
    }

    /// Waits for work on a project, whose errors then show the lines that they point to.
    pub fn wait_on<T>(&self, host: &Host, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait(work).map_err(|error| host.project.quote(error))
    }

    /// The file appears whole or not at all. A pipe or a device is written in place.
    pub fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return std::fs::write(path, bytes)
                .map_err(|error| Error::outage(format!("cannot write {}: {error}", path.display())));
        }
        self.wait(self.world.put(&Location::local(&here()?.join(path)), bytes.into()))
    }
}

pub fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::outage(format!("cannot find the current folder: {error}")))
}
