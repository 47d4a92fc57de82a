//! The thread that sends a stream's chunks, and that sees to work which nobody waits for.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_core::Result;

use super::{Chunk, Sender};
use crate::gate::{Gate, Step};
use crate::process;
use crate::progress::{Cost, Helper, Timeline, Urgency};
use crate::sync::{AtomicBool, AtomicU64, BriefMutex, Guard, Instant, Mutex, rank, yield_now};

/// A run ends when it has had no operation for one to two of these.
const QUIET: Duration = Duration::from_micros(150);
/// A chunk is sent, complete or not, once it is this old.
const OLDEST: Duration = Duration::from_millis(1);
/// How long the thread stays awake after a run, unless waits are to sleep.
const AWAKE: Duration = Duration::from_millis(3);
/// With more chunks waiting than this, whoever enqueues has to send one.
const MOST_WAITING: u64 = 8;

pub(super) struct Courier {
    /// Absent once the batch has gone. Chunks are taken from the queue only under this lock.
    sender: Mutex<rank::Sender, Option<Sender>>,
    queue: BriefMutex<Queue>,
    /// The queue's length.
    waiting: AtomicU64,
    is_in_a_run: AtomicBool,
    wants_a_mark: AtomicBool,
    thread: Helper,
    timeline: Arc<Timeline>,
    gate: Weak<Gate>,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Chunk>,
    /// Empty, and kept for their memory.
    spare: Vec<Vec<Step>>,
}

/// What the thread remembers between its rounds.
struct Watch {
    /// When it last sent a chunk, or had no run to watch.
    last_sent: Instant,
    /// When it last looked at the timeline's count, and what that was.
    last_look: (Instant, u64),
}

impl Courier {
    pub(super) fn new(sender: Sender, timeline: Arc<Timeline>, gate: Weak<Gate>) -> Arc<Self> {
        Arc::new(Self {
            sender: Mutex::new(Some(sender)),
            queue: BriefMutex::default(),
            waiting: AtomicU64::new(0),
            is_in_a_run: AtomicBool::new(false),
            wants_a_mark: AtomicBool::new(false),
            thread: Helper::default(),
            timeline,
            gate,
        })
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.timeline.check_not_failed()
    }

    /// Has the thread watch over a run that is about to be collected.
    pub(super) fn start(self: &Arc<Self>) -> Result<()> {
        process::check_threads()?;
        self.is_in_a_run.store(true, Release);
        let called = self.thread.call("gpu-batch", Urgency::Now, self, |courier| courier.work());
        self.timeline.has_unsent.store(called.is_ok(), Release);
        called
    }

    /// Takes `chunk`, and leaves an empty one.
    pub(super) fn post(&self, chunk: &mut Chunk) {
        let mut queue = self.queue.lock();
        let empty = Chunk::reusing(queue.spare.pop().unwrap_or_default());
        queue.chunks.push_back(std::mem::replace(chunk, empty));
        let waiting = self.waiting.fetch_add(1, Release);
        drop(queue);
        if waiting >= MOST_WAITING {
            self.send_one(&mut self.lock_sender());
        }
    }

    /// Returns once the driver has every chunk.
    pub(super) fn finish(&self) {
        self.is_in_a_run.store(false, Release);
        let mut sender = self.lock_sender();
        while self.send_one(&mut sender) {}
        self.timeline.has_unsent.store(false, Release);
    }

    pub(super) fn ask_for_a_mark(&self) {
        self.wants_a_mark.store(true, Relaxed);
    }

    /// Lets go of the graphs once they have finished. Only a device that has failed has chunks left.
    pub(super) fn close(&self, open: Chunk) {
        self.is_in_a_run.store(false, Release);
        let sender = self.sender.lock().take();
        let rest = (open, std::mem::take(&mut *self.queue.lock()), sender);
        self.waiting.store(0, Release);
        self.timeline.context.retire(self.timeline.now().into(), Cost::Free, rest);
    }

    /// The thread holds it for a fraction of a millisecond, and waking from a sleep would add as much.
    fn lock_sender(&self) -> Guard<'_, Option<Sender>> {
        let start = Instant::now();
        while start.elapsed() < OLDEST {
            match self.sender.try_lock() {
                Some(sender) => return sender,
                None => yield_now(),
            }
        }
        self.sender.lock()
    }

    /// Says whether there was a chunk.
    fn send_one(&self, sender: &mut Option<Sender>) -> bool {
        let Some(mut chunk) = self.queue.lock().chunks.pop_front() else { return false };
        self.waiting.fetch_sub(1, Release);
        if let Some(sender) = sender.as_mut().filter(|_| self.check().is_ok()) {
            let context = &self.timeline.context;
            // SAFETY: each step was checked, ordered and stamped when it was collected.
            let sent = context
                .check_not_lost()
                .and_then(|()| context.while_current(|| unsafe { sender.send(&mut chunk) }));
            if let Err(error) = sent {
                self.timeline.fail(error);
            } else if self.wants_a_mark.swap(false, Relaxed) {
                // Whoever wanted it asks again.
                let _ = self.timeline.add_mark(chunk.count, |event| sender.stream().record(event));
            }
        }
        chunk.steps.clear();
        self.queue.lock().spare.push(chunk.steps);
        true
    }

    fn work(&self) {
        let mut watch = Watch { last_sent: Instant::now(), last_look: (Instant::now(), 0) };
        let mut last_run = Instant::now();
        loop {
            let calls = self.thread.calls();
            if self.is_in_a_run.load(Acquire) {
                if self.is_due(&watch)
                    && process::in_background(|| self.round(&mut watch)).is_none()
                {
                    return;
                }
                last_run = Instant::now();
            } else {
                let is_sleepy =
                    last_run.elapsed() >= self.timeline.context.waiting().spin().min(AWAKE);
                if is_sleepy && !self.thread.linger(calls) {
                    return;
                }
                watch.last_sent = Instant::now();
            }
            if self.waiting.load(Acquire) == 0 {
                yield_now();
            }
        }
    }

    fn is_due(&self, watch: &Watch) -> bool {
        self.waiting.load(Acquire) > 0 || watch.last_look.0.elapsed() >= QUIET
    }

    fn round(&self, watch: &mut Watch) {
        if self.waiting.load(Acquire) > 0 {
            self.send_one(&mut self.lock_sender());
            watch.last_sent = Instant::now();
            return;
        }
        let count = self.timeline.enqueued();
        let is_quiet = std::mem::replace(&mut watch.last_look, (Instant::now(), count)).1 == count;
        if (is_quiet || watch.last_sent.elapsed() >= OLDEST)
            && let Some(gate) = self.gate.upgrade()
            && let Some(batch) = &mut gate.inner.lock().batch
        {
            watch.last_sent = Instant::now();
            match is_quiet && batch.is_collecting() {
                // The stream's next user gets any error.
                true => _ = batch.flush(),
                false => batch.seal(),
            }
        }
    }
}
