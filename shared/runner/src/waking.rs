//! The ways into refresh, and the lease that lets one of them work at a time.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use sluice_ledger::{Lease, SECOND};
use sluice_model::{Control, ErrorKind, Result};

use crate::ingest::sweep::Occasion;
use crate::refresh::selection::Selection;
use crate::{Activity, Report, Runner, TRIES, Upkeep};

/// While files keep arriving, the pause between passes doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LAST_PAUSE: Duration = Duration::from_secs(16);
/// After so long a request goes ahead without the lease, which is safe and at worst wasteful.
const PATIENCE: i64 = 120 * SECOND;

impl Runner {
    /// Publishes what ingest has staged. The report is empty if the holder of the lease is left to do it.
    pub async fn wake(&self) -> Result<Report> {
        let mut report = Report::default();
        if let Some(lease) = self.lease_or_leave_word().await? {
            self.serve(lease, &mut report).await?;
        }
        Ok(report)
    }

    /// The scheduled sweep. It also does the daily upkeep.
    pub async fn scheduled(&self) -> Result<Report> {
        let mut report = Report::default();
        let swept = self.sweep(&Selection::default(), Occasion::Schedule, &mut report).await;
        report.errors.extend(swept.err());
        if let Some(lease) = self.lease_or_leave_word().await? {
            self.serve(lease, &mut report).await?;
            self.upkeep_quietly().await;
        }
        Ok(report)
    }

    /// Lists the sources, loads what is new, and updates the chosen datasets.
    pub async fn run(&self, control: &Control) -> Result<Report> {
        let work = async |report: &mut Report| {
            let selection = self.select(control, report).await?;
            let swept = self.sweep(&selection, Occasion::Request, report).await;
            report.errors.extend(swept.err());
            self.passes(&selection, false, report).await?;
            self.upkeep_quietly().await;
            Ok(())
        };
        self.request(Report::default(), work).await
    }

    pub(crate) async fn publish_all(&self, report: Report) -> Result<Report> {
        self.request(report, async |report| self.passes(&Selection::default(), false, report).await).await
    }

    pub async fn maintain(&self) -> Result<Upkeep> {
        let mut upkeep = Upkeep::default();
        self.request(Report::default(), async |_| self.upkeep(true).await.map(|done| upkeep = done)).await?;
        Ok(upkeep)
    }

    async fn upkeep_quietly(&self) {
        if let Err(error) = self.upkeep_if_due().await {
            tracing::warn!(error = error.message(), "upkeep failed, and is tried again in a day");
        }
    }

    /// The holder looks for a wake-up after it lets go, so one of the two always does the work.
    async fn lease_or_leave_word(&self) -> Result<Option<Lease>> {
        if let Some(lease) = self.ledger.acquire().await? {
            return Ok(Some(lease));
        }
        self.ledger.store_wake().await?;
        self.ledger.acquire().await
    }

    /// Does a user's request under the lease, and then whatever wake-ups came meanwhile.
    async fn request(&self, mut report: Report, work: impl AsyncFnOnce(&mut Report) -> Result<()>) -> Result<Report> {
        let (started, mut lease) = (self.now(), None);
        while self.leased && self.now() - started < PATIENCE && !self.out_of_time() {
            lease = self.ledger.acquire().await?;
            if lease.is_some() {
                break;
            }
            (self.watcher)(Activity::WaitingForLease);
            self.ledger.services.clock.sleep(FIRST_PAUSE).await;
        }
        let Some(lease) = lease else {
            work(&mut report).await?;
            return self.remember(started, &report).await.map(|()| report);
        };
        let result = self.holding(lease, work(&mut report)).await;
        self.remember(started, &report).await?;
        if let Some(lease) = self.look_again(&mut report).await? {
            self.serve(lease, &mut report).await?;
        }
        result.map(|()| report)
    }

    async fn holding(&self, mut lease: Lease, work: impl Future<Output = Result<()>>) -> Result<()> {
        let result = match select(pin!(work), pin!(self.ledger.keep(&mut lease))).await {
            Either::Left((result, _)) => result,
            Either::Right((never, _)) => match never {},
        };
        result.and(self.ledger.release(lease).await)
    }

    async fn look_again(&self, report: &mut Report) -> Result<Option<Lease>> {
        if self.ledger.wake().await?.value.is_none() {
            return Ok(None);
        }
        report.more |= self.out_of_time();
        if report.more { Ok(None) } else { self.ledger.acquire().await }
    }

    async fn serve(&self, first: Lease, report: &mut Report) -> Result<()> {
        let (started, mut lease, mut pause) = (self.now(), Some(first), Duration::ZERO);
        while let Some(held) = lease {
            let careful = held.taken_over;
            self.holding(held, self.linger(careful, &mut pause, report)).await?;
            lease = self.look_again(report).await?;
        }
        self.remember(started, report).await
    }

    /// Makes passes for as long as files keep arriving.
    async fn linger(&self, careful: bool, pause: &mut Duration, report: &mut Report) -> Result<()> {
        let published = |report: &Report| report.datasets.iter().map(|update| update.files).max().unwrap_or(0);
        let mut first = true;
        loop {
            self.ledger.services.clock.sleep(*pause).await;
            // The very first pass does not wait for this read. The look after release finds any wake-up that it leaves.
            let wake = if pause.is_zero() { None } else { Some(self.ledger.wake().await?) };
            let (wake, before) = (wake.filter(|wake| wake.value.is_some()), published(report));
            if !first && wake.is_none() {
                return Ok(());
            }
            self.passes(&Selection::default(), careful, report).await?;
            if let Some(wake) = wake {
                self.ledger.answer_wake(&wake).await?;
            }
            (first, *pause) = (false, (*pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE));
            if published(report) < before + 2 || self.out_of_time() {
                return Ok(());
            }
        }
    }

    /// Repeats the pass until no queue has a backlog and nobody else has moved first.
    async fn passes(&self, selection: &Selection, careful: bool, report: &mut Report) -> Result<()> {
        let (mut selection, mut conflicts, mut sweeps) = (selection.clone(), 0, 0);
        let mut swept = selection.by_request && (!report.errors.is_empty() || report.handed_over > 0);
        loop {
            let left = self.pass(&selection, careful, report).await?;
            let failed = report.failures().any(|error| error.kind() != ErrorKind::Conflict);
            if self.out_of_time() {
                report.more |= left.conflict || left.backlog || left.listing;
                return Ok(());
            } else if left.conflict && conflicts < TRIES - 2 {
                self.ledger.back_off(conflicts).await;
                conflicts += 1;
            } else if left.listing && !swept && sweeps < TRIES {
                let result = self.sweep(&selection, Occasion::Wake, report).await;
                (swept, sweeps) = (result.is_err() || report.handed_over > 0, sweeps + 1);
                report.errors.extend(result.err());
            } else if left.backlog && !left.conflict && !failed {
                selection.forced.clear();
            } else {
                report.more |= left.backlog && !left.conflict;
                return Ok(());
            }
        }
    }
}
