//! Follows rows back to their files, so that a failing flow can name those that may be at fault.

use sluice_model::{Error, ErrorKind, Flow, Location};

use crate::refresh::pass::Pass;
use crate::state::progress::Progress;
use crate::state::report::first_few;

/// The files of the rows that are new to a flow.
#[derive(Clone)]
pub(super) enum Suspects {
    Known(Vec<Location>),
    /// The flow is more than one commit behind.
    Unknown,
}

impl Suspects {
    /// `own` are the files that the flow reads itself.
    pub fn of(pass: &Pass, flow: &Flow, progress: &Progress, own: Vec<Location>) -> Self {
        let mut files = own;
        for (name, _) in flow.tables() {
            let Some(table) = pass.table(name).ok().flatten() else { continue };
            let Some(upstream) = Progress::of(&table).ok().flatten() else { continue };
            match progress.position(&flow.name, name).map(|position| &position.cursor) {
                Some(read) if *read == table.cursor() => {}
                Some(read) if read.appended < upstream.recent_after => return Self::Unknown,
                _ => files.extend(upstream.recent),
            }
        }
        Self::Known(files)
    }

    pub fn files(self) -> Vec<Location> {
        match self {
            Self::Known(files) => files,
            Self::Unknown => Vec::new(),
        }
    }

    pub fn blame(&self, flow: &Flow, error: Error) -> Error {
        let is_about_rows = error.kind() == ErrorKind::Invalid
            && !error.advises("--full-refresh")
            && error.condition() != "PATH_NOT_FOUND";
        let hint = match self {
            Self::Known(files) if files.is_empty() => None,
            Self::Known(files) => Some(format!(
                "The newest rows came from {}.",
                first_few(&files.iter().map(Location::to_string).collect())
            )),
            Self::Unknown => Some(
                "Any file since its last update may be at fault: see its first failure in `sluice history --json`."
                    .to_owned(),
            ),
        };
        match hint.filter(|_| is_about_rows) {
            Some(hint) => flow.blame(error).advise(format!("{hint} `sluice unload` takes a file out.")),
            None => flow.blame(error),
        }
    }
}
