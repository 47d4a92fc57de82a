use std::sync::Arc;
use std::task::Waker;

use gpu_core::Result;
use gpu_core::support::poll::{SPIN, pause};

use super::helper::{Helper, Urgency};
use super::waitlist::{Ticket, Waitlist};
use super::{Context, Progress, Waiting};
use crate::sync::{Instant, yield_now};
use crate::{process, unwind};

/// Wakes a device's futures, from one thread that exists only while there are some.
///
/// It polls the oldest awaited point of each stream. A host callback would stall the stream and be
/// skipped after a fault, and blocking in the driver would need a thread for each stream.
#[derive(Default)]
pub(super) struct Monitor {
    waiters: Waitlist<Waker>,
    thread: Helper,
}

impl Monitor {
    /// Wakes `waker` once the ticket's count has finished or polling fails.
    pub(super) fn watch(
        &self,
        ticket: Ticket,
        source: &Arc<dyn Progress>,
        waker: &Waker,
    ) -> Result<()> {
        self.waiters.insert(ticket, (source.clone(), waker.clone()));
        // After inserting, so that a waiter is either refused here or woken as the thread leaves.
        process::check_threads()?;
        let body = |context: &Arc<Context>| context.monitor.run(context);
        self.thread.call("gpu-monitor", Urgency::Now, source.context(), body)
    }

    pub(super) fn cancel(&self, ticket: Ticket) {
        self.waiters.remove(ticket);
    }

    fn run(&self, context: &Context) {
        let (mut seen, mut last_change) = (0, Instant::now());
        loop {
            let calls = self.thread.calls();
            let Some(woke) = self.wake_due() else { return self.wake_all() };
            if woke || calls != seen {
                (seen, last_change) = (calls, Instant::now());
            }
            let is_idle = self.waiters.is_empty();
            // A task that was just woken often awaits again at once, so stay awake for it.
            while is_idle && last_change.elapsed() < SPIN && self.thread.calls() == seen {
                yield_now();
            }
            match pause(last_change.elapsed())
                .filter(|_| is_idle || context.waiting() != Waiting::Spin)
            {
                None => yield_now(),
                Some(pause) if !is_idle => self.thread.pause(seen, pause),
                Some(_) if self.thread.linger(seen) => {}
                Some(_) => return,
            }
        }
    }

    /// Wakes every waiter that is due, and says whether there was one. `None` at exit.
    fn wake_due(&self) -> Option<bool> {
        // The future polls again for itself, and so gets any error.
        let is_due =
            |source: &dyn Progress, count| source.poll(count).unwrap_or(true).then_some(());
        let (mut due, mut woke) = (self.waiters.take_due(is_due), false);
        // An executor's code is not run while exit waits for us.
        while let Some((waker, ())) = process::in_background(|| due.next())? {
            unwind::contain(|| waker.wake());
            woke = true;
        }
        Some(woke)
    }

    /// Lets each future find that the process is exiting: an exit handler may be joining its thread.
    fn wake_all(&self) {
        for (source, waker) in self.waiters.take_all() {
            // Dropping it could call the driver.
            std::mem::forget(source);
            unwind::contain(|| waker.wake());
        }
    }
}
