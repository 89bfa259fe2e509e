//! Takes the next entries from a table's queue, once those of its last commit are out of it.

use sluice_ledger::{Entry, EntryId, Payload, SECOND, Settled, Stored};
use sluice_model::{Dataset, Error, Field, Flow, Result, TableName, find_field, widened};

use crate::refresh::pass::Pass;
use crate::stage::readers::{readers, source_key};
use crate::state::edits::belongs;
use crate::state::progress::{Progress, Published};
use crate::together;

/// The most that one commit takes, unless it ends a rebuild.
const ENTRIES_AT_ONCE: usize = 1_000;
/// To another engine's clean-up a queued file is an orphan. One that has waited longer is looked for.
const SURELY_THERE: i64 = 600 * SECOND;

/// The entries of a commit, which are deleted once it is done.
pub(crate) struct Settlement {
    pub table: TableName,
    pub marker: Stored<Settled>,
    pub ordinal: u64,
    pub ids: Vec<EntryId>,
    /// Set if the commit began this generation.
    pub began: Option<u64>,
}

impl Pass<'_> {
    /// Deletes what the last commit published. The marker proves that the table and the store belong together.
    pub async fn catch_up(&self, dataset: &Dataset, generation: u64, published: &Published) -> Result<Stored<Settled>> {
        let (ledger, name) = (&self.runner.ledger, &dataset.name);
        let mut marker = self.state.settled(name, generation)?;
        let settled = marker.value.unwrap_or_default();
        if settled == (Settled { ordinal: published.ordinal, clean: true }) {
            return Ok(marker);
        }
        let follows = settled.clean && settled.ordinal + 1 == published.ordinal;
        if follows || settled.ordinal == published.ordinal {
            let ids = ledger.open(published.ids.clone()).await?;
            if !follows || together(ids.iter().map(|id| ledger.is_queued(name, id))).await?.iter().all(|queued| *queued)
            {
                return ledger.settle(name, &mut marker, published.ordinal, &ids).await.map(|()| marker);
            }
        }
        if ledger.get::<Settled>(marker.key.clone()).await?.value != marker.value {
            return Err(Error::conflict(format!("another run has moved the queue of {name}")));
        }
        self.confirm(name, dataset.kind).await?;
        Err(self.mismatch(dataset, settled.ordinal > published.ordinal))
    }

    pub fn mismatch(&self, dataset: &Dataset, table_is_behind: bool) -> Error {
        let name = self.pipeline.short_name(&dataset.name);
        let (condition, cause) = match table_is_behind {
            true => ("TABLE_LOST", "has lost rows that its checkpoints say it had: it was dropped or restored"),
            false => (
                "CHECKPOINTS_LOST",
                "has rows that its checkpoints do not know: the checkpoint table is new or restored",
            ),
        };
        Error::new(condition, format!("{name} {cause}"))
            .advise(format!("Nothing is published to it until you rebuild it with `sluice run --full-refresh {name}`."))
    }

    /// The entries to publish now, oldest first.
    pub async fn take(
        &self,
        dataset: &Dataset,
        generation: u64,
        known: Option<&Progress>,
        all: bool,
    ) -> Result<Vec<Entry>> {
        let usable = |entry: &Entry| belongs(entry, dataset, known);
        let limit = if all { usize::MAX } else { ENTRIES_AT_ONCE };
        let mut entries = self.runner.ledger.queue(&dataset.name, Some(generation), limit).await?;
        if entries.len() == limit && !entries.iter().all(usable) {
            entries = self.runner.ledger.queue(&dataset.name, Some(generation), usize::MAX).await?;
        }
        entries.retain(usable);
        entries.truncate(limit);
        self.backlog.set(self.backlog.get() || entries.len() == limit);
        Ok(entries)
    }

    /// Whether all of an entry's files are still there.
    pub async fn is_intact(&self, entry: &Entry) -> Result<bool> {
        if !self.selection.by_request && self.started - entry.id.arrival() < SURELY_THERE {
            return Ok(true);
        }
        let (objects, files) = (&self.runner.ledger.services.objects, entry.locations());
        Ok(together(files.iter().map(|file| objects.stat(file))).await?.iter().all(Option::is_some))
    }

    /// Widens `columns` for an entry that another definition staged. One that cannot fit, or lacks files, is staged again.
    pub async fn fit(
        &self,
        dataset: &Dataset,
        entry: &mut Entry,
        intact: bool,
        columns: &mut Vec<Field>,
    ) -> Result<()> {
        let readers = readers(self.pipeline, &entry.file.location);
        let reader =
            readers.into_iter().find(|reader| reader.dataset.name == dataset.name && reader.flow.name == entry.flow);
        let lacks =
            |known: &[Field], staged: &[Field]| staged.iter().any(|column| find_field(known, &column.name).is_none());
        let flow = dataset.flows.iter().find(|flow| flow.name == entry.flow);
        let (fits, is_wider) = match &entry.payload {
            Payload::Rows(rows) => match widened(columns, &rows.layout.columns) {
                Ok(wider) if flow.is_none_or(|flow| flow.merge.is_none()) => {
                    (true, lacks(&std::mem::replace(columns, wider), &rows.layout.columns))
                }
                _ => (false, false),
            },
            Payload::Source(sources) => sources.iter().fold((true, false), |(fits, is_wider), (key, rows)| {
                let source = flow.and_then(|flow| flow.file_streams().find(|source| source_key(flow, source) == *key));
                let known = source.map(|source| source.columns()).unwrap_or_default();
                (
                    fits && source.is_some() && widened(&rows.layout.columns, &known).is_ok(),
                    is_wider || lacks(&known, &rows.layout.columns),
                )
            }),
        };
        if is_wider && dataset.evolves() {
            self.runner.confirm_plan(self.pipeline).await?;
        }
        if fits && intact {
            return Ok(());
        }
        let file =
            self.runner.ledger.services.objects.fetch(&entry.file.location, entry.file.version.as_deref()).await?;
        let (Some(reader), Some(file)) = (reader, file.filter(|file| file.content == entry.content)) else {
            if intact && flow.is_some_and(|flow| rebind(flow, &mut entry.payload)) {
                return Ok(());
            }
            let name = self.pipeline.short_name(&dataset.name);
            let (condition, cause) = match intact {
                true => ("INCOMPATIBLE_SCHEMA_CHANGE", "a file was staged under another definition"),
                false => ("LOADED_VERSION_LOST", "a file's staged rows were deleted"),
            };
            return Err(Error::new(condition, format!("{cause}, and it cannot be read again"))
                .in_file(&entry.file.location)
                .advise(format!("Take it out with `sluice unload`, or run `sluice run --full-refresh {name}`.")));
        };
        let (staged, _) = self.runner.stage(self.pipeline, &[reader], vec![entry.id.clone()], &file).await?;
        staged.into_iter().for_each(|staged| *entry = staged);
        Ok(())
    }

    pub async fn settle(&self, mut settlement: Settlement) -> Result<()> {
        let ledger = &self.runner.ledger;
        if !settlement.ids.is_empty() {
            ledger.settle(&settlement.table, &mut settlement.marker, settlement.ordinal, &settlement.ids).await?;
        }
        match settlement.began {
            Some(generation) => ledger.discard(&settlement.table, generation).await,
            None => Ok(()),
        }
    }
}

/// Gives the rows of a flow's only source to the one that has taken its place, if they fit it.
fn rebind(flow: &Flow, payload: &mut Payload) -> bool {
    let (Payload::Source(staged), [source]) = (payload, &Vec::from_iter(flow.file_streams())[..]) else { return false };
    let [(key, rows)] = &mut staged[..] else { return false };
    *key = source_key(flow, source);
    widened(&rows.layout.columns, &source.columns()).is_ok()
}
