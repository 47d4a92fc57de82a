use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use gpu_core::Result;
use smallvec::SmallVec;

use super::{Progress, Timeline};

/// A point on a timeline: its operations up to and including number `count`.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) count: u64,
}

impl Stamp {
    pub(crate) fn is_known_finished(&self) -> bool {
        self.timeline.is_known_finished(self.count)
    }

    pub(crate) fn poll(&self) -> Result<bool> {
        self.timeline.poll(self.count)
    }

    pub(crate) fn block(&self) -> Result<()> {
        self.timeline.block(self.count)
    }
}

/// Points that must all be reached: at most one for each timeline, in the order of their ids.
#[derive(Clone, Default)]
pub(crate) struct Stamps(SmallVec<[Stamp; 2]>);

impl Stamps {
    fn find(&self, timeline: &Timeline) -> Result<usize, usize> {
        self.0.binary_search_by_key(&timeline.id, |stamp| stamp.timeline.id)
    }

    pub(crate) fn add(&mut self, timeline: &Arc<Timeline>, count: u64) {
        if timeline.is_known_finished(count) {
            return;
        }
        // A long-lived set stays as small as the work in flight.
        if self.0.spilled() && self.0.len() == self.0.capacity() {
            self.forget_finished();
            self.0.reserve(self.0.len());
        }
        match self.find(timeline) {
            Ok(at) => self.0[at].count = self.0[at].count.max(count),
            Err(at) => self.0.insert(at, Stamp { timeline: timeline.clone(), count }),
        }
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Stamp> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn covers(&self, timeline: &Timeline, count: u64) -> bool {
        self.find(timeline).is_ok_and(|at| self.0[at].count >= count)
    }

    fn forget_finished(&mut self) {
        self.0.retain(|stamp| !stamp.is_known_finished());
    }

    /// Removes stamps until one is not known to have finished, and gives that one.
    pub(super) fn pop_unfinished(&mut self) -> Option<Stamp> {
        std::iter::from_fn(|| self.0.pop()).find(|stamp| !stamp.is_known_finished())
    }

    pub(crate) fn are_known_finished(&self) -> bool {
        self.iter().all(Stamp::is_known_finished)
    }

    /// Whether any of them will never finish.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.iter().any(|stamp| stamp.timeline.is_abandoned())
    }

    /// Whether any of them may be behind a wait for another process.
    pub(crate) fn depend_on_a_peer(&self) -> bool {
        let latest = |it: &Stamp| it.timeline.peer_dependency.load(Acquire).min(it.count);
        self.iter().any(|stamp| !stamp.timeline.is_known_finished(latest(stamp)))
    }

    /// Whether all have finished, asking the driver where that is not known. A failure counts as no.
    pub(crate) fn poll(&self) -> bool {
        self.iter().all(|stamp| stamp.poll().unwrap_or(false))
    }

    pub(crate) fn block(&self) -> Result<()> {
        self.iter().try_for_each(Stamp::block)
    }
}

impl FromIterator<Stamp> for Stamps {
    fn from_iter<I: IntoIterator<Item = Stamp>>(stamps: I) -> Self {
        let mut all = Self::default();
        stamps.into_iter().for_each(|stamp| all.add(&stamp.timeline, stamp.count));
        all
    }
}

impl From<Stamp> for Stamps {
    fn from(stamp: Stamp) -> Self {
        std::iter::once(stamp).collect()
    }
}
