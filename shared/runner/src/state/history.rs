//! A short record of each run that changed something or failed.

use serde::{Deserialize, Serialize};
use sluice_ledger::Write;
use sluice_model::Result;

use crate::{FileOutcome, Outcome, Report, Runner};

const KEPT_RUNS: usize = 500;
const ERROR_CHARACTERS: usize = 1_000;
const DATASETS_PER_RUN: usize = 60;

/// The serde form is part of the stored formats.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    pub started: i64,
    pub ended: i64,
    pub quarantined: usize,
    /// Those that did not stay unchanged, failures first.
    pub datasets: Vec<UpdateRecord>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpdateRecord {
    pub name: String,
    pub outcome: Outcome,
    pub rows: u64,
    pub added: Option<u64>,
    pub files: usize,
    pub error: Option<String>,
}

impl Runner {
    pub(crate) async fn remember(&self, started: i64, report: &Report) -> Result<()> {
        if report.is_ok() && !report.made_progress() {
            return Ok(());
        }
        let text = |error: &sluice_model::Error| error.to_string().chars().take(ERROR_CHARACTERS).collect();
        let mut changed: Vec<_> =
            report.datasets.iter().filter(|update| update.outcome != Outcome::Unchanged).collect();
        changed.sort_by_key(|update| update.error.is_none());
        let datasets = changed.into_iter().take(DATASETS_PER_RUN).map(|update| UpdateRecord {
            name: update.name.clone(),
            outcome: update.outcome,
            rows: update.rows,
            added: update.added,
            files: update.files,
            error: update.error.as_ref().map(text),
        });
        let quarantined = report.files.iter().filter(|file| file.outcome == FileOutcome::Quarantined).count();
        let error = report.errors.first().map(text);
        let record = RunRecord { started, ended: self.now(), quarantined, datasets: datasets.collect(), error };
        // Counted backwards, so that the newest sorts first.
        let key = self.ledger.key("history", format!("{:019}", i64::MAX - started));
        if let Err(error) = self.ledger.write(&[Write::put(key, &record)?]).await {
            tracing::warn!(error = error.message(), "the run is missing from the history");
        }
        Ok(())
    }

    /// Newest first.
    pub async fn history(&self, limit: usize) -> Result<Vec<RunRecord>> {
        let stored = self.ledger.query(self.ledger.key("history", ""), limit).await?;
        Ok(stored.into_iter().filter_map(|stored| stored.value).collect())
    }

    pub(crate) async fn trim_history(&self) -> Result<()> {
        let stored = self.ledger.query::<RunRecord>(self.ledger.key("history", ""), usize::MAX).await?;
        self.ledger.delete_all(stored.into_iter().skip(KEPT_RUNS).map(|stored| stored.key).collect()).await
    }
}
