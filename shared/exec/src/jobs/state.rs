//! Keeps what a flow's operators remember between runs, as Parquet files.

use std::cell::RefCell;
use std::rc::Rc;

use sluice_model::{Error, Field, Layout, Result, Rows, RunJob, Target, Type};

use crate::array::Batch;
use crate::array::batch::pieces;
use crate::array::column::Cells;
use crate::array::keys::KeySet;
use crate::io::scan;
use crate::io::writer::Writer;
use crate::jobs::engine::{Engine, file_name};
use crate::query::operators::distinct::Seen;
use crate::query::partial::Partial;

/// Each run adds a file of its new keys, until there are this many. Then all are written as one again.
const MAX_FILES: usize = 16;

fn columns(types: &[Type]) -> Vec<Field> {
    types.iter().enumerate().map(|(at, ty)| Field::new(format!("key_{at}"), ty.clone())).collect()
}

impl Engine {
    /// A plan that reads no stream is fed every row, so its aggregates start from nothing whatever state the job has.
    pub(crate) fn recall_partials(&self, partials: &[Rc<RefCell<Partial>>], job: &RunJob) -> Result<()> {
        if !job.plan.streaming {
            return Ok(());
        }
        for (place, partial) in partials.iter().enumerate() {
            let mut partial = partial.borrow_mut();
            let fits = |state: &&Rows| job.state.len() == partials.len() && state.layout.columns == partial.columns;
            let state = job.state.get(place).filter(fits).ok_or_else(|| {
                Error::new("STATE_SCHEMA_NOT_COMPATIBLE", "the stored groups are not those of this view")
                    .advise("Rebuild the view with `sluice run --full-refresh`.")
            })?;
            let (columns, all) = (&state.layout.columns, vec![true; partial.columns.len()]);
            partial.before = scan::stored(&self.storage, std::slice::from_ref(state), columns, &all)?;
        }
        Ok(())
    }

    /// Stores all of the tables or none.
    pub(crate) fn remember_partials(&self, partials: &[Rc<RefCell<Partial>>], job: &RunJob) -> Result<Vec<Rows>> {
        let tables: Option<Vec<Batch>> = partials.iter().map(|partial| partial.borrow_mut().after.take()).collect();
        let mut state = Vec::new();
        for (partial, table) in partials.iter().zip(tables.unwrap_or_default()) {
            let columns = partial.borrow().columns.clone();
            let target = Target { layout: Layout::fresh(&columns), folder: job.state_folder.clone() };
            let mut writer = Writer::new(&self.storage, &columns, &target, file_name(job.moment, state.len() + 1))?;
            pieces(table).try_for_each(|batch| writer.push(batch?))?;
            let mut rows = writer.finish()?;
            rows.files.iter_mut().for_each(|file| file.stats.clear());
            state.push(rows);
        }
        Ok(state)
    }

    /// Gives the number of keys that were known.
    pub(crate) fn recall(&self, seen: &mut Seen, state: Option<&Rows>) -> Result<usize> {
        let Some(state) = state else { return Ok(0) };
        let columns = columns(&seen.types);
        if state.layout.columns.len() != columns.len()
            || sluice_model::widened(&state.layout.columns, &columns).is_err()
        {
            return Err(Error::new(
                "STATE_SCHEMA_NOT_COMPATIBLE",
                "the keys of dropDuplicates or DISTINCT have changed",
            )
            .advise("Change them back, or rebuild the table with `sluice run --full-refresh`."));
        }
        for batch in scan::stored(&self.storage, std::slice::from_ref(state), &columns, &vec![true; columns.len()])? {
            let batch = batch?;
            let cells = batch.columns.iter().zip(&seen.types).map(|(series, ty)| Cells::new(series, ty));
            seen.keys.number_all(&cells.collect::<Result<Vec<_>>>()?, batch.height);
        }
        Ok(seen.keys.count())
    }

    pub(crate) fn remember(&self, seen: &mut Seen, known: usize, place: usize, job: &RunJob) -> Result<Rows> {
        let columns = columns(&seen.types);
        let target = Target { layout: Layout::fresh(&columns), folder: job.state_folder.clone() };
        let kept = job.state.get(place).filter(|state| state.files.len() < MAX_FILES && state.layout == target.layout);
        let mut writer = Writer::new(&self.storage, &columns, &target, file_name(job.moment, place + 1))?;
        let keys = std::mem::replace(&mut seen.keys, KeySet::new([])).finish()?;
        let first = if kept.is_some() { known } else { 0 };
        pieces(keys.slice(first, keys.height - first)).try_for_each(|batch| writer.push(batch?))?;

        let mut state = writer.finish()?;
        state.files.iter_mut().for_each(|file| file.stats.clear());
        state.files.splice(0..0, kept.iter().flat_map(|kept| kept.files.iter().cloned()));
        Ok(state)
    }
}
