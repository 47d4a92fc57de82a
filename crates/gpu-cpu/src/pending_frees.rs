//! A pool's freed blocks that their streams may still be using.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::extents::Extents;
use crate::queue::Queue;

/// How many other streams an allocation looks at, so that its cost does not grow with their number.
/// A free adds at most one stream, so the looking keeps up.
const STREAMS_PER_ALLOCATION: usize = 8;

/// Blocks that only the stream which freed them may have, until it reaches the free.
#[derive(Default)]
pub(crate) struct PendingFrees {
    by_stream: HashMap<usize, OfStream>,
    /// The keys of `by_stream`, starting with the one that has gone longest without a look.
    rotation: VecDeque<usize>,
}

struct OfStream {
    queue: Arc<Queue>,
    /// Lengths, by the stream's position and the address.
    in_order: BTreeMap<(u64, usize), usize>,
    by_length: BTreeSet<(usize, u64, usize)>,
}

fn key(queue: &Arc<Queue>) -> usize {
    Arc::as_ptr(queue).addr()
}

impl PendingFrees {
    pub(crate) fn is_empty(&self) -> bool {
        self.rotation.is_empty()
    }

    /// Frees `block` after the work that `queue` has now. If it has none, `free` gets it at once.
    pub(crate) fn add(&mut self, queue: &Arc<Queue>, block: Range<usize>, free: &mut Extents) {
        let position = queue.submitted();
        if queue.completed() >= position {
            return free.insert(block);
        }
        let frees = self.by_stream.entry(key(queue)).or_insert_with(|| {
            self.rotation.push_back(key(queue));
            let (in_order, by_length) = Default::default();
            OfStream { queue: queue.clone(), in_order, by_length }
        });
        frees.insert(position, block.start, block.len());
    }

    /// Moves to `free` the blocks that `queue` and a few other streams have finished with.
    pub(crate) fn collect_some(&mut self, queue: &Arc<Queue>, free: &mut Extents) {
        if let Some(frees) = self.by_stream.get_mut(&key(queue)) {
            frees.collect(free);
        }
        self.collect(STREAMS_PER_ALLOCATION, free);
    }

    /// Moves to `free` every block that its stream has finished with.
    pub(crate) fn collect_all(&mut self, free: &mut Extents) {
        self.collect(usize::MAX, free);
    }

    fn collect(&mut self, streams: usize, free: &mut Extents) {
        for _ in 0..streams.min(self.rotation.len()) {
            let Some(key) = self.rotation.pop_front() else { return };
            let Some(frees) = self.by_stream.get_mut(&key) else { continue };
            frees.collect(free);
            if frees.in_order.is_empty() {
                self.by_stream.remove(&key);
            } else {
                self.rotation.push_back(key);
            }
        }
    }

    /// Takes `bytes` from a block of at most `most` that `queue` has freed.
    pub(crate) fn reuse(
        &mut self,
        queue: &Arc<Queue>,
        bytes: usize,
        most: usize,
    ) -> Option<Range<usize>> {
        let frees = self.by_stream.get_mut(&key(queue))?;
        let fit = frees.by_length.range((bytes, 0, 0)..).next().filter(|fit| fit.0 <= most);
        let &(length, position, start) = fit?;
        frees.by_length.remove(&(length, position, start));
        frees.in_order.remove(&(position, start));
        if length > bytes {
            frees.insert(position, start + bytes, length - bytes);
        }
        Some(start..start + bytes)
    }
}

impl OfStream {
    fn insert(&mut self, position: u64, start: usize, length: usize) {
        self.in_order.insert((position, start), length);
        self.by_length.insert((length, position, start));
    }

    fn collect(&mut self, free: &mut Extents) {
        let reached = self.queue.completed();
        while let Some(entry) = self.in_order.first_entry().filter(|it| it.key().0 <= reached) {
            let ((position, start), length) = entry.remove_entry();
            self.by_length.remove(&(length, position, start));
            free.insert(start..start + length);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use gpu_core::{Backend, Priority};

    use super::*;
    use crate::stream::queue_of;

    #[test]
    fn an_allocation_looks_at_only_a_few_streams_and_in_time_at_all() {
        static GATE: RwLock<()> = RwLock::new(());
        let (device, closed) = (crate::CpuBackend::new().open(0).unwrap(), GATE.write());
        let streams = [(); 3 * STREAMS_PER_ALLOCATION]
            .map(|()| device.create_stream(Priority::Normal).unwrap());
        let (mut pending, mut free) = (PendingFrees::default(), Extents::default());
        for (at, stream) in streams.iter().enumerate() {
            stream.host_function(Box::new(|| drop(GATE.read()))).unwrap();
            pending.add(queue_of(&**stream).unwrap(), at..at + 1, &mut free);
        }
        pending.collect_all(&mut free);
        assert_eq!(free.allocate(1), None);

        drop(closed);
        streams.iter().for_each(|stream| stream.synchronize().unwrap());
        for rounds_left in [2, 1, 0] {
            pending.collect_some(queue_of(&*streams[0]).unwrap(), &mut free);
            assert_eq!(pending.by_stream.len(), rounds_left * STREAMS_PER_ALLOCATION);
        }
        assert_eq!(free.allocate(streams.len()), Some(0..streams.len()));
    }
}
