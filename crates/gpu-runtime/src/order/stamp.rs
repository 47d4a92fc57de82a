use std::sync::Arc;

use gpu_core::Result;
use smallvec::SmallVec;

use super::{Progress, Timeline};

/// A point on a timeline: its operations up to and including number `count`.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) count: u64,
}

/// Points that must all be reached: at most one a timeline, and none known to be past.
#[derive(Clone, Default)]
pub(crate) struct Stamps(SmallVec<[Stamp; 2]>);

impl Stamps {
    pub(crate) fn add(&mut self, timeline: &Arc<Timeline>, count: u64) {
        if timeline.has_passed(count) {
            return;
        }
        match self.0.iter_mut().find(|stamp| Arc::ptr_eq(&stamp.timeline, timeline)) {
            Some(stamp) => stamp.count = stamp.count.max(count),
            None => self.0.push(Stamp { timeline: timeline.clone(), count }),
        }
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Stamp> {
        self.0.iter()
    }

    pub(crate) fn covers(&self, timeline: *const Timeline, count: u64) -> bool {
        self.iter().any(|stamp| Arc::as_ptr(&stamp.timeline) == timeline && stamp.count >= count)
    }

    /// Whether all are reached, as far as is known without asking the driver.
    pub(crate) fn have_passed(&self) -> bool {
        self.iter().all(|stamp| stamp.timeline.has_passed(stamp.count))
    }

    /// Whether all are reached. A failure counts as no.
    pub(crate) fn are_reached(&self) -> bool {
        self.iter().all(|stamp| stamp.timeline.poll(stamp.count).unwrap_or(false))
    }

    pub(crate) fn block(&self) -> Result<()> {
        self.iter().try_for_each(|stamp| stamp.timeline.block(stamp.count))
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
