//! The flows that read a file, and the one pass over it that stages their rows.

use std::sync::Arc;

use sluice_ledger::{Derived, Entry, EntryId, Fetched, Generations, Payload, Slot};
use sluice_model::{
    Dataset, Digest, Error, FileSource, Flow, Input, Layout, Location, Overwrite, Pipeline, Reads, Result, StageJob,
    StageStep, TableName, Target,
};

use crate::Runner;

/// A flow that reads some file as a stream, with those of its sources that match the file.
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    pub dataset: &'a Dataset,
    pub flow: &'a Flow,
    pub sources: Vec<Arc<FileSource>>,
}

impl Reader<'_> {
    pub fn slot(&self) -> Slot {
        Slot { table: self.dataset.name.clone(), flow: self.flow.name.clone() }
    }

    pub fn on_overwrite(&self) -> Overwrite {
        self.sources.iter().map(|source| source.options.on_overwrite).max().unwrap_or_default()
    }

    /// Whether ingest runs the flow. For any other, it stages the file's own rows.
    fn runs_in_ingest(&self) -> bool {
        self.flow.is_row_wise() && self.flow.plan.scans().iter().all(|input| matches!(input, Input::Files(_)))
    }
}

/// Every flow with all the files that it streams. To find those is slow beside matching a file.
pub(crate) struct Readers<'a>(Vec<Reader<'a>>);

impl<'a> Readers<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        let reader =
            |(dataset, flow): (_, &'a Flow)| Reader { dataset, flow, sources: flow.file_streams().cloned().collect() };
        Self(pipeline.flows().map(reader).collect())
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().map(Reader::slot)
    }

    pub fn of(&self, location: &Location) -> Vec<Reader<'a>> {
        let matching = |reader: &Reader<'a>| {
            let sources: Vec<_> = reader.sources.iter().filter(|source| source.reads(location)).cloned().collect();
            (!sources.is_empty()).then_some(Reader { sources, ..*reader })
        };
        self.0.iter().filter_map(matching).collect()
    }
}

pub(crate) fn readers<'a>(pipeline: &'a Pipeline, location: &Location) -> Vec<Reader<'a>> {
    Readers::new(pipeline).of(location)
}

/// The row-wise flows that read `table` and nothing else.
fn followers<'a>(pipeline: &'a Pipeline, table: &'a TableName) -> impl Iterator<Item = (&'a Dataset, &'a Flow)> {
    pipeline.flows().filter(move |(_, flow)| {
        flow.is_row_wise() && matches!(flow.plan.scans()[..], [Input::Table { name, .. }] if name == table)
    })
}

/// Changes with anything that could make a quarantined file good.
pub(crate) fn definition(pipeline: &Pipeline, readers: &[Reader], generations: &Generations) -> Digest {
    let mut flows: Vec<_> = readers.iter().map(|reader| (reader.dataset, reader.flow)).collect();
    let mut next = 0;
    while let Some((dataset, _)) = flows.get(next) {
        let is_new = |(_, flow): &(_, &Flow)| !flows.iter().any(|(_, known)| std::ptr::eq(*known, *flow));
        let more: Vec<_> = followers(pipeline, &dataset.name).filter(is_new).collect();
        flows.extend(more);
        next += 1;
    }
    // A full refresh forgets the version that a rejected one would have overwritten.
    let rejecting = readers.iter().filter(|reader| reader.on_overwrite() == Overwrite::Reject);
    let resets: Vec<_> = rejecting.map(|reader| generations.of(&reader.dataset.name).number).collect();
    Digest::of(&(flows.iter().map(|(_, flow)| &flow.fingerprint).collect::<Vec<_>>(), resets))
}

/// What a step of the pass is for.
struct Purpose<'a> {
    /// The reader whose entry it goes into.
    reader: usize,
    dataset: &'a Dataset,
}

