//! The datasets of a run.

use std::collections::{BTreeMap, BTreeSet};

use sluice_model::{Control, Dataset, DatasetKind, Error, Pipeline, Result, TableName, nearest};

/// By default every dataset, as for a run that no user asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// None is every dataset.
    only: Option<BTreeSet<TableName>>,
    /// The datasets that are chosen for a full refresh. Such a view is recomputed even if nothing has changed.
    pub full_refresh: BTreeSet<TableName>,
    /// Whether a user asked, who may have mended what kept killing a dataset's function.
    pub by_request: bool,
}

impl Selection {
    pub fn requested(pipeline: &Pipeline, control: &Control) -> Result<Self> {
        let refresh = resolve(pipeline, &control.refresh)?;
        let mut full_refresh = resolve(pipeline, &control.full_refresh)?;
        let is_named = !refresh.is_empty() || !full_refresh.is_empty();
        if (control.full_refresh_all && is_named) || !refresh.is_disjoint(&full_refresh) {
            let message = "a dataset is chosen for two kinds of refresh";
            return Err(Error::new("CONFLICTING_PIPELINE_REFRESH_OPTIONS", message)
                .advise("Name each dataset once, and use --full-refresh-all alone."));
        }

        if control.full_refresh_all {
            let resettable = pipeline.datasets.iter().filter(|dataset| dataset.resettable());
            full_refresh.extend(resettable.map(|dataset| dataset.name.clone()));
        }
        add_owners(pipeline, &mut full_refresh);
        add_rejected(pipeline, &mut full_refresh);

        let mut only = &refresh | &full_refresh;
        add_rejected(pipeline, &mut only);
        Ok(Self { only: is_named.then_some(only), full_refresh, by_request: true })
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(name))
    }

    /// Adds the tables that a full refresh rebuilds.
    pub fn add_rebuilt(&mut self, pipeline: &Pipeline, rebuilt: &[&Dataset]) {
        let Some(only) = &mut self.only else { return };
        only.extend(rebuilt.iter().map(|dataset| dataset.name.clone()));

        // A rebuilt stream joins its rows only once, so the views that it joins must be current.
        let mut joined: BTreeSet<_> =
            rebuilt.iter().flat_map(|dataset| dataset.upstream()).map(|(name, _)| name).collect();
        for view in pipeline.datasets.iter().rev().filter(|dataset| dataset.kind == DatasetKind::MaterializedView) {
            if joined.contains(&view.name) {
                joined.extend(view.upstream().map(|(name, _)| name));
                only.insert(view.name.clone());
            }
        }
    }
}

fn resolve(pipeline: &Pipeline, names: &[String]) -> Result<BTreeSet<TableName>> {
    let known: BTreeMap<_, _> = pipeline.names().map(|(name, _)| (pipeline.short_name(name), name)).collect();

    let find = |written: &String| {
        let parts: Vec<_> = written.trim().rsplit('.').map(|part| part.trim_matches('`')).collect();
        let name = TableName::new(parts.get(1).copied().unwrap_or(&pipeline.database), parts[0]);
        if known.contains_key(&pipeline.short_name(&name)) {
            return Ok(name);
        }
        let near = nearest(written, known.keys().map(String::as_str)).unwrap_or_default();
        Err(Error::new("TABLE_OR_VIEW_NOT_FOUND", format!("the pipeline has no dataset `{written}`"))
            .advise(format!("Did you mean `{near}`?")))
    };
    names.iter().map(find).collect()
}

/// A table's rejected rows go wherever it goes.
fn add_rejected(pipeline: &Pipeline, names: &mut BTreeSet<TableName>) {
    for dataset in &pipeline.datasets {
        if dataset.rejects_of.as_ref().is_some_and(|owner| names.contains(owner)) {
            names.insert(dataset.name.clone());
        }
    }
}

/// Rejected rows that were rebuilt alone could be ones that their table has kept.
fn add_owners(pipeline: &Pipeline, names: &mut BTreeSet<TableName>) {
    for dataset in &pipeline.datasets {
        let owner = dataset.rejects_of.as_ref().filter(|owner| pipeline.dataset(owner).is_some());
        if names.contains(&dataset.name) {
            names.extend(owner.cloned());
        }
    }
}
