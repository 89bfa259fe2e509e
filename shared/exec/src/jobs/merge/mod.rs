//! Applies an AUTO CDC flow's changes to its table.
//!
//! The state is a log of the events that can still matter, by key. A key's rows are always worked out afresh from its
//! events, so they cannot depend on the order of arrival or on where one run ended.

mod files;
mod log;
mod replay;
#[cfg(test)]
mod tests;

use sluice_model::{Layout, Produced, Result, Rows, RunJob, Target};

use crate::array::{Batch, types};
use crate::jobs::engine::{Engine, file_name};
use crate::query::run::Run;
use files::KeyedFiles;
use log::Log;

const FILE_ROWS: usize = 250_000;
/// The table's properties name each file of the log, so a log that would fill more files than this gets larger ones.
const FULL_LOG_FILES: usize = 32;

impl Engine {
    /// Gives the table's new files, the files that they replace, and the state for the next run.
    pub fn merge(&self, job: &RunJob) -> Result<Produced> {
        self.merge_in_files_of(FILE_ROWS, job)
    }

    fn merge_in_files_of(&self, file_rows: usize, job: &RunJob) -> Result<Produced> {
        self.run_flow(job, |run| self.apply_changes(run, file_rows, job))
    }

    fn apply_changes(&self, run: &Run, file_rows: usize, job: &RunJob) -> Result<Produced> {
        let log = Log::new(job)?;
        let columns = &log.rows.layout.columns;
        let changes = Batch::concat(run.start(&job.plan)?.map(|batch| log.events(batch?)), &types(columns))?;
        let mut produced = Produced {
            rows: Rows { layout: job.target.layout.clone(), files: Vec::new() },
            state: job.state.clone(),
            ..Produced::default()
        };
        if changes.height == 0 {
            return Ok(produced);
        }

        // The events come sorted, so the writer need not sort them again.
        let layout = Layout { sort: Vec::new(), ..log.rows.layout.clone() };
        let logged = KeyedFiles {
            storage: &self.storage,
            rows: &log.rows,
            target: &Target { layout, folder: job.state_folder.clone() },
            by: &log.rows.layout.sort,
            file_rows: file_rows.max((log.rows.count() as usize + changes.height) / FULL_LOG_FILES),
            name: file_name(job.moment, 1),
        };
        let mut events = logged.rows_with_keys_of(&changes)?;
        let known = events.iter().map(|batch| batch.height).sum::<usize>();
        events.push(changes);
        let outcome = replay::replay(Batch::concat(events.into_iter().map(Ok), &types(columns))?, known, &log)?;
        if outcome.keys.is_empty() {
            return Ok(produced);
        }
        let (removed, added) = logged.replace(&outcome.keys, outcome.events)?;
        produced.state = vec![log.after(&removed, added)];

        let table = KeyedFiles {
            storage: &self.storage,
            rows: &job.current,
            target: &job.target,
            by: &log.table_keys,
            file_rows,
            name: file_name(job.moment, 0),
        };
        (produced.removed, produced.rows.files) = table.replace(&outcome.keys, log.to_table.apply(&outcome.rows)?)?;
        Ok(produced)
    }
}
