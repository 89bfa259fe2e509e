//! Virtual time, seeded chance, and the ways in which a call or a whole function goes wrong.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use futures::channel::oneshot;
use sluice_model::Timestamp;

use crate::store::{Safeguard, Store};

/// Virtual time counts microseconds.
pub const MILLISECOND: i64 = 1_000;
pub const SECOND: i64 = 1_000 * MILLISECOND;
pub const HOUR: i64 = 3_600 * SECOND;
const START: i64 = 1_800_000_000 * SECOND;

/// What becomes of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answered,
    /// It has no effect, and the caller knows.
    Throttled,
    /// It has no effect, and no reply.
    Lost,
    /// It takes effect, and has no reply.
    Unconfirmed,
    /// It takes effect after the caller has given up.
    Late,
    /// The client sends it twice, and gives the second reply.
    Repeated,
    Stalled,
}

type Effect = Box<dyn FnOnce(&mut State) + Send>;

pub struct State {
    pub now: i64,
    pub random: fastrand::Rng,
    pub store: Store,
    /// The chance that a step goes wrong.
    pub faults: f64,
    pub sabotage: Option<Safeguard>,
    pub traces: bool,
    /// Set by work that ends the function that it runs in.
    pub fatal: bool,
    pub kills: u32,
    /// The invocation that ran last.
    running: u64,
    serial: u64,
    timers: BTreeMap<(i64, u64), Effect>,
}

impl State {
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn time_in(&self, span: i64) -> Timestamp {
        Timestamp::from_micros(self.now + span)
    }

    /// The effect happens even if nobody waits for it any more, as a request outlives its sender.
    pub fn after<T: Send + 'static>(
        &mut self,
        delay: i64,
        effect: impl FnOnce(&mut State) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (reply, answer) = oneshot::channel();
        let due = (self.now + delay, self.serial());
        self.timers.insert(due, Box::new(move |state: &mut State| _ = reply.send(effect(state))));
        answer
    }

    /// Moves on to the next effect. False if none is due by `end`.
    pub fn advance(&mut self, end: i64) -> bool {
        let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= end) else { return false };
        let ((due, _), effect) = timer.remove_entry();
        self.now = due;
        effect(self);
        true
    }

    pub fn goes_wrong(&mut self, weight: f64) -> bool {
        self.random.f64() < self.faults * weight
    }

    pub fn fate(&mut self, weight: f64) -> Fate {
        let faults = [Fate::Throttled, Fate::Lost, Fate::Unconfirmed, Fate::Late, Fate::Repeated, Fate::Stalled];
        if self.goes_wrong(weight) { self.pick(&faults) } else { Fate::Answered }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(..choices.len() as u32) as usize].clone()
    }

    /// A span below one of these numbers of milliseconds.
    pub fn span(&mut self, limits: &[i64]) -> i64 {
        let limit = self.pick(limits);
        self.random.i64(1..limit * MILLISECOND)
    }

    pub fn latency(&mut self) -> i64 {
        self.span(&[10, 10, 10, 10, 30, 30, 30, 300])
    }

    pub fn trace(&self, what: impl Display) {
        if self.traces {
            println!("{:>12.3} {what}", (self.now - START) as f64 / SECOND as f64);
        }
    }

    pub fn trace_call(&self, what: impl Display) {
        self.trace(format_args!("  #{} {what}", self.running));
    }
}

/// The lock is never contended. It is there because the services' traits ask for `Sync`.
#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

impl World {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            now: START,
            random: fastrand::Rng::with_seed(seed),
            store: Store::default(),
            faults: 0.0,
            sabotage: None,
            traces: false,
            fatal: false,
            kills: 0,
            running: 0,
            serial: 0,
            timers: BTreeMap::new(),
        })))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state: MutexGuard<State> = self.0.lock().unwrap();
        work(&mut state)
    }

    pub async fn sleep(&self, span: i64) {
        self.with(|state| state.after(span, |_| ())).await.unwrap();
    }

    /// Runs one invocation, which at any step may be killed, or frozen for longer than its lease.
    pub async fn mortal<T>(&self, id: u64, work: impl Future<Output = T>) -> Option<T> {
        let mut work = Box::pin(work);
        loop {
            self.with(|state| state.running = id);
            if let Poll::Ready(value) = futures::poll!(work.as_mut()) {
                return Some(value);
            }
            if self.with(|state| std::mem::take(&mut state.fatal) || state.goes_wrong(0.4)) {
                self.with(|state| state.kills += 1);
                return None;
            } else if self.with(|state| state.goes_wrong(0.4)) {
                self.with(|state| state.trace_call("freezes"));
                self.sleep(self.with(|state| 30 * SECOND + state.span(&[60_000]))).await;
            } else {
                futures::pending!();
            }
        }
    }
}
