use std::mem::ManuallyDrop;
use std::sync::Arc;

use gpu_core::ErrorKind;

use super::helper::{Helper, Round, Urgency};
use super::waitlist::{Ticket, Waitlist};
use super::{Context, Progress, Stamps};
use crate::sync::{Mutex, rank};
use crate::{process, unwind};

/// Each time that this many chores have come, the thread's pause is cut short.
const BATCH: u64 = 32;
/// One release can give rise to another, but no chain of them is as long as this. Without a limit,
/// other threads could keep a sweep going for ever.
const MOST_PASSES: usize = 16;

/// What releasing something does to the device's other work.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    Free,
    /// The driver waits for the whole device and holds up other threads meanwhile, as it does in
    /// `cuMemFree`. Holds the bytes that the release gives back.
    Stalls(usize),
}

/// The freeing of something. It is leaked unless it is run, since what it holds may be in use.
pub(super) struct Release(ManuallyDrop<Box<dyn FnOnce() + Send>>);

impl Release {
    pub(super) fn run(self) {
        unwind::contain(ManuallyDrop::into_inner(self.0));
    }
}

struct Chore {
    /// The work that it has yet to wait for, besides what its ticket names.
    after: Stamps,
    cost: Cost,
    release: Release,
}

/// Releases things once the device has finished with them, so that `Drop` never blocks.
#[derive(Default)]
pub(super) struct Janitor {
    waiting: Waitlist<Chore>,
    due: Mutex<rank::Leaf, Vec<Chore>>,
    /// Held for a whole sweep, so that one who sweeps also waits for a sweep in progress.
    sweeping: Mutex<rank::Sweeping, ()>,
    thread: Helper,
}

impl Context {
    /// Calls `release`, on another thread, once `after` has finished. On a lost device, never.
    pub(crate) fn defer(
        self: &Arc<Self>,
        after: Stamps,
        cost: Cost,
        release: impl FnOnce() + Send + 'static,
    ) {
        // The host's memory is freed by the operating system, which waits for no stream.
        let cost = if self.info.is_host { Cost::Free } else { cost };
        let chore = Chore { after, cost, release: Release(ManuallyDrop::new(Box::new(release))) };
        if process::stopped() || self.is_lost() {
            return std::mem::forget(chore);
        }
        self.file(chore);
    }

    /// Drops `object` as [`defer`](Self::defer) would call a function.
    pub(crate) fn retire(self: &Arc<Self>, after: Stamps, cost: Cost, object: impl Send + 'static) {
        self.defer(after, cost, move || drop(object));
    }

    /// Puts `chore` down to wait for the next of its stamps.
    fn file(self: &Arc<Self>, mut chore: Chore) {
        let Janitor { waiting, due, thread, .. } = &self.janitor;
        match chore.after.pop_unfinished() {
            Some(next) => {
                waiting.insert(Ticket::new(&*next.timeline, next.count), (next.timeline, chore));
            }
            None => due.lock().push(chore),
        }
        let is_full = thread.calls().is_multiple_of(BATCH);
        let urgency = if is_full { Urgency::Now } else { Urgency::Soon };
        if let Err(error) = thread.call("gpu-janitor", urgency, self, Self::run_janitor) {
            // The chore waits for the next one, or for a sweep.
            tracing::warn!(%error, "freeing is delayed");
        }
    }

    fn run_janitor(self: &Arc<Self>) {
        let Janitor { waiting, due, thread, .. } = &self.janitor;
        thread.repeat(|| Round {
            did_some: self.do_due_chores(),
            has_more: !(self.is_lost() || waiting.is_empty() && due.lock().is_empty()),
        });
    }

    /// Does every chore that is due, except that those which stall wait if the device is busy.
    pub(crate) fn sweep(self: &Arc<Self>) {
        self.do_due_chores();
        if self.reclaim_if_idle() {
            self.do_due_chores();
        }
    }

    /// Runs `body` while no other thread is releasing anything.
    pub(crate) fn between_sweeps<T>(&self, body: impl FnOnce() -> T) -> T {
        let _held = (self.reclaimer.running.lock(), self.janitor.sweeping.lock());
        body()
    }

    /// Says whether there was one.
    fn do_due_chores(self: &Arc<Self>) -> bool {
        let _sweeping = self.janitor.sweeping.lock();
        (0..MOST_PASSES).take_while(|_| !self.is_lost() && self.sweep_once()).count() > 0
    }

    fn sweep_once(self: &Arc<Self>) -> bool {
        let will_finish = |source: &dyn Progress, count| match source.poll(count) {
            Ok(has_finished) => has_finished.then_some(true),
            // Nothing can prove any more that the work has stopped, so its memory leaks.
            Err(error)
                if matches!(error.kind(), ErrorKind::DeviceLost | ErrorKind::PeerLost)
                    || source.has_failed() =>
            {
                source.give_up();
                Some(false)
            }
            Err(_) => None,
        };
        let mut any = false;
        for (chore, finished) in self.janitor.waiting.take_due(will_finish) {
            any = true;
            match (finished, chore.after.is_empty()) {
                (false, _) => std::mem::forget(chore),
                (true, false) => self.file(chore),
                (true, true) => self.janitor.due.lock().push(chore),
            }
        }
        let due = std::mem::take(&mut *self.janitor.due.lock());
        any |= !due.is_empty();
        for Chore { cost, release, .. } in due {
            match cost {
                Cost::Free => release.run(),
                Cost::Stalls(bytes) => self.reclaim_later(bytes, release),
            }
        }
        any
    }
}
