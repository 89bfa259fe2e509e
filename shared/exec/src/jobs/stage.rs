//! Reads a file once, and takes each batch of it through every row-wise flow.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use sluice_builtins::Env;
use sluice_model::{Error, ErrorKind, FileSource, Input, Produced, Reads, Result, StageJob, StageStep, Staged, Zone};

use crate::array::conform::Conform;
use crate::array::{Batch, Batches};
use crate::io::scan::SourceFile;
use crate::io::skipping::Filters;
use crate::io::writer::Writer;
use crate::jobs::Engine;
use crate::jobs::engine::{file_name, types};
use crate::query::run::Run;

/// Nested values are read recursively.
const READER_STACK_BYTES: usize = 64 << 20;

struct Pass<'a> {
    steps: &'a [StageStep],
    envs: Vec<Rc<Env>>,
    source: &'a Arc<FileSource>,
    zone: Zone,
}

impl Engine {
    pub fn stage(&self, job: &StageJob) -> Result<Staged> {
        self.stage_file(job).map_err(|error| error.in_file(&job.info.location))
    }

    fn stage_file(&self, job: &StageJob) -> Result<Staged> {
        let (mut writers, mut envs, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (at, step) in job.steps.iter().enumerate() {
            let writer = |target| Writer::new(&self.storage, &step.columns, target, file_name(job.moment, at));
            writers.push(step.target.as_ref().map(writer).transpose()?);
            let mut env = Env::new(step.zone, job.moment.now, job.moment.seed[0].wrapping_add(at as u64));
            env.file = Some(job.info.location.to_string());
            envs.push(Rc::new(env));
            let Reads::File(read) = &step.reads else { continue };
            for source in read {
                // The zone decides what a time in the file means.
                if !sources.contains(&(source, step.zone)) {
                    sources.push((source, step.zone));
                }
            }
        }
        let mut staged = Staged { outputs: vec![Produced::default(); job.steps.len()], notices: Vec::new() };
        for (source, zone) in sources {
            let pass = Pass { steps: &job.steps, envs: envs.clone(), source, zone };
            let notices = read_beside(job, source, &pass.needed()?, zone, |batch, lines| {
                let outputs = pass.run(&batch).map_err(|error| pass.locate(error, &batch, &lines))?;
                for (writer, output) in writers.iter_mut().zip(outputs) {
                    writer.as_mut().zip(output).map(|(writer, output)| writer.push(output)).transpose()?;
                }
                Ok(())
            })?;
            let fresh: Vec<_> = notices.into_iter().filter(|notice| !staged.notices.contains(notice)).collect();
            staged.notices.extend(fresh);
        }
        writers.iter_mut().flatten().for_each(Writer::close);
        for ((output, writer), env) in staged.outputs.iter_mut().zip(writers).zip(envs) {
            output.violations = env.violations.take();
            output.rows = writer.map(Writer::finish).transpose()?.unwrap_or_default();
        }
        Ok(staged)
    }
}

/// Parses the file on another thread while `take` works on its batches, in order. Gives the file's notices.
fn read_beside(
    job: &StageJob,
    source: &FileSource,
    needed: &[bool],
    zone: Zone,
    mut take: impl FnMut(Batch, Vec<u64>) -> Result<()>,
) -> Result<Vec<String>> {
    thread::scope(|scope| {
        let (pieces, received) = sync_channel(8);
        let read = move || {
            let env = Rc::new(Env::new(zone, job.moment.now, job.moment.seed[1]));
            let mut file = SourceFile::open(source, &job.info, &job.body, needed, &env)?;
            while let Some(piece) = file.next()?
                && pieces.send(piece).is_ok()
            {}
            Ok(file.notices())
        };
        let reader =
            thread::Builder::new().stack_size(READER_STACK_BYTES).spawn_scoped(scope, read).map_err(Error::outage)?;
        let taken = received.into_iter().try_for_each(|(batch, lines)| take(batch, lines));
        taken.and(reader.join().unwrap_or_else(|_| Err(Error::internal("the file's reader stopped"))))
    })
}

impl Pass<'_> {
    fn reads_source(&self, step: &StageStep) -> bool {
        step.zone == self.zone && matches!(&step.reads, Reads::File(sources) if sources.contains(self.source))
    }

    /// The columns of the source that any step asks for.
    fn needed(&self) -> Result<Vec<bool>> {
        let needed = std::cell::RefCell::new(vec![false; self.source.columns().len()]);
        let leaves = |input: &Input, wanted: &[bool], _: &Filters, _: &Rc<Env>| -> Result<Batches<'static>> {
            if matches!(input, Input::Files(source) if source == self.source) {
                needed.borrow_mut().iter_mut().zip(wanted).for_each(|(needed, wanted)| *needed |= wanted);
            }
            Ok(Box::new(std::iter::empty()))
        };
        for (step, env) in self.steps.iter().zip(&self.envs).filter(|(step, _)| self.reads_source(step)) {
            match &step.flow {
                Some(flow) => drop(Run::new(env.clone(), &leaves).start(&flow.plan)?),
                None => needed.borrow_mut().fill(true),
            }
        }
        Ok(needed.into_inner())
    }

    /// What each step makes of the batch. None for those that do not read this source.
    fn run(&self, batch: &Batch) -> Result<Vec<Option<Batch>>> {
        let mut outputs: Vec<Option<Batch>> = Vec::new();
        for (step, env) in self.steps.iter().zip(&self.envs) {
            let input = match step.reads {
                Reads::Step(parent) => outputs[parent].as_ref(),
                Reads::File(_) => self.reads_source(step).then_some(batch),
            };
            let (Some(input), Some(flow)) = (input, &step.flow) else {
                outputs.push(input.cloned());
                continue;
            };
            let leaves = |leaf: &Input, _: &[bool], _: &Filters, _: &Rc<Env>| -> Result<Batches<'static>> {
                let rows = match (leaf, &step.reads) {
                    (Input::Table { columns, .. }, Reads::Step(parent)) => {
                        Some(Conform::new(&self.steps[*parent].columns, columns)?.apply(input))
                    }
                    (Input::Files(source), _) if source == self.source => Some(Ok(input.clone())),
                    _ => None,
                };
                Ok(Box::new(rows.into_iter()))
            };
            let run = Run::new(env.clone(), &leaves);
            let output = run.start(&flow.plan).and_then(|batches| Batch::concat(batches, &types(&step.columns)));
            outputs.push(Some(output.map_err(|error| flow.blame(error))?));
        }
        Ok(outputs)
    }

    /// Halves a failing batch until the first row at fault is left, and gives that row's own error.
    fn locate(&self, error: Error, batch: &Batch, lines: &[u64]) -> Error {
        if error.kind() != ErrorKind::Invalid || lines.is_empty() {
            return error;
        }
        let (mut start, mut length) = (0, batch.height);
        while length > 1 {
            let half = length / 2;
            (start, length) = if self.run(&batch.slice(start, half)).is_err() {
                (start, half)
            } else {
                (start + half, length - half)
            };
        }
        self.run(&batch.slice(start, 1)).err().map_or(error, |error| error.on_line(lines[start]))
    }
}
