//! The lease that keeps refresh to one at a time, and the stored wake-up for its holder.
//!
//! The lease only saves work. Safety rests on the receipts and the conditional swaps.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sluice_model::{Result, Timestamp};

use crate::{Ledger, Stored, Write};

const TERM: Duration = Duration::from_secs(30);
const RENEWAL: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
struct Term {
    holder: String,
    until: Timestamp,
}

pub struct Lease {
    record: Stored<Term>,
    holder: String,
    /// Whether the last holder let it run out, and so may have been killed by its work.
    pub taken_over: bool,
}

impl Ledger {
    pub async fn acquire(&self) -> Result<Option<Lease>> {
        let key = self.key("control", "lease");
        let clock = &self.services.clock;
        let held = Term { holder: clock.unique(), until: clock.now() + TERM };
        let mut record = Stored::absent(key.clone());
        let mut taken_over = false;
        if !self.write(&[record.replace(Some(&held))?]).await? {
            record = self.get(key).await?;
            let ours = record.value.as_ref().is_some_and(|other| other.holder == held.holder);
            let live = record.value.as_ref().is_some_and(|other| other.until > clock.now());
            if !ours && (live || !self.swap(&record, Some(&held)).await?) {
                return Ok(None);
            }
            taken_over = !ours && record.value.is_some();
        }
        Ok(Some(Lease { holder: held.holder.clone(), record: record.replaced(Some(held))?, taken_over }))
    }

    /// Renews the lease until it is dropped. A lease that is lost stays lost, and the work goes on without it.
    pub async fn keep(&self, lease: &mut Lease) -> std::convert::Infallible {
        loop {
            self.services.clock.sleep(RENEWAL).await;
            let held = Term { holder: lease.holder.clone(), until: self.services.clock.now() + TERM };
            if let (Ok(true), Ok(record)) =
                (self.swap(&lease.record, Some(&held)).await, lease.record.replaced(Some(held)))
            {
                lease.record = record;
            }
        }
    }

    pub async fn release(&self, lease: Lease) -> Result<()> {
        if !self.write(&[lease.record.replace(None)?]).await? {
            // A renewal that was cut short may have gone through.
            let record: Stored<Term> = self.get(lease.record.key).await?;
            if record.value.as_ref().is_some_and(|held| held.holder == lease.holder) {
                self.write(&[record.replace(None)?]).await?;
            }
        }
        Ok(())
    }

    /// Each wake-up replaces the last, under a new value.
    pub async fn store_wake(&self) -> Result<()> {
        self.write(&[Write::put(self.key("control", "wake"), &self.services.clock.unique())?]).await.map(drop)
    }

    pub async fn wake(&self) -> Result<Stored<String>> {
        self.get(self.key("control", "wake")).await
    }

    /// Deletes a wake-up that was read before a pass, unless another has come since.
    pub async fn answer_wake(&self, wake: &Stored<String>) -> Result<()> {
        self.write(&[wake.replace(None)?]).await.map(drop)
    }
}
