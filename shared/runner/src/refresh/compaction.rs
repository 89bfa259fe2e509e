//! Merges a table's small files.

use std::collections::BTreeMap;

use sluice_model::{DataFile, Dataset, Result, Rows};
use sluice_tables::Data;

use crate::refresh::pass::Pass;

const SMALL_BYTES: u64 = 32 << 20;
/// A table's files are looked at each time that it has gained this many commits or files.
const EVERY: u64 = 16;
/// After a pass, fewer than this are not worth a commit.
const WORTHWHILE: usize = 8;

/// The newest small files, as far back as each is not much larger than those after it together.
///
/// So a row is rewritten a logarithmic number of times, and the table's rows stay in the order of their arrival.
fn tail(files: &[DataFile], thorough: bool) -> &[DataFile] {
    let mut later = 0;
    let joins = |(place, file): &(usize, &DataFile)| {
        let joins = file.bytes < SMALL_BYTES && (thorough || *place < WORTHWHILE || file.bytes <= 2 * later);
        later += file.bytes;
        joins
    };
    &files[files.len() - files.iter().rev().enumerate().take_while(joins).count()..]
}

impl Pass<'_> {
    pub async fn compact_if_due(&self, dataset: &Dataset) -> Result<()> {
        let name = self.pipeline.short_name(&dataset.name);
        let (updated, files) = {
            let report = self.report.borrow();
            let updated =
                report.datasets.iter().any(|update| update.name == name && update.outcome == crate::Outcome::Updated);
            (updated, report.datasets.iter().map(|update| update.files).max().unwrap_or(0))
        };
        let sequence = self.table(&dataset.name)?.map_or(0, |table| table.cursor().sequence.unsigned_abs());
        if updated && (sequence % EVERY == EVERY - 1 || files >= WORTHWHILE) && !self.runner.out_of_time() {
            self.compact(dataset, false).await?;
        }
        Ok(())
    }

    /// Gives the number of files that the table has lost by it.
    pub async fn compact(&self, dataset: &Dataset, thorough: bool) -> Result<usize> {
        // A sink's files are exported one for one, and a merge keeps its files sorted by key.
        let kept_apart = dataset.sink.is_some() || dataset.flows.iter().any(|flow| flow.merge.is_some());
        let Some(table) = self.table(&dataset.name)?.filter(|_| !kept_apart) else { return Ok(0) };
        let draft = self.draft(dataset, &table.layout().columns, None).await?;
        let Rows { layout, files } = self.runner.tables.rows(&table).await?;
        let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        files
            .into_iter()
            .for_each(|file| partitions.entry(sluice_model::Digest::of(&file.partition)).or_default().push(file));
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        let tails = partitions.values().map(|files| tail(files, thorough));
        for files in tails.filter(|files| files.len() >= if thorough { 2 } else { WORTHWHILE }) {
            if self.runner.out_of_time() || layout != draft.target.layout {
                break;
            }
            let rows = Rows { layout: layout.clone(), files: files.to_vec() };
            removed.extend(rows.locations());
            added.extend(
                self.runner.engine.rewrite(vec![rows], draft.target.clone(), self.runner.moment()).await?.files,
            );
        }
        let fewer = removed.len().saturating_sub(added.len());
        if fewer > 0 {
            self.commit(draft, Data::Compact { removed, added }).await?;
        }
        Ok(fewer)
    }
}
