use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::time::{Duration, Instant};

use gpu_core::Result;
use gpu_core::support::poll::{SPIN, pause};
use parking_lot::{Condvar, Mutex};

use crate::context::Context;
use crate::process;

/// How long the thread outlives its last future.
const LINGER: Duration = Duration::from_secs(1);

/// A number that this process never gives out again.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Something on a device that reaches counts in order.
pub(crate) trait Progress: Send + Sync {
    fn id(&self) -> u64;
    fn context(&self) -> &Arc<Context>;
    /// Whether `count` is reached. Never blocks.
    fn poll(&self, count: u64) -> Result<bool>;
    fn block(&self, count: u64) -> Result<()>;
}

/// One future's place in the monitor. Tickets sort by source, then by when they come due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    source: u64,
    count: u64,
    serial: u64,
}

impl Ticket {
    pub(crate) fn new(source: &dyn Progress, count: u64) -> Self {
        Self { source: source.id(), count, serial: unique_id() }
    }
}

/// Wakes a device's futures, from one thread that exists only while there are some.
///
/// It polls the oldest awaited point of each stream. A host callback would stall the stream and be
/// skipped after a fault, and blocking in the driver would need a thread a stream.
#[derive(Default)]
pub(crate) struct Monitor {
    state: Mutex<State>,
    arrived: Condvar,
    arrivals: AtomicU64,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<Ticket, (Arc<dyn Progress>, Waker)>,
    running: bool,
}

impl Monitor {
    /// Wakes `waker` once the ticket's count is reached or polling fails.
    pub(crate) fn watch(
        &self,
        ticket: Ticket,
        source: &Arc<dyn Progress>,
        waker: &Waker,
    ) -> Result<()> {
        let waiter = (source.clone(), waker.clone());
        let mut state = self.state.lock();
        // Under the lock, so that a waiter is either refused here or woken as the thread leaves.
        process::check_threads()?;
        if !state.running {
            let context = source.context().clone();
            process::spawn_with("gpu-monitor", context, |context| context.monitor.run())?;
            state.running = true;
        }
        // Dropping a waker can drop a task, and so re-enter the monitor: unlock first.
        let _replaced = state.waiters.insert(ticket, waiter);
        self.arrivals.fetch_add(1, Relaxed);
        drop(state);
        self.arrived.notify_one();
        Ok(())
    }

    pub(crate) fn cancel(&self, ticket: Ticket) {
        let _removed = self.state.lock().waiters.remove(&ticket);
    }

    fn run(&self) {
        let (mut seen, mut last_change) = (0, Instant::now());
        loop {
            let arrivals = self.arrivals.load(Relaxed);
            let Some(woke) = self.wake_ready() else { return self.wake_all() };
            if woke || arrivals != seen {
                (seen, last_change) = (arrivals, Instant::now());
            }
            let idle = self.state.lock().waiters.is_empty();
            // A task that was just woken often awaits again at once, so stay awake for it.
            while idle && last_change.elapsed() < SPIN && self.arrivals.load(Relaxed) == seen {
                std::thread::yield_now();
            }
            let Some(pause) = pause(last_change.elapsed()) else {
                std::thread::yield_now();
                continue;
            };
            let mut state = self.state.lock();
            if self.arrivals.load(Relaxed) == seen {
                self.arrived.wait_for(&mut state, if idle { LINGER } else { pause });
                if idle && self.arrivals.load(Relaxed) == seen {
                    state.running = false;
                    return;
                }
            }
        }
    }

    /// Lets each future find that the process is exiting: an exit handler may be joining its thread.
    fn wake_all(&self) {
        let waiters = std::mem::take(&mut self.state.lock().waiters);
        for (source, waker) in waiters.into_values() {
            // Dropping it could call the driver.
            std::mem::forget(source);
            wake(waker);
        }
    }

    /// Wakes every waiter that is due, and says whether there was one. `None` at exit.
    fn wake_ready(&self) -> Option<bool> {
        let mut from = Ticket { source: 0, count: 0, serial: 0 };
        let mut woke = false;
        loop {
            let next = self
                .state
                .lock()
                .waiters
                .range(from..)
                .next()
                .map(|(ticket, (source, _))| (*ticket, source.clone()));
            let Some((ticket, source)) = next else { return Some(woke) };
            // The future polls again for itself, and so gets any error.
            if process::in_background(move || source.poll(ticket.count).unwrap_or(true))? {
                let waiter = self.state.lock().waiters.remove(&ticket);
                waiter.into_iter().for_each(|(_, waker)| wake(waker));
                woke = true;
            } else {
                from.source = ticket.source + 1;
            }
        }
    }
}

/// One executor's panic must not strand the other futures.
fn wake(waker: Waker) {
    let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
}
