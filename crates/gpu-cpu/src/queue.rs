//! A stream's pending commands, and the thread that runs them.

use std::sync::atomic::{AtomicU64, Ordering::*};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};

use crate::command::Command;
use crate::device::Context;
use crate::recording::CpuRecording;

/// Enqueueing waits while this many commands are pending.
const MAX_PENDING: u64 = 65_536;
/// How long a thread polls before it sleeps. Waking one costs about as much.
const POLL: Duration = Duration::from_micros(20);

/// Positions count commands: position `n` is reached when the first `n` have finished.
pub(crate) struct Queue {
    context: Arc<Context>,
    id: u64,
    inbox: Mutex<Inbox>,
    has_work: Condvar,
    submitted: AtomicU64,
    completed: AtomicU64,
    /// The earliest position that a sleeping thread waits for.
    awaited: AtomicU64,
    sleepers: Mutex<()>,
    has_advanced: Condvar,
    /// The first position whose command failed, and why. Later commands are skipped.
    failure: OnceLock<(u64, Error)>,
}

#[derive(Default)]
struct Inbox {
    commands: Vec<Command>,
    worker: Option<JoinHandle<()>>,
    is_closed: bool,
    /// While it is present, commands go there and do not run.
    recording: Option<CpuRecording>,
}

impl Queue {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            id: context.next_stream_id(),
            inbox: Mutex::default(),
            has_work: Condvar::new(),
            submitted: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            awaited: AtomicU64::new(u64::MAX),
            sleepers: Mutex::new(()),
            has_advanced: Condvar::new(),
            failure: OnceLock::new(),
        })
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub(crate) fn completed(&self) -> u64 {
        self.completed.load(SeqCst)
    }

    /// Enqueues `command`, and gives the position just after it.
    pub(crate) fn push(self: &Arc<Self>, command: Command) -> Result<u64> {
        let submitted = self.submitted();
        self.check(submitted)?;
        if submitted.saturating_sub(self.completed()) >= MAX_PENDING {
            self.block_until(submitted - MAX_PENDING + MAX_PENDING / 16);
        }
        let mut inbox = self.inbox.lock();
        if inbox.is_closed {
            return Err(Error::new(ErrorKind::InvalidOperation, "the stream has been destroyed"));
        } else if let Some(recording) = &mut inbox.recording {
            return recording.add(&command).map(|()| submitted);
        } else if inbox.worker.is_none() {
            let queue = self.clone();
            let worker =
                thread::Builder::new().name("gpu-cpu-stream".into()).spawn(move || queue.work());
            inbox.worker =
                Some(worker.map_err(|cause| Error::io("start a stream's thread", cause))?);
        }
        if let Some(turnstile) =
            self.context.turnstile.as_ref().filter(|_| command.touches_memory())
        {
            turnstile.work_enqueued(self.id);
        }
        inbox.commands.push(command);
        let position = self.submitted.fetch_add(1, Release) + 1;
        drop(inbox);
        self.has_work.notify_one();
        Ok(position)
    }

    /// Records, in place of running it, what is pushed during `enqueue`.
    pub(crate) fn record(&self, enqueue: &mut dyn FnMut()) -> Result<CpuRecording> {
        self.inbox.lock().recording = Some(CpuRecording::default());
        enqueue();
        self.inbox.lock().recording.take().unwrap_or_default().finish()
    }

    pub(crate) fn has_reached(&self, position: u64) -> Result<bool> {
        let has_reached = self.completed() >= position;
        self.check(position).map(|()| has_reached)
    }

    pub(crate) fn wait_for(&self, position: u64) -> Result<()> {
        self.context.check()?;
        self.block_until(position);
        self.check(position)
    }

    /// Lets the thread end once its work is done.
    pub(crate) fn close(&self) {
        let mut inbox = self.inbox.lock();
        inbox.is_closed = true;
        let worker = inbox.worker.take();
        drop(inbox);
        self.has_work.notify_one();
        if let Some(worker) = worker.filter(|_| self.completed() == self.submitted()) {
            let _ = worker.join();
        }
    }

    /// Fails if the work up to `position` was not all done, or cannot be.
    fn check(&self, position: u64) -> Result<()> {
        self.context.check()?;
        match self.failure.get() {
            Some((failed, error)) if *failed <= position => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn block_until(&self, position: u64) {
        if poll(|| self.completed() >= position) {
            return;
        }
        let mut sleepers = self.sleepers.lock();
        loop {
            // The worker stores `completed` and then loads `awaited`, so one side sees the other.
            self.awaited.fetch_min(position, SeqCst);
            if self.completed() >= position {
                return;
            }
            self.has_advanced.wait(&mut sleepers);
        }
    }

    fn work(&self) {
        let mut jitter =
            self.context.jitter.map(|seed| fastrand::Rng::with_seed(seed ^ self.id << 32));
        let (mut batch, mut position) = (Vec::new(), 0);
        while self.receive(&mut batch, position) {
            for command in batch.drain(..) {
                position += 1;
                jitter.iter_mut().for_each(delay);
                self.perform(command, position);
            }
        }
    }

    fn receive(&self, batch: &mut Vec<Command>, position: u64) -> bool {
        let mut inbox = self.inbox.lock();
        if inbox.commands.is_empty() && !inbox.is_closed {
            parking_lot::MutexGuard::unlocked(&mut inbox, || poll(|| self.submitted() > position));
        }
        self.has_work.wait_while(&mut inbox, |inbox| inbox.commands.is_empty() && !inbox.is_closed);
        // Both buffers keep the larger capacity, so that a warm stream enqueues without allocating.
        batch.reserve_exact(inbox.commands.capacity());
        std::mem::swap(batch, &mut inbox.commands);
        !batch.is_empty()
    }

    fn perform(&self, command: Command, position: u64) {
        let turnstile = self.context.turnstile.as_ref().filter(|_| command.touches_memory());
        if self.check(position).is_err() {
            drop(command);
        } else if let Err(error) = command.run(&self.context) {
            let _ = self.failure.set((position, error.on(&self.context.info)));
        }
        turnstile.inspect(|turnstile| turnstile.work_finished(self.id));
        self.completed.store(position, SeqCst);
        if self.awaited.load(SeqCst) <= position {
            let _sleepers = self.sleepers.lock();
            self.awaited.store(u64::MAX, SeqCst);
            self.has_advanced.notify_all();
        }
    }
}

/// Whether `is_ready` comes true within a moment.
pub(crate) fn poll(is_ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    while !is_ready() {
        if start.get_or_insert_with(Instant::now).elapsed() > POLL {
            return false;
        }
        thread::yield_now();
    }
    true
}

fn delay(random: &mut fastrand::Rng) {
    match random.u8(..16) {
        0 => thread::sleep(Duration::from_micros(random.u64(..500))),
        1..4 => thread::yield_now(),
        _ => {}
    }
}
