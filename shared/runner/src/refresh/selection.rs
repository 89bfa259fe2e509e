//! Chooses the datasets of a run.

use std::collections::{BTreeMap, BTreeSet};

use sluice_model::{Control, DatasetKind, Error, Pipeline, Result, TableName, nearest};

use crate::rebuild::full_refresh::with_downstream;
use crate::{Report, Runner};

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// None is every dataset.
    only: Option<BTreeSet<TableName>>,
    /// The views to recompute even if nothing has changed.
    pub forced: BTreeSet<TableName>,
    /// Whether a user asked, who may have mended what kept killing a dataset's function.
    pub by_request: bool,
}

impl Selection {
    pub fn has(&self, name: &TableName) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(name))
    }
}

fn resolve(pipeline: &Pipeline, names: &[String]) -> Result<BTreeSet<TableName>> {
    let known = pipeline.datasets.iter().map(|dataset| &dataset.name).chain(pipeline.blocked.iter().map(|b| &b.name));
    let known: BTreeMap<String, &TableName> = known.map(|name| (pipeline.short_name(name), name)).collect();
    let find = |written: &String| {
        let parts: Vec<_> = written.trim().rsplit('.').map(|part| part.trim_matches('`')).collect();
        let name = TableName::new(parts.get(1).copied().unwrap_or(&pipeline.database), parts[0]);
        known.get(&pipeline.short_name(&name)).map(|_| name).ok_or_else(|| {
            let near = nearest(written, known.keys().map(String::as_str)).unwrap_or_default();
            Error::new("TABLE_OR_VIEW_NOT_FOUND", format!("the pipeline has no dataset `{written}`"))
                .advise(format!("Did you mean `{near}`?"))
        })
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

impl Runner {
    /// Nothing is changed if this is refused.
    pub(crate) async fn select(&self, control: &Control, report: &mut Report) -> Result<Selection> {
        let pipeline = &*self.engine.pipeline().await?;
        let (refresh, mut full) = (resolve(pipeline, &control.refresh)?, resolve(pipeline, &control.full_refresh)?);
        let named = !refresh.is_empty() || !full.is_empty();
        if (control.full_refresh_all && named) || !refresh.is_disjoint(&full) {
            return Err(Error::new(
                "CONFLICTING_PIPELINE_REFRESH_OPTIONS",
                "a dataset is chosen for two kinds of refresh",
            )
            .advise("Name each dataset once, and use --full-refresh-all alone."));
        }
        if control.full_refresh_all {
            full.extend(
                pipeline.datasets.iter().filter(|dataset| dataset.resettable()).map(|dataset| dataset.name.clone()),
            );
        }
        add_rejected(pipeline, &mut full);
        let reset = with_downstream(pipeline, full.clone())?;
        for dataset in reset.iter().filter(|dataset| !full.contains(&dataset.name)) {
            report.notice(format!(
                "{} is rebuilt too, because it streams from a rebuilt table",
                pipeline.short_name(&dataset.name)
            ));
        }
        if !reset.is_empty() {
            self.check_versions(pipeline, &reset, control.force, report).await?;
            self.reset(pipeline, &reset, report).await?;
        }
        let mut only = refresh.iter().chain(&full).chain(reset.iter().map(|dataset| &dataset.name)).cloned().collect();
        add_rejected(pipeline, &mut only);
        // A rebuilt stream joins its rows only once, so the views that it joins must be current.
        let mut joined: BTreeSet<_> =
            reset.iter().flat_map(|dataset| dataset.upstream()).map(|(name, _)| name).collect();
        for view in pipeline.datasets.iter().rev().filter(|dataset| dataset.kind == DatasetKind::MaterializedView) {
            if joined.contains(&view.name) {
                joined.extend(view.upstream().map(|(name, _)| name));
                only.insert(view.name.clone());
            }
        }
        Ok(Selection { only: named.then_some(only), forced: full, by_request: true })
    }
}
