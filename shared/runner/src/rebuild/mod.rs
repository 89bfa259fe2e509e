//! Starts tables again in a new generation, for a full refresh or to take a file out, unless that would lose rows.

pub(crate) mod full_refresh;
pub(crate) mod risks;
pub(crate) mod withdrawal;

use std::collections::BTreeSet;

use sluice_ledger::ReloadFrom;
use sluice_model::{Dataset, DatasetKind, Error, Pipeline, Result, TableName};

/// The streaming tables and sinks among `names`, with their rejected rows and all that stream from them.
///
/// Refused if one of them is protected.
fn with_downstream(pipeline: &Pipeline, mut names: BTreeSet<TableName>) -> Result<Vec<&Dataset>> {
    let mut found = Vec::new();
    for dataset in &pipeline.datasets {
        let is_chosen = [&dataset.name].into_iter().chain(&dataset.rejects_of).any(|name| names.contains(name));
        let is_downstream = dataset.upstream().any(|(name, streaming)| streaming && names.contains(name));
        if !is_chosen && !is_downstream {
            continue;
        }
        if !dataset.resettable() {
            let why = if is_chosen { "" } else { ", and it streams from a table that would be rebuilt" };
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

/// Only a table that streams files has any to reload.
fn reload_of(dataset: &Dataset, from: ReloadFrom) -> Option<ReloadFrom> {
    dataset.file_streams().next().map(|_| from)
}
