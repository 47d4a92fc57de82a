use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use gpu_core::{EventKind, Result};

use super::{Progress, Stamp, poll_until, unique_id};
use crate::context::Context;
use crate::process::Raw;
use crate::sync::{AtomicBool, AtomicU64, Mutex, RwLock};

pub(crate) type SharedEvent = Arc<Raw<Box<dyn gpu_core::Event>>>;

/// After this many marks, ask the driver which are past, so that their events can be reused.
const MARKS_BETWEEN_QUERIES: usize = 64;
/// Every driver takes this many operations, with their events and waits, without blocking.
const SURE_QUEUE_DEPTH: u64 = 200;
const SPARE_EVENTS: usize = 256;
/// How many other timelines' progress one remembers having waited for.
const WAITS_REMEMBERED: usize = 16;

/// A backend's stream, with a count of its operations and the events that mark some of them.
#[repr(align(128))]
pub(crate) struct Timeline {
    pub(crate) id: u64,
    /// Held while enqueueing, which can block when the driver's queue is full.
    pub(super) head: Mutex<Head>,
    /// Operations enqueued. Written only under `head`.
    enqueued: AtomicU64,
    /// Operations known to have finished. A query is dear, so its answer is kept.
    finished: AtomicU64,
    /// Never held across a driver call, so that polling never waits for an enqueue.
    marks: Mutex<Marks>,
    /// Set once no handle is left. The raw stream may be a foreign one that is gone, so from then
    /// on only the marks are used.
    closed: AtomicBool,
    /// Held exclusively while the driver records foreign work, which a synchronisation would break.
    pub(crate) recording: RwLock<()>,
    pub(crate) raw: Raw<Box<dyn gpu_core::Stream>>,
    pub(crate) context: Arc<Context>,
}

#[derive(Default)]
pub(super) struct Head {
    /// The count at the newest mark.
    marked: u64,
    /// For some other timelines' ids, the count that this one is already ordered after.
    waited: VecDeque<(u64, u64)>,
}

#[derive(Default)]
struct Marks {
    pending: VecDeque<Mark>,
    spare: Vec<SharedEvent>,
}

/// An event that completes when the timeline reaches `count`.
#[derive(Clone)]
pub(super) struct Mark {
    pub(super) count: u64,
    pub(super) event: SharedEvent,
}

impl Head {
    pub(super) fn has_waited(&self, timeline: u64, count: u64) -> bool {
        self.waited.iter().any(|&(id, waited)| id == timeline && waited >= count)
    }

    pub(super) fn note_wait(&mut self, timeline: u64, count: u64) {
        self.waited.retain(|&(id, _)| id != timeline);
        self.waited.truncate(WAITS_REMEMBERED - 1);
        self.waited.push_front((timeline, count));
    }
}

impl Timeline {
    pub(crate) fn new(context: &Arc<Context>, raw: Box<dyn gpu_core::Stream>) -> Arc<Self> {
        let timeline = Arc::new(Self {
            id: unique_id(),
            head: Mutex::default(),
            enqueued: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            marks: Mutex::default(),
            closed: AtomicBool::new(false),
            recording: RwLock::new(()),
            raw: Raw::new(raw),
            context: context.clone(),
        });
        context.add_timeline(&timeline);
        timeline
    }

    /// Everything enqueued so far.
    pub(crate) fn now(self: &Arc<Self>) -> Stamp {
        Stamp { timeline: self.clone(), count: self.enqueued.load(Acquire) }
    }

    /// Counts one more operation.
    #[inline]
    pub(super) fn advance(&self, _: &mut Head) -> u64 {
        let count = self.enqueued.load(Relaxed) + 1;
        self.enqueued.store(count, Release);
        count
    }

    #[inline]
    pub(crate) fn has_passed(&self, count: u64) -> bool {
        self.finished.load(Acquire) >= count
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }

    /// Whether so much may be pending that the driver would make an enqueue wait.
    pub(crate) fn may_be_full(&self) -> bool {
        self.enqueued.load(Relaxed).saturating_sub(self.finished.load(Relaxed)) > SURE_QUEUE_DEPTH
    }

    /// Marks the last operation, after which the raw stream is not touched again.
    pub(crate) fn close(&self) -> Result<()> {
        let mut head = self.head.lock();
        self.context.check().and_then(|()| self.mark(&mut head))?;
        self.closed.store(true, Release);
        Ok(())
    }