impl Runner {
    /// Gives an entry for each reader, under the id at its place, and the notices about the file.
    pub(crate) async fn stage(
        &self,
        pipeline: &Pipeline,
        readers: &[Reader<'_>],
        ids: Vec<EntryId>,
        file: &Fetched,
    ) -> Result<(Vec<Entry>, Vec<String>)> {
        let (mut steps, mut purposes) = (Vec::new(), Vec::new());
        for (at, reader) in readers.iter().enumerate() {
            if reader.runs_in_ingest() {
                let reads = Reads::File(reader.sources.clone());
                steps.push(self.step(pipeline, reader.dataset, reader.flow, reads).await?);
            } else {
                steps.extend(reader.sources.iter().map(|source| self.raw_step(reader, source)));
            }
            purposes.resize_with(steps.len(), || Purpose { reader: at, dataset: reader.dataset });
        }
        let mut next = 0;
        while let Some(&Purpose { reader, dataset }) = purposes.get(next) {
            let runs = steps[next].flow.is_some();
            for (dataset, flow) in followers(pipeline, &dataset.name).filter(|_| runs) {
                steps.push(self.step(pipeline, dataset, flow, Reads::Step(next)).await?);
                purposes.push(Purpose { reader, dataset });
            }
            next += 1;
        }
        let (info, body) = (file.info.clone(), file.body.clone());
        let staged = self.engine.stage(StageJob { info, body, steps: steps.clone(), moment: self.moment() }).await?;

        let entry = |(reader, id): (&Reader, EntryId)| Entry {
            id,
            flow: reader.flow.name.clone(),
            sources: reader.sources.iter().map(|source| source.identity()).collect(),
            file: file.info.clone(),
            content: file.content.clone(),
            payload: Payload::Source(Vec::new()),
            derived: Vec::new(),
            violations: Default::default(),
            spilled: None,
        };
        let mut entries: Vec<_> = readers.iter().zip(ids).map(entry).collect();
        for ((step, purpose), output) in steps.iter().zip(&purposes).zip(&staged.outputs) {
            let (entry, rows, violations) =
                (&mut entries[purpose.reader], output.rows.clone(), output.violations.clone());
            match (&step.reads, &step.flow, &mut entry.payload) {
                (Reads::File(_), Some(_), _) => (entry.payload, entry.violations) = (Payload::Rows(rows), violations),
                (Reads::File(sources), None, Payload::Source(raw)) => {
                    raw.push((source_key(readers[purpose.reader].flow, &sources[0]), rows))
                }
                (Reads::Step(parent), Some(flow), _) => entry.derived.push(Derived {
                    table: purpose.dataset.name.clone(),
                    flow: flow.name.clone(),
                    fingerprint: flow.fingerprint.clone(),
                    input: staged.outputs[*parent].rows.locations(),
                    rows,
                    violations,
                }),
                _ => return Err(Error::internal("a step with no purpose")),
            }
        }
        Ok((entries, staged.notices))
    }

    async fn step(&self, pipeline: &Pipeline, dataset: &Dataset, flow: &Flow, reads: Reads) -> Result<StageStep> {
        let folder = self.folder(&dataset.name, dataset.kind).await?;
        check_overlap(pipeline, &folder).map_err(|error| error.of_kind(sluice_model::ErrorKind::Outage))?;
        let target = Target { layout: dataset.fresh_layout(), folder: folder.join("data") };
        Ok(StageStep {
            reads,
            flow: Some(flow.clone()),
            zone: flow.zone,
            columns: dataset.columns.clone(),
            target: Some(target),
        })
    }

    fn raw_step(&self, reader: &Reader, source: &Arc<FileSource>) -> StageStep {
        let columns = source.columns();
        let target = Target { layout: Layout::fresh(&columns), folder: self.ledger.staging(&reader.dataset.name) };
        StageStep {
            reads: Reads::File(vec![source.clone()]),
            flow: None,
            zone: reader.flow.zone,
            columns,
            target: Some(target),
        }
    }
}

/// Tells apart the sources of one flow. It outlasts a change of schema, so those that differ only in that are counted.
pub(crate) fn source_key(flow: &Flow, source: &FileSource) -> Digest {
    let earlier = flow.file_streams().take_while(|other| ***other != *source);
    let alike = earlier.filter(|other| other.identity() == source.identity() && other.options == source.options);
    Digest::of(&(source.identity(), &source.options, alike.count()))
}

/// Refuses a table's folder that one of the pipeline's sources would read back.
pub(crate) fn check_overlap(pipeline: &Pipeline, folder: &Location) -> Result<()> {
    for (_, flow) in pipeline.flows() {
        if let Some(source) = flow.file_sources().find(|source| source.overlaps(folder)) {
            return Err(flow.blame(source.overlap(folder)));
        }
    }
    Ok(())
}
