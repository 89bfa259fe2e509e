//! The next version of a table, from its layout to its commit.

use sluice_model::{Dataset, DatasetKind, Field, Layout, Location, Result, Target};
use sluice_tables::{Change, Data, Description, Table};

use crate::refresh::pass::Pass;
use crate::stage::readers::check_overlap;
use crate::state::progress::{Progress, Published};
use crate::{Outcome, Update};

/// The next version of a table, before it has rows.
pub(crate) struct Draft<'a> {
    pub dataset: &'a Dataset,
    pub base: Option<Table>,
    /// What `base` records.
    pub before: Option<Progress>,
    pub progress: Progress,
    pub published: Option<Published>,
    pub target: Target,
    pub update: Update,
    folder: Location,
    last_field_id: i32,
}

impl Pass<'_> {
    /// `restart` is the generation in which the table starts again with no history.
    pub async fn draft<'d>(&self, dataset: &'d Dataset, columns: &[Field], restart: Option<u64>) -> Result<Draft<'d>> {
        let base = self.table(&dataset.name)?;
        let before = base.as_ref().map(|table| Progress::of_own(table, self.pipeline)).transpose()?;
        let fresh = Progress::new(dataset, restart.unwrap_or(0), self.started);
        let progress = match before.clone() {
            Some(before) if restart.is_some() => Progress { created: before.created, ..fresh },
            before => before.unwrap_or(fresh),
        };
        let (folder, earlier, mut last_field_id) = match &base {
            Some(table) => (table.folder(), table.layout().clone(), table.last_field_id()),
            None => (self.runner.folder(&dataset.name, dataset.kind).await?, Layout::default(), 0),
        };
        check_overlap(self.pipeline, &folder)?;
        let layout = Layout::numbered(columns, &earlier, &mut last_field_id)
            .arranged(&dataset.partition_by, &dataset.cluster_by);
        let update = Update::new(self.pipeline.short_name(&dataset.name), dataset.kind, Outcome::Unchanged);
        let target = Target { layout, folder: folder.join("data") };
        Ok(Draft { dataset, base, before, progress, published: None, target, update, folder, last_field_id })
    }

    /// Commits the draft, unless it changes nothing.
    pub async fn commit(&self, mut draft: Draft<'_>, data: Data) -> Result<Update> {
        let dataset = draft.dataset;
        let description = Description {
            comment: dataset.comment.clone(),
            column_comments: dataset.column_comments.clone(),
            properties: dataset.properties.clone(),
        };
        let same = |table: &Table| *table.layout() == draft.target.layout && table.describes(&description);
        let same_rows = matches!(data, Data::Unchanged) && draft.published.is_none();
        if same_rows && draft.before.as_ref() == Some(&draft.progress) && draft.base.as_ref().is_some_and(same) {
            return Ok(draft.update);
        }
        if !matches!(data, Data::Compact { .. }) {
            draft.progress.updated = self.runner.now();
        }
        let change = Change {
            folder: draft.folder,
            layout: draft.target.layout,
            last_field_id: draft.last_field_id,
            description,
            set: draft.progress.properties(self.pipeline, draft.published.as_ref())?,
            data,
            keep_after: self.keep_after(dataset)?,
        };
        let table = self.runner.tables(dataset.kind).commit(&dataset.name, draft.base.as_ref(), change).await?;
        self.tables.borrow_mut().insert(dataset.name.clone(), Ok(Some(table)));
        Ok(Update { outcome: Outcome::Updated, ..draft.update })
    }

    /// The first snapshot that a stream still needs.
    fn keep_after(&self, dataset: &Dataset) -> Result<Option<i64>> {
        let mut needed: Vec<i64> =
            self.exported(dataset)?.value.iter().map(|position| position.cursor.sequence).collect();
        for (name, table) in self.tables.borrow().iter() {
            let reads =
                |other: &Dataset| other.upstream().any(|(upstream, streaming)| streaming && *upstream == dataset.name);
            if !self.pipeline.dataset(name).is_none_or(reads) {
                continue;
            }
            match table.clone().and_then(|table| table.as_ref().map_or(Ok(None), Progress::of)) {
                Ok(Some(progress)) if progress.kind != DatasetKind::MaterializedView => {
                    let defined = |flow: &&String| {
                        self.pipeline.dataset(name).is_none_or(|d| d.flows.iter().any(|f| f.name == **flow))
                    };
                    let positions =
                        progress.flows.keys().filter(defined).filter_map(|flow| progress.position(flow, &dataset.name));
                    needed.extend(positions.map(|position| position.cursor.sequence));
                }
                Ok(_) => {}
                // Nobody knows how far it has read.
                Err(_) => needed.push(0),
            }
        }
        Ok(needed.into_iter().min())
    }
}