    /// Records an event at the current count, unless that is marked or past already.
    pub(super) fn mark(&self, head: &mut Head) -> Result<()> {
        let count = self.enqueued.load(Relaxed);
        if head.marked == count || self.has_passed(count) {
            return Ok(());
        }
        let spare = self.reclaim_events(&mut self.marks.lock());
        let event = match spare {
            Some(event) => event,
            None => Arc::new(Raw::new(self.context.raw.create_event(EventKind::Ordering)?)),
        };
        self.raw.record(&***event)?;
        head.marked = count;

        let mut marks = self.marks.lock();
        marks.pending.push_back(Mark { count, event });
        let length = marks.pending.len();
        if length.is_multiple_of(MARKS_BETWEEN_QUERIES) {
            let probes = [length - 8, length / 2, 0].map(|at| marks.pending[at].clone());
            drop(marks);
            // A failure loses the device, which the next call reports.
            let _ = probes.iter().find(|mark| self.query(mark).unwrap_or(true));
        }
        Ok(())
    }

    /// Moves the events of past marks to the spares, and takes one.
    fn reclaim_events(&self, marks: &mut Marks) -> Option<SharedEvent> {
        while marks.spare.len() < SPARE_EVENTS
            && marks.pending.front().is_some_and(|mark| self.has_passed(mark.count))
        {
            // An event that someone still holds must keep its meaning.
            let event = marks.pending.pop_front().map(|mark| mark.event);
            marks.spare.extend(event.filter(|event| Arc::strong_count(event) == 1));
        }
        marks.spare.pop()
    }

    /// The earliest mark at or after `count`. `None` when there is none, or `count` is past.
    fn find_mark(&self, count: u64) -> Option<Mark> {
        let marks = self.marks.lock();
        let at = marks.pending.partition_point(|mark| mark.count < count);
        marks.pending.get(at).filter(|_| !self.has_passed(count)).cloned()
    }

    /// The earliest mark that covers `count`, recorded now if need be. `None` when it is past.
    pub(super) fn cover(&self, count: u64) -> Result<Option<Mark>> {
        match self.find_mark(count) {
            None if !self.has_passed(count) => {
                self.mark(&mut self.head.lock()).map(|()| self.find_mark(count))
            }
            found => Ok(found),
        }
    }

    fn query(&self, mark: &Mark) -> Result<bool> {
        let complete = mark.event.is_complete().map_err(|error| self.context.lose(error))?;
        if complete {
            self.finished.fetch_max(mark.count, AcqRel);
        }
        Ok(complete)
    }

    /// [`Progress::poll`], without looking after other processes.
    pub(crate) fn is_reached(&self, count: u64) -> Result<bool> {
        if self.has_passed(count) {
            return Ok(true);
        }
        self.context.check()?;
        let mut mark = self.find_mark(count);
        if let (None, Some(mut head)) =
            (&mark, mark.is_none().then(|| self.head.try_lock()).flatten())
        {
            self.mark(&mut head)?;
            mark = self.find_mark(count);
        }
        mark.map_or_else(|| Ok(self.has_passed(count)), |mark| self.query(&mark))
    }

    /// Blocks until all work so far has finished, whoever enqueued it.
    pub(crate) fn synchronize(&self) -> Result<()> {
        let count = self.enqueued.load(Acquire);
        if self.is_closed() || self.context.peer_waits.any() {
            self.block(count)?;
        }
        if !self.is_closed() {
            let _not_recording = self.recording.read();
            self.raw.synchronize().map_err(|error| self.context.lose(error))?;
            self.finished.fetch_max(count, AcqRel);
        }
        Ok(())
    }
}

impl Progress for Timeline {
    fn id(&self) -> u64 {
        self.id
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn poll(&self, count: u64) -> Result<bool> {
        Ok(self.is_reached(count)?
            || self.context.peer_waits.check(&self.context).map(|()| false)?)
    }

    fn block(&self, count: u64) -> Result<()> {
        // The driver would wait for ever on a process that has died.
        if self.context.peer_waits.any() {
            return poll_until(None, || self.poll(count));
        }
        if let Some(mark) = self.cover(count)? {
            mark.event.synchronize().map_err(|error| self.context.lose(error))?;
            self.finished.fetch_max(mark.count, AcqRel);
        }
        Ok(())
    }
}
