//! `sluice watch`: a run after each change to a definition or a source.

mod files;

use sluice_host::{Access, Host, Project};
use sluice_model::{Control, Error, Location, Result};

use self::files::Files;
use crate::session::Session;
use crate::{run, terminal, tracer};

const REFUSAL: &str = "CANNOT_WATCH_S3";

/// Ends only when it is interrupted, or if the project cannot be watched from the start.
pub fn watch(session: &Session) -> Result<()> {
    let folder = session.local_folder("watch")?;
    let (mut files, mut first) = (Files::new(folder.clone())?, true);
    loop {
        let settled = files.settle();
        let project = survey(session, &mut files);
        // The survey may have found a new source, whose files must settle too.
        if project.is_ok() && files.look() != settled {
            continue;
        }
        match project.and_then(|project| update(session, project)) {
            Err(error) if first && matches!(error.condition(), REFUSAL | "PIPELINE_SPEC_FILE_NOT_FOUND") => {
                return Err(error);
            }
            Err(error) => terminal::error(&error.to_string()),
            Ok(_) => {}
        }
        first = false;
        terminal::say(&format!("Watching {}. Ctrl-C stops.", folder.display()));
        let changed = files.wait_for_change(&settled);
        terminal::say(&format!("\nChanged: {}", changed.strip_prefix(&folder).unwrap_or(&changed).display()));
    }
}

/// Traces the project and tells `files` what it reads. It stores nothing, because a file may be half written.
fn survey(session: &Session, files: &mut Files) -> Result<Project> {
    let project = session.project()?;
    let storage = session.stage.bindings(project.folder.clone()).location(&project.spec.storage)?;
    on_disk("storage", &storage)?;
    files.set_spec(&project.spec, &storage);
    let mut host = session.wait(Host::open(project, &session.stage, &session.world, Access::Read))?;
    tracer::trace(&mut host, tracer::Purpose::Run)?;
    let sources = host.sources();
    sources.iter().flat_map(|source| &source.paths).try_for_each(|path| on_disk("source", &path.root))?;
    files.sources = sources;
    Ok(host.project)
}

fn on_disk(what: &str, location: &Location) -> Result<()> {
    match location.is_s3() {
        false => Ok(()),
        true => Err(Error::new(REFUSAL, format!("watch works on this machine's files, and the {what} is {location}"))
            .advise("Use `sluice run`, or write s3://__BUCKET__/__PREFIX__/ and leave the bucket unbound.")),
    }
}

fn update(session: &Session, project: Project) -> Result<bool> {
    let host = session.wait(Host::open(project, &session.stage, &session.world, Access::Write))?;
    run::update_on(session, &host, async |runner| runner.run(&Control::default()).await)
}
