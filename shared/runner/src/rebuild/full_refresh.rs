//! Starts a full refresh, if it would lose no rows.

use std::collections::{BTreeMap, BTreeSet};

use sluice_ledger::{Receipt, Write};
use sluice_model::{Dataset, DatasetKind, Error, Overwrite, Pipeline, Result, TableName};

use crate::stage::readers::readers;
use crate::state::progress::{Position, Progress, Published};
use crate::state::report::some;
use crate::{Report, Runner, list_source, together};

/// With the generations, these fit in one transaction.
const SCHEMAS_AT_ONCE: usize = 99;

/// The streaming tables and sinks among `names`, with their rejected rows and all that stream from them. Refused if one is protected.
pub(crate) fn with_downstream(pipeline: &Pipeline, mut names: BTreeSet<TableName>) -> Result<Vec<&Dataset>> {
    let mut found = Vec::new();
    for dataset in &pipeline.datasets {
        let chosen = [&dataset.name].into_iter().chain(&dataset.rejects_of).any(|name| names.contains(name));
        if !chosen && !dataset.upstream().any(|(name, streaming)| streaming && names.contains(name)) {
            continue;
        }
        if !dataset.resettable() {
            let why = if chosen { "" } else { ", and it streams from a table that would be rebuilt" };
            let message = format!("{} has pipelines.reset.allowed = false{why}", pipeline.short_name(&dataset.name));
            return Err(Error::new("TABLE_NOT_RESETTABLE", message)
                .advise("Nothing was changed. Remove the property to allow it."));
        }
        names.insert(dataset.name.clone());
        found.push(dataset);
    }
    found.retain(|dataset| dataset.kind != DatasetKind::MaterializedView);
    Ok(found)
}

impl Runner {
    pub(crate) async fn reset(&self, pipeline: &Pipeline, datasets: &[&Dataset], report: &mut Report) -> Result<()> {
        let published = together(datasets.iter().map(|dataset| async {
            let table = self.tables(dataset.kind).load(&dataset.name).await?;
            Ok(table.map(|table| Progress::of(&table)).transpose()?.flatten().map_or(0, |progress| progress.generation))
        }));
        let published = published.await?;
        let inferred = datasets.iter().flat_map(|dataset| dataset.file_streams()).filter(|source| source.inferred);
        let mut schemas: BTreeSet<_> = inferred.map(|source| self.ledger.schema_key(source)).collect();
        // Another type for a column could stop a table that goes on.
        for other in pipeline.datasets.iter().filter(|other| datasets.iter().all(|reset| reset.name != other.name)) {
            for source in other.file_streams().filter(|source| schemas.remove(&self.ledger.schema_key(source))) {
                let (files, name) = (source.describe(), pipeline.short_name(&other.name));
                report.notice(format!("the schema of {files} is not inferred again, because {name} reads it too"));
            }
        }
        // A schema that went without its rows could come back with other columns than they have.
        let mut schemas = schemas.into_iter();
        let forget: Vec<_> = schemas.by_ref().take(SCHEMAS_AT_ONCE).map(Write::delete).collect();
        self.ledger.delete_all(schemas.collect()).await?;
        let now = self.now();
        let reset = |generations: &mut sluice_ledger::Generations| {
            for (dataset, published) in datasets.iter().zip(&published) {
                generations.reset(&dataset.name, *published, dataset.file_streams().next().map(|_| now), false);
            }
        };
        self.ledger.change_generations(reset, &forget).await
    }

    /// Finds the loaded files that a full refresh could not read again.
    pub(crate) async fn check_versions(
        &self,
        pipeline: &Pipeline,
        datasets: &[&Dataset],
        force: bool,
        report: &mut Report,
    ) -> Result<()> {
        let (objects, mut current) = (&*self.ledger.services.objects, BTreeMap::new());
        for source in datasets.iter().flat_map(|dataset| dataset.file_streams()) {
            current.extend(list_source(objects, source).await?.into_iter().map(|file| (file.location, file.stamp)));
        }
        let generations = self.generations().await?;
        let receipts = self.live_receipts(&generations).await?;
        let state = self.ledger.state().await?;
        for dataset in datasets {
            let Some(table) = self.tables(dataset.kind).load(&dataset.name).await? else { continue };
            let settled = state.settled(&dataset.name, Position::of(&table)?.generation)?.value.unwrap_or_default();
            if settled.ordinal < Published::of(&table)?.ordinal {
                let name = pipeline.short_name(&dataset.name);
                report.notice(format!(
                    "the checkpoints may not know the last files of {name}. Any of those that were overwritten or deleted are left out"
                ));
            }
        }
        let records = self.ledger.quarantined(None).await?.into_iter().filter_map(|stored| stored.value);
        let kept_out: BTreeSet<_> = records.map(|record| (record.file.location, record.file.stamp)).collect();
        let (mut deleted, mut lost, mut replaced) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for receipt in
            receipts.into_iter().filter(|receipt| datasets.iter().any(|dataset| dataset.name == receipt.slot.table))
        {
            let location = &receipt.file.location;
            match current.get(location) {
                None => drop(deleted.insert(location.to_string())),
                Some(stamp) if *stamp == receipt.file.stamp => {}
                // Only the current version is read, so its rows go.
                Some(stamp) if !is_appended(pipeline, &receipt) => {
                    if kept_out.contains(&(location.clone(), stamp.clone())) {
                        lost.insert(location.to_string());
                    } else if objects.fetch(location, None).await?.is_some_and(|file| file.content != receipt.content) {
                        replaced.insert(location.to_string());
                    }
                }
                Some(_) => {
                    let file = objects.fetch(location, receipt.file.version.as_deref()).await?;
                    if file.is_none_or(|file| file.content != receipt.content) {
                        lost.insert(location.to_string());
                    }
                }
            }
        }
        if !lost.is_empty() && !force {
            let message = format!("an earlier version was loaded and would not be read again: {}", some(&lost));
            return Err(Error::new("LOADED_VERSION_LOST", message)
                .advise("Nothing was changed. A full refresh would lose its rows; add --force to accept that."));
        }
        if !lost.is_empty() {
            report.notice(format!("the rows of overwritten versions are left out: {}", some(&lost)));
        }
        if !replaced.is_empty() {
            report.notice(format!("overwritten files are loaded as they are now: {}", some(&replaced)));
        }
        if !deleted.is_empty() {
            report.notice(format!(
                "the rows of files that are no longer in the sources are left out: {}",
                some(&deleted)
            ));
        }
        Ok(())
    }
}

/// Whether the receipt's flow keeps every version of the key.
pub(crate) fn is_appended(pipeline: &Pipeline, receipt: &Receipt) -> bool {
    let readers = readers(pipeline, &receipt.file.location);
    readers.iter().any(|reader| reader.slot() == receipt.slot && reader.on_overwrite() == Overwrite::Append)
}
