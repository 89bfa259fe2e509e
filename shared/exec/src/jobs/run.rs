//! Runs one flow on the rows that it is fed, and writes what it gives.

use std::cell::RefCell;
use std::rc::Rc;

use sluice_model::{ErrorKind, Produced, Result, Rows, RunJob};

use crate::array::Batch;
use crate::io::writer::Writer;
use crate::jobs::engine::{Engine, env_at, file_name};
use crate::query::rejects::Rejects;
use crate::query::run::Run;

impl Engine {
    pub fn run(&self, job: &RunJob) -> Result<Produced> {
        let computed_unread = std::cell::Cell::new(false);
        let outcome = self.run_flow(job, |run| {
            let written = self.run_with_state(run, job);
            computed_unread.set(run.stores_unread.get());
            written.map(|(rows, state)| Produced { rows, state, ..Produced::default() })
        });
        match outcome {
            // Spark raises nothing for an aggregate that nothing reads, so the plan that stores none decides.
            Err(error) if error.kind() == ErrorKind::Invalid && computed_unread.get() && !job.plan.streaming => {
                self.run(&RunJob { plan: job.flow.plan.clone(), ..job.clone() })
            }
            outcome => outcome,
        }
    }

    /// Sets up the job's run for `work`, and adds the notices, the counts and the rejected rows to what that gives.
    pub(super) fn run_flow(&self, job: &RunJob, work: impl FnOnce(&Run) -> Result<Produced>) -> Result<Produced> {
        let env = env_at(job.flow.zone, job.moment);
        let notices = Rc::default();
        let leaves = self.leaves(&job.feeds, &notices);

        let wanted = job.rejected.as_ref().zip(job.flow.rejects.as_ref());
        let name = file_name(job.moment, 0);
        let writer = wanted.map(|(to, _)| Writer::new(&self.storage, &to.columns, &to.target, name)).transpose()?;
        let writer = RefCell::new(writer);
        let write = |batch: Batch| writer.borrow_mut().as_mut().map_or(Ok(()), |writer| writer.push(batch));

        let mut run = Run::new(env.clone(), &leaves);
        run.rejects = wanted.map(|(_, rejects)| Rejects::new(&job.plan, rejects, &env, &write)).transpose()?;
        let produced = work(&run)?;

        let rejected = Vec::from_iter(writer.take().map(Writer::finish).transpose()?);
        Ok(Produced { rejected, notices: notices.take(), violations: env.violations.take(), ..produced })
    }

    fn run_with_state(&self, run: &Run, job: &RunJob) -> Result<(Rows, Vec<Rows>)> {
        let batches = run.start(&job.plan)?;
        let partials = run.partials.take();
        // Above an incremental aggregate the rows are the whole view, so a DISTINCT there must not remember its keys.
        if !partials.is_empty() {
            self.recall_partials(&partials, job)?;
            let rows = self.write(batches, &job.columns, &job.target, job.moment)?;
            return Ok((rows, self.remember_partials(&partials, job)?));
        }

        let seen = run.seen.take();
        let recalled = seen.iter().enumerate().map(|(at, seen)| self.recall(&mut seen.borrow_mut(), job.state.get(at)));
        let known = recalled.collect::<Result<Vec<_>>>()?;
        let rows = self.write(batches, &job.columns, &job.target, job.moment)?;
        let state = seen
            .iter()
            .zip(known)
            .enumerate()
            .map(|(at, (seen, known))| self.remember(&mut seen.borrow_mut(), known, at, job));
        Ok((rows, state.collect::<Result<_>>()?))
    }
}
