//! Which edits a table can follow, and which would lose or double its rows without a full refresh.

use std::collections::BTreeSet;

use sluice_ledger::{Entry, Payload};
use sluice_model::{Dataset, DatasetKind, Error, Field, Flow, Location, Pipeline, Result, widened};
use sluice_tables::Table;

use crate::Runner;
use crate::state::progress::{FlowProgress, Progress, Stream, merge_digest, streams};

fn refuse(dataset: &Dataset, name: &str, condition: &'static str, change: String) -> Error {
    Error::new(condition, format!("{name} cannot change {change}"))
        .at(dataset.flows.first().map(|flow| &flow.origin))
        .advise(format!("Change it back, or rebuild the table with `sluice run --full-refresh {name}`."))
}

fn handed_over(dataset: &Dataset, name: &str, old: &str, new: &Flow) -> Error {
    let change = format!("what its flow {old} has loaded to the flow {}, which would load it again", new.name);
    refuse(dataset, name, "FLOW_RENAMED", change)
}

/// Whether one stream takes another's place. Between two sets of files the receipts tell what is new.
fn is_repointed(before: &BTreeSet<Stream>, now: &BTreeSet<Stream>) -> bool {
    let has_table = before.symmetric_difference(now).any(|stream| matches!(stream, Stream::Table(_)));
    has_table && !before.is_subset(now) && !now.is_subset(before)
}

fn has_files(streams: &BTreeSet<Stream>) -> bool {
    streams.iter().any(|stream| matches!(stream, Stream::Files(_)))
}

fn reads(flow: &Flow, file: &Location) -> bool {
    flow.file_streams().any(|source| source.reads(file))
}

/// Whether a queue's entry is to be published. Any other waits for a definition that reads its file.
///
/// Ingest stages files under a refused edit too. Once that is taken back, their rows must not come a second time.
pub(crate) fn belongs(entry: &Entry, dataset: &Dataset, known: Option<&Progress>) -> bool {
    let flow = dataset.flows.iter().find(|flow| flow.name == entry.flow);
    if flow.is_some_and(|flow| reads(flow, &entry.file.location)) {
        return true;
    } else if dataset.flows.iter().any(|other| reads(other, &entry.file.location)) {
        return false;
    }
    let had_source = known.and_then(|known| known.flows.get(&entry.flow)).map(|last| {
        let read = last.ever_read();
        entry.sources.iter().any(|source| read.contains(&Stream::Files(source.clone())))
    });
    let finished = matches!(entry.payload, Payload::Rows(_)) && dataset.flows.iter().all(|flow| flow.merge.is_none());
    match flow {
        Some(_) => had_source != Some(false),
        None => finished && had_source == Some(true),
    }
}

/// The streams, with all that flow into those of them that are the pipeline's tables.
fn with_origins(pipeline: &Pipeline, mut all: BTreeSet<Stream>) -> BTreeSet<Stream> {
    for dataset in pipeline.datasets.iter().rev() {
        if all.contains(&Stream::Table(dataset.name.to_string())) {
            all.extend(dataset.flows.iter().filter(|flow| !flow.once).flat_map(streams));
        }
    }
    all
}

/// Two flows of a table, with the streams that the first has given up and those that are new to the second.
struct Move<'a> {
    old: &'a str,
    last: &'a FlowProgress,
    new: &'a Flow,
    given_up: BTreeSet<Stream>,
    gained: BTreeSet<Stream>,
}

impl Move<'_> {
    fn repeats(&self, pipeline: &Pipeline) -> bool {
        match (self.last.done, self.given_up.is_empty()) {
            // A flow that runs once cannot tell its lookups from its source, so all must be the same.
            (true, false) => self.given_up.is_subset(&self.gained),
            (true, true) => self.last.fingerprint == self.new.fingerprint,
            (false, _) => !self.given_up.is_disjoint(&with_origins(pipeline, self.gained.clone())),
        }
    }
}

