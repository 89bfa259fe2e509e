//! Follows rows back to their files, so that a failing flow can name those that may be at fault.

use sluice_model::{Error, ErrorKind, Flow, Input, Location};

use crate::refresh::draft::Draft;
use crate::refresh::pass::Pass;
use crate::state::progress::Progress;
use crate::state::report::some;

/// So many files are kept with a table.
const RECENT_FILES: usize = 5;

impl Draft<'_> {
    /// Notes the files of the rows that the commit brings.
    pub fn came_from(&mut self, mut files: Vec<Location>) {
        files.truncate(RECENT_FILES);
        self.progress.recent = files;
        self.progress.recent_after = self.base.as_ref().map_or(0, |base| base.cursor().appended);
    }
}

impl Pass<'_> {
    /// The files of the rows that are new to a flow. None if it is more than one commit behind, so that some are unknown.
    pub fn suspects(&self, flow: &Flow, progress: &Progress) -> Option<Vec<Location>> {
        let mut files = Vec::new();
        for input in flow.plan.scans() {
            let Input::Table { name, .. } = input else { continue };
            let Some(table) = self.table(name).ok().flatten() else { continue };
            let Some(upstream) = Progress::of(&table).ok().flatten() else { continue };
            match progress.position(&flow.name, name).map(|position| &position.cursor) {
                Some(read) if *read == table.cursor() => {}
                Some(read) if read.appended < upstream.recent_after => return None,
                _ => files.extend(upstream.recent),
            }
        }
        Some(files)
    }
}

pub(crate) fn blame(flow: &Flow, error: Error, suspects: Option<Vec<Location>>) -> Error {
    let about_rows = error.kind() == ErrorKind::Invalid && !error.advises("--full-refresh");
    let hint = match suspects {
        Some(files) if files.is_empty() => None,
        Some(files) => {
            Some(format!("The newest rows came from {}.", some(&files.iter().map(Location::to_string).collect())))
        }
        None => Some(
            "Any file since its last update may be at fault: see its first failure in `sluice history --json`."
                .to_owned(),
        ),
    };
    match hint.filter(|_| about_rows) {
        Some(hint) => flow.blame(error).advise(format!("{hint} `sluice unload` takes a file out.")),
        None => flow.blame(error),
    }
}
