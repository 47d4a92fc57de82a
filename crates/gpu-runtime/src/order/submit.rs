//! The one way that work gets onto a stream.

use std::sync::Arc;

use gpu_core::{Result, Stream};
use smallvec::SmallVec;

use super::timeline::{Head, Mark};
use super::{Profiler, Stamp, Stamps, Timeline};
use crate::memory::Access;

/// How an operation affects those who may later wait for its stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// It gets an event only if someone asks.
    Plain,
    /// Someone is likely to wait for it. An event recorded later would land behind further work,
    /// and copies would stop overlapping with kernels.
    Awaited,
    /// It may hold the stream for any time. Earlier work is marked first: an event behind it could
    /// deadlock a stream that needs only that work.
    Blocking,
}

/// An operation, as ordering sees it.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a> {
    /// What a profile calls it. Bookkeeping has no name.
    pub(crate) name: Option<&'a str>,
    pub(crate) pace: Pace,
    pub(crate) accesses: &'a [Access<'a>],
    /// Points to wait for besides those that `accesses` imply.
    pub(crate) after: &'a [Stamp],
}

impl<'a> Work<'a> {
    #[inline]
    pub(crate) fn new(name: &'a str, pace: Pace, accesses: &'a [Access<'a>]) -> Self {
        Self { name: Some(name), pace, accesses, after: &[] }
    }

    pub(crate) fn unnamed(pace: Pace, accesses: &'a [Access<'a>]) -> Self {
        Self { name: None, pace, accesses, after: &[] }
    }
}

impl Timeline {
    /// Orders `work` after all that conflicts with it, calls `enqueue`, and stamps what it uses.
    /// Returns its count.
    ///
    /// The stamps are set even when `enqueue` fails, since part of its work may be running.
    #[inline]
    pub(crate) fn submit(
        self: &Arc<Self>,
        work: Work<'_>,
        enqueue: impl FnOnce(&dyn Stream) -> Result<()>,
    ) -> Result<u64> {
        if work.pace == Pace::Plain
            && work.after.is_empty()
            && self.is_sole_user(work.accesses)
            && !Profiler::is_on()
        {
            return self.submit_private(work.accesses, enqueue);
        }
        let mut enqueue = Some(enqueue);
        self.submit_shared(work, &mut |raw| enqueue.take().map_or(Ok(()), |it| it(raw)))
    }

    /// Whether this stream allocated all of `accesses`, and nothing else uses them.
    #[inline(always)]
    pub(crate) fn is_sole_user(self: &Arc<Self>, accesses: &[Access<'_>]) -> bool {
        accesses.iter().all(|access| access.usage().is_home(self) && access.usage().is_private())
    }

    /// [`submit`](Self::submit) for a [sole user](Self::is_sole_user), who has nothing to wait for.
    #[inline(always)]
    pub(crate) fn submit_private(
        &self,
        accesses: &[Access<'_>],
        enqueue: impl FnOnce(&dyn Stream) -> Result<()>,
    ) -> Result<u64> {
        let mut head = self.head.lock();
        let result = enqueue(&**self.raw);
        let count = self.advance(&mut head);
        for access in accesses {
            access.usage().note_at_home(count, access.write);
        }
        result.map(|()| count)
    }

    #[inline(never)]
    fn submit_shared(
        self: &Arc<Self>,
        work: Work<'_>,
        enqueue: &mut dyn FnMut(&dyn Stream) -> Result<()>,
    ) -> Result<u64> {
        let _turns = take_turns(work.accesses);
        let mut conflicts: Stamps =
            work.after.iter().filter(|stamp| stamp.timeline.id != self.id).cloned().collect();
        for access in work.accesses {
            access.usage().conflicts(access.excludes_readers(), Some(self), &mut conflicts);
        }
        // Before our own lock: two streams that wait for each other must not hold both.
        let mut marks = SmallVec::<[_; 2]>::new();
        for Stamp { timeline, count } in conflicts.iter() {
            marks.extend(timeline.cover(*count)?.map(|mark| (timeline.id, *count, mark)));
        }

        let mut head = self.head.lock();
        let waited = self.wait_for(&mut head, &marks)?;
        if work.pace == Pace::Blocking {
            self.mark(&mut head)?;
        }
        let raw = &**self.raw;
        let result = work
            .accesses
            .iter()
            .try_for_each(|access| access.allocation.prepare_for(self))
            .and_then(|()| self.context.profiler.measure(self, work.name, || enqueue(raw)));
        let count = self.advance(&mut head);
        for access in work.accesses {
            access.usage().note(self, count, access.excludes_readers(), &conflicts);
        }
        // Memory that has just changed streams is likely to change again. If this event cannot be
        // recorded, whoever needs it tries again and gets the error.
        if (waited || work.pace == Pace::Awaited)
            && let Err(error) = self.mark(&mut head)
        {
            tracing::debug!(stream = self.id, %error, "cannot record an event");
        }
        result.map(|()| count)
    }

    /// Makes the stream wait for each `(timeline, count, mark)`. Returns whether any was news.
    fn wait_for(&self, head: &mut Head, marks: &[(u64, u64, Mark)]) -> Result<bool> {
        let mut waited = false;
        for (timeline, count, mark) in marks {
            if !head.has_waited(*timeline, *count) {
                self.mark(head)?;
                self.raw.wait(&***mark.event)?;
                head.note_wait(*timeline, mark.count);
                waited = true;
            }
        }
        Ok(waited)
    }

    /// Enqueues bookkeeping only if that needs no waiting for the stream's lock.
    pub(crate) fn try_submit(&self, enqueue: impl FnOnce(&dyn Stream) -> bool) -> bool {
        let Some(mut head) = self.head.try_lock() else { return false };
        let enqueued = enqueue(&**self.raw);
        if enqueued {
            self.advance(&mut head);
        }
        enqueued
    }

    /// Everything enqueued so far, marked now so that later work does not delay a wait for it.
    pub(crate) fn mark_now(self: &Arc<Self>) -> Result<Stamp> {
        let mut head = self.head.lock();
        // Counted, so that it also covers what was enqueued through the raw handle.
        let count = self.advance(&mut head);
        self.mark(&mut head).map(|()| Stamp { timeline: self.clone(), count })
    }
}

/// Locks the aliased memory among `accesses`, as a borrow would have.
fn take_turns<'a>(accesses: &[Access<'a>]) -> impl Sized + use<'a> {
    // Room for a graph's, whose replay is often on a program's critical path.
    let mut aliased = SmallVec::<[_; 64]>::new();
    for access in accesses.iter().filter(|access| access.usage().is_aliased()) {
        aliased.push((access.usage(), access.excludes_readers()));
    }
    // A graph's are in order already, but for the last, and this sort makes use of that.
    aliased.sort_by_key(|&(usage, write)| (std::ptr::from_ref(usage), !write));
    aliased.dedup_by_key(|(usage, _)| std::ptr::from_ref(*usage));
    let (mut writing, mut reading) = (SmallVec::<[_; 32]>::new(), SmallVec::<[_; 32]>::new());
    for (usage, write) in aliased {
        if write { writing.push(usage.turn.write()) } else { reading.push(usage.turn.read()) }
    }
    (writing, reading)
}