impl Progress {
    /// The columns that the table has under this definition, unless only a full refresh can get there.
    fn continued(&self, table: &Table, pipeline: &Pipeline, dataset: &Dataset) -> Result<Vec<Field>> {
        let name = &pipeline.short_name(&dataset.name);
        let refuse = |condition, change: String| refuse(dataset, name, condition, change);
        if self.kind != dataset.kind {
            let change = format!("from a {} to a {}", self.kind.words(), dataset.kind.words());
            return Err(refuse("CANNOT_CHANGE_DATASET_TYPE", change));
        } else if dataset.kind == DatasetKind::MaterializedView {
            return Ok(dataset.columns.clone());
        } else if self.merge.as_ref().map(|(digest, _)| digest) != merge_digest(dataset).as_ref() {
            return Err(refuse("STATE_SCHEMA_NOT_COMPATIBLE", "its AUTO CDC keys or type".to_owned()));
        }
        let moves = self.moves(dataset).into_iter().find(|moved| moved.repeats(pipeline));
        if let Some(Move { old, new, .. }) = moves.filter(|_| table.row_count() > 0) {
            return Err(handed_over(dataset, name, old, new));
        }
        for (flow, last) in dataset.flows.iter().filter_map(|flow| Some((flow, self.flows.get(&flow.name)?))) {
            let repointed = last.done != flow.once || (!flow.once && is_repointed(&last.streams, &streams(flow)));
            if repointed && table.row_count() > 0 {
                let change = format!("what or how its flow {} reads, which could load the same rows again", flow.name);
                return Err(refuse("STREAM_SOURCE_CHANGED", change));
            }
            let (before, now) = (&last.remembers, flow.remembers());
            if !before.is_empty() && !now.is_empty() && *before != now {
                return Err(refuse("STATE_SCHEMA_NOT_COMPATIBLE", format!("`{before}` to `{now}`")));
            }
        }
        widened(&table.layout().columns, &dataset.columns)
            .map_err(|change| refuse("INCOMPATIBLE_SCHEMA_CHANGE", change))
    }

    fn moves<'a>(&'a self, dataset: &'a Dataset) -> Vec<Move<'a>> {
        let mut moves = Vec::new();
        for (old, last) in &self.flows {
            let kept = dataset.flows.iter().find(|flow| flow.name == *old).map(streams);
            let given_up = &last.ever_read() - &kept.clone().unwrap_or_default();
            for new in dataset.flows.iter().filter(|flow| flow.name != *old && (kept.is_none() || !given_up.is_empty()))
            {
                let known = self.flows.get(&new.name).map(FlowProgress::ever_read);
                let gained = &streams(new) - &known.clone().unwrap_or_default();
                if known.is_none() || !gained.is_empty() {
                    moves.push(Move { old, last, new, given_up: given_up.clone(), gained });
                }
            }
        }
        moves
    }
}

impl Runner {
    /// Like [`Progress::continued`], and also refuses a flow that takes over another's files under a different path.
    pub(crate) async fn continued(
        &self,
        progress: &Progress,
        table: &Table,
        pipeline: &Pipeline,
        dataset: &Dataset,
    ) -> Result<Vec<Field>> {
        let columns = progress.continued(table, pipeline, dataset)?;
        let mut moves = progress.moves(dataset);
        moves.retain(|moved| has_files(&moved.given_up) && has_files(&moved.gained));
        if moves.is_empty() {
            return Ok(columns);
        }
        for receipt in self.live_receipts(&self.generations().await?).await? {
            let (slot, file) = (&receipt.slot, &receipt.file.location);
            let kept = dataset.flows.iter().any(|flow| flow.name == slot.flow && reads(flow, file));
            let taken = moves.iter().find(|moved| moved.old == slot.flow && reads(moved.new, file));
            if let Some(Move { old, new, .. }) = taken.filter(|_| slot.table == dataset.name && !kept) {
                return Err(handed_over(dataset, &pipeline.short_name(&dataset.name), old, new).in_file(file));
            }
        }
        Ok(columns)
    }
}
