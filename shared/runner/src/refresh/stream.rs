//! Brings a streaming table up to date: its queue's entries, and what its flows make of the new rows upstream.

use std::collections::{BTreeMap, BTreeSet};

use sluice_ledger::{Entry, Payload, SECOND};
use sluice_model::{
    DataFile, Dataset, DatasetKind, Error, ErrorKind, Feed, Flow, Input, Location, Produced, Result, Rows, RunJob,
};
use sluice_tables::Data;

use crate::refresh::blame::blame;
use crate::refresh::draft::Draft;
use crate::refresh::pass::{Outcomes, Pass};
use crate::refresh::publish::Settlement;
use crate::stage::readers::source_key;
use crate::state::progress::{FlowProgress, Position, Progress, Published, streams, versions};
use crate::state::report::count;
use crate::{Outcome, Update, together};

/// Once its entry is settled nothing protects a cached file from clean-up, which waits an hour.
const CACHE_LIFE: i64 = 1_800 * SECOND;

/// The files that the flows have added to the table and taken from it so far.
#[derive(Default)]
struct Changes {
    added: Vec<DataFile>,
    removed: Vec<Location>,
}

impl Pass<'_> {
    pub async fn refresh_stream(&self, dataset: &Dataset, outcomes: &Outcomes<'_>) -> Result<Update> {
        let (name, generation) = (self.pipeline.short_name(&dataset.name), self.generations.of(&dataset.name));
        let base = self.table(&dataset.name)?;
        let before = base.as_ref().map(|table| Progress::of_own(table, self.pipeline)).transpose()?;
        let reached = before.as_ref().map_or(0, |before| before.generation);
        if reached > generation.number {
            return Err(self.mismatch(dataset, false));
        }
        let rebuilds = reached < generation.number;
        let kept = before.as_ref().filter(|_| !rebuilds);
        let has_run = |flow: &&Flow| kept.and_then(|of| of.flows.get(&flow.name)).is_some_and(|of| of.done);
        let to_run = dataset.flows.iter().filter(|flow| !has_run(flow));
        if (rebuilds && generation.listing.is_some()) || self.reads_too_early(to_run, outcomes)? {
            return Ok(Update::new(name, dataset.kind, Outcome::Waiting));
        }
        let (mut columns, published) = match base.as_ref().zip(kept) {
            Some((table, before)) => {
                (self.runner.continued(before, table, self.pipeline, dataset).await?, Published::of(table)?)
            }
            None => (dataset.columns.clone(), Published::default()),
        };
        let marker = self.catch_up(dataset, generation.number, &published).await?;
        let queued = dataset.file_streams().next().is_some() || published.ordinal > 0;
        let mut entries =
            if queued { self.take(dataset, generation.number, before.as_ref(), rebuilds).await? } else { Vec::new() };
        let intact = together(entries.iter().map(|entry| self.is_intact(entry))).await?;
        for (entry, intact) in entries.iter_mut().zip(intact) {
            self.fit(dataset, entry, intact, &mut columns).await?;
        }

        let mut draft = self.draft(dataset, &columns, rebuilds.then_some(generation.number)).await?;
        let mut changes = Changes::default();
        let finished = entries
            .iter()
            .filter_map(|entry| if let Payload::Rows(rows) = &entry.payload { Some(rows.clone()) } else { None });
        changes.added = self.adopt(finished.collect(), &draft).await?;
        for flow in &dataset.flows {
            let is_raw = |entry: &Entry| entry.flow == flow.name && matches!(entry.payload, Payload::Source(_));
            let raw: Vec<_> = entries.iter().filter(|entry| is_raw(entry)).collect();
            let own = raw.iter().map(|entry| entry.file.location.clone());
            let suspects = self.suspects(flow, &draft.progress).map(|upstream| own.chain(upstream).collect::<Vec<_>>());
            match self.advance(flow, &raw, rebuilds, &mut draft, &mut changes).await {
                Ok(true) => draft.came_from(suspects.unwrap_or_default()),
                Ok(false) => {}
                Err(error) if rebuilds || error.kind() != ErrorKind::Invalid => {
                    return Err(blame(flow, error, suspects));
                }
                // The other flows go on, and this one keeps its entries and its positions.
                Err(error) => {
                    draft.update.error =
                        Error::all(draft.update.error.take().into_iter().chain([blame(flow, error, suspects)])).err();
                    entries.retain(|entry| !is_raw(entry));
                }
            }
        }

        let ids: Vec<_> = entries.iter().map(|entry| entry.id.clone()).collect();
        let ordinal = published.ordinal + u64::from(!ids.is_empty());
        if rebuilds || !ids.is_empty() {
            draft.published =
                Some(Published { ordinal, ids: self.runner.ledger.hold(&dataset.name, ids.clone()).await? });
        }
        let data = describe(&mut draft, &entries, changes, rebuilds);
        let update = self.commit(draft, data).await?;
        let began = rebuilds.then_some(generation.number);
        self.settlements.borrow_mut().push(Settlement { table: dataset.name.clone(), marker, ordinal, ids, began });
        {
            let mut report = self.report.borrow_mut();
            let dropped = entries.iter().filter(|_| !rebuilds).map(|entry| entry.file.modified);
            report.oldest_drop = dropped.chain(report.oldest_drop).min();
        }
        self.derived.borrow_mut().extend(entries.into_iter().flat_map(|entry| entry.derived));
        self.export(dataset).await.map(|()| update)
    }

    /// Whether one of the flows would keep for good the rows that a rebuild is about to replace.
    fn reads_too_early<'f>(&self, flows: impl Iterator<Item = &'f Flow>, outcomes: &Outcomes) -> Result<bool> {
        for input in flows.flat_map(|flow| flow.plan.scans()) {
            let Input::Table { name, .. } = input else { continue };
            if outcomes.get(name) == Some(&Outcome::Waiting) {
                return Ok(true);
            }
            // A table that the pipeline no longer streams into will never be rebuilt.
            if self.pipeline.dataset(name).is_some_and(|upstream| upstream.kind == DatasetKind::StreamingTable) {
                let position = self.table(name)?.as_ref().map(Position::of).transpose()?;
                if position.map_or(0, |position| position.generation) < self.generations.of(name).number {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Staged files join the table as they are if their layout agrees, and are written again if not.
    async fn adopt(&self, mut staged: Vec<Rows>, draft: &Draft<'_>) -> Result<Vec<DataFile>> {
        staged.retain(|rows| !rows.files.is_empty());
        match staged.iter().all(|rows| rows.layout.agrees_with(&draft.target.layout)) {
            true => Ok(staged.into_iter().flat_map(|rows| rows.files).collect()),
            false => Ok(self.runner.engine.rewrite(staged, draft.target.clone(), self.runner.moment()).await?.files),
        }
    }

    /// Runs the flow on what is new to it, and tells whether anything was. After an error the draft is as it was.
    async fn advance(
        &self,
        flow: &Flow,
        raw: &[&Entry],
        rebuilds: bool,
        draft: &mut Draft<'_>,
        changes: &mut Changes,
    ) -> Result<bool> {
        let mut progress = draft.progress.flows.get(&flow.name).cloned().unwrap_or_default();
        progress.left = &progress.ever_read() - &streams(flow);
        (progress.fingerprint, progress.streams) = (flow.fingerprint.clone(), streams(flow));
        let (mut feeds, mut moved, mut is_new) =
            (Vec::new(), BTreeMap::new(), !raw.is_empty() || (flow.once && !progress.done));
        for input in flow.plan.scans().into_iter().filter(|input| input.streaming()) {
            let rows = match input {
                Input::Files(source) => staged_rows(raw, &source_key(flow, source)),
                Input::Table { name, .. } => {
                    let position = progress.positions.get(&name.to_string());
                    let Some(table) = self.input(name, position).await? else { continue };
                    let now = Position::of(&table)?;
                    if position == Some(&now) {
                        continue;
                    } else if position.is_some_and(|position| position.generation != now.generation) {
                        return Err(Error::new(
                            "STREAM_SOURCE_CHANGED",
                            format!("{name} was rebuilt, and this table was not"),
                        )
                        .advise(format!("Rebuild it with `sluice run --full-refresh {}`.", draft.update.name)));
                    }
                    let rows = self.runner.tables.appended(&table, position.map(|position| &position.cursor)).await?;
                    if !rows.files.is_empty() || position.is_none() {
                        moved.insert(name.to_string(), now);
                    }
                    is_new |= !rows.files.is_empty();
                    vec![rows]
                }
            };
            feeds.push((input.clone(), Feed::Rows(rows)));
        }
        if is_new {
            let state = match &draft.progress.merge {
                Some((_, state)) => state.clone(),
                None => progress.state.clone(),
            };
            let produced = match self.cached(flow, &feeds, draft).await? {
                Some(produced) => produced,
                None => {
                    feeds.extend(self.lookups(flow, &mut progress).await?);
                    let job = self.job(draft, flow, flow.plan.clone(), feeds, state);
                    let current = self.current(draft, changes, rebuilds).await?;
                    self.runner.engine.run(RunJob { current, ..job }).await?
                }
            };
            progress.remembers = flow.remembers();
            match &mut draft.progress.merge {
                Some((_, state)) => *state = produced.state,
                None => progress.state = produced.state,
            }
            for location in produced.removed {
                match changes.added.iter().position(|file| file.location == location) {
                    Some(at) => drop(changes.added.remove(at)),
                    None => changes.removed.push(location),
                }
            }
            changes.added.extend(produced.rows.files);
            count(&mut draft.update.violations, &produced.violations);
            produced.notices.into_iter().for_each(|notice| self.report.borrow_mut().notice(notice));
        }
        progress.done = flow.once;
        progress.positions.extend(moved);
        draft.progress.flows.insert(flow.name.clone(), progress);
        Ok(is_new)
    }

    /// What ingest made of exactly these files, if it ran this very flow on them.
    async fn cached(&self, flow: &Flow, feeds: &[(Input, Feed)], draft: &Draft<'_>) -> Result<Option<Produced>> {
        let [(Input::Table { .. }, Feed::Rows(rows))] = feeds else { return Ok(None) };
        let mut missing: BTreeSet<_> = rows.iter().flat_map(Rows::locations).collect();
        let (mut staged, mut violations) = (Vec::new(), BTreeMap::new());
        for derived in self.derived.borrow().iter() {
            let same = derived.table == draft.dataset.name
                && derived.flow == flow.name
                && derived.fingerprint == flow.fingerprint;
            if same && derived.input.iter().all(|file| missing.contains(file)) {
                derived.input.iter().for_each(|file| _ = missing.remove(file));
                staged.push(derived.rows.clone());
                count(&mut violations, &derived.violations);
            }
        }
        if !missing.is_empty() || self.runner.now() - self.started > CACHE_LIFE {
            return Ok(None);
        }
        let rows = Rows { layout: draft.target.layout.clone(), files: self.adopt(staged, draft).await? };
        Ok(Some(Produced { rows, violations, ..Produced::default() }))
    }

    /// The files that a merge applies to.
    async fn current(&self, draft: &Draft<'_>, changes: &Changes, rebuilds: bool) -> Result<Rows> {
        let mut files = match draft.base.as_ref().filter(|_| !rebuilds && draft.progress.merge.is_some()) {
            Some(table) => self.runner.tables.rows_with_stats(table).await?.files,
            None => Vec::new(),
        };
        files.retain(|file| !changes.removed.contains(&file.location));
        files.extend(changes.added.iter().filter(|_| draft.progress.merge.is_some()).cloned());
        Ok(Rows { layout: draft.target.layout.clone(), files })
    }

    /// Everything that the flow's other inputs hold now.
    async fn lookups(&self, flow: &Flow, progress: &mut FlowProgress) -> Result<Vec<(Input, Feed)>> {
        let mut feeds = Vec::new();
        for input in flow.plan.scans().into_iter().filter(|input| !input.streaming()) {
            let feed = match input {
                Input::Files(source) => self.listing(source).await?,
                Input::Table { name, .. } => {
                    let table = self.input(name, None).await?;
                    let ran = table.as_ref().map(Progress::of).transpose()?.flatten().map(|of| !of.flows.is_empty());
                    let Some(table) = table.filter(|_| ran == Some(true) || self.pipeline.dataset(name).is_none())
                    else {
                        // The stream's rows are joined only once, so they would be lost.
                        let name = self.pipeline.short_name(name);
                        return Err(Error::new("TABLE_OR_VIEW_NOT_FOUND", format!("{name} has yet to be computed"))
                            .advise(format!("Add it to --refresh, or run `sluice run --full-refresh {name}` first.")));
                    };
                    progress.joined.entry(name.to_string()).or_insert_with(|| table.cursor());
                    self.rows(Some(&table)).await?
                }
            };
            feeds.push((input.clone(), feed));
        }
        progress.files = progress.files.take().or_else(|| versions(feeds.iter().map(|(_, feed)| feed)));
        Ok(feeds)
    }

    pub fn job(
        &self,
        draft: &Draft,
        flow: &Flow,
        plan: std::sync::Arc<sluice_model::Plan>,
        feeds: Vec<(Input, Feed)>,
        state: Vec<Rows>,
    ) -> RunJob {
        RunJob {
            flow: flow.clone(),
            plan,
            columns: draft.dataset.columns.clone(),
            feeds,
            target: draft.target.clone(),
            state,
            current: Rows::default(),
            state_folder: self.runner.state_folder(&draft.dataset.name),
            moment: self.runner.moment(),
        }
    }
}

fn staged_rows(entries: &[&Entry], source: &sluice_model::Digest) -> Vec<Rows> {
    let sources = entries.iter().flat_map(|entry| match &entry.payload {
        Payload::Source(sources) => sources.as_slice(),
        Payload::Rows(_) => &[],
    });
    sources.filter(|(key, _)| key == source).map(|(_, rows)| rows.clone()).collect()
}

/// Notes in the draft what the commit brings, and gives its change to the table's files.
fn describe(draft: &mut Draft, entries: &[Entry], changes: Changes, rebuilds: bool) -> Data {
    if !entries.is_empty() {
        draft.came_from(entries.iter().rev().map(|entry| entry.file.location.clone()).collect());
    }
    let (update, progress) = (&mut draft.update, &mut draft.progress);
    entries.iter().for_each(|entry| count(&mut update.violations, &entry.violations));
    count(&mut progress.violations, &update.violations);
    update.files = entries.iter().map(|entry| (&entry.file.location, &entry.content)).collect::<BTreeSet<_>>().len();
    let Changes { added, removed } = changes;
    let (rows, touched) = (added.iter().map(|file| file.rows).sum(), !added.is_empty() || !removed.is_empty());
    let replaced = if rebuilds { Some("rebuilt") } else { (progress.merge.is_some() && touched).then_some("merged") };
    (update.added, update.how) = (replaced.is_none().then_some(rows), replaced.map(str::to_owned));
    match (rebuilds, touched, removed.is_empty()) {
        (true, ..) => Data::Overwrite(added),
        (_, false, _) => Data::Unchanged,
        (_, _, true) => Data::Append(added),
        _ => Data::Rewrite { removed, added },
    }
}
