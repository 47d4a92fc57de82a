use std::collections::HashMap;

use super::Id;

/// One operation: its queue, and its place there, counted from 1.
pub(super) type Moment = (Id, u64);

/// A set of operations that holds, with each one, all the earlier ones of its queue.
#[derive(Clone, Default)]
pub(crate) struct Clock(HashMap<Id, u64>);

impl Clock {
    pub(super) fn count(&self, queue: Id) -> u64 {
        self.0.get(&queue).copied().unwrap_or(0)
    }

    pub(super) fn has(&self, (queue, count): Moment) -> bool {
        count <= self.count(queue)
    }

    pub(super) fn add(&mut self, (queue, count): Moment) {
        let latest = self.0.entry(queue).or_default();
        *latest = count.max(*latest);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.latest().for_each(|moment| self.add(moment));
    }

    /// The last operation of each queue.
    pub(super) fn latest(&self) -> impl Iterator<Item = Moment> {
        self.0.iter().map(|(&queue, &count)| (queue, count))
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.latest().all(|moment| other.has(moment))
    }

    /// Leaves out the queues whose operations are all in `finished`, so that clocks stay small.
    pub(super) fn forget(&mut self, finished: &Self) {
        self.0.retain(|&queue, &mut count| !finished.has((queue, count)));
    }
}
