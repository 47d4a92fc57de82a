use std::collections::VecDeque;
use std::sync::Arc;

use super::SizeClass;
use crate::memory::Allocation;

/// A block that has not been reused within this many of its stream's allocations goes back.
const SHELF_LIFE: u64 = 1 << 16;
/// The same, for when the pool is near its peak and must find room. Small blocks go too: each keeps
/// the backend from joining the free memory on either side of it.
const LARGE_STALE_AFTER: u64 = 64;
const SMALL_STALE_AFTER: u64 = 300;

/// The blocks that one stream has freed. Only bookkeeping: what is removed is the caller's to drop,
/// after it has let go of the lock.
#[derive(Default)]
pub(super) struct Shelves {
    /// By size class, oldest first: blocks that the stream can reuse with no waiting.
    ready: Vec<VecDeque<Block>>,
    /// Oldest first: blocks that another stream may still be using.
    visited: VecDeque<Block>,
    pub(super) bytes: u64,
    /// Counts the stream's allocations.
    clock: u64,
    last_expiry: u64,
    /// The clock when another stream last looked for stale blocks here.
    last_inspection: u64,
    pub(super) closed: bool,
}

struct Block {
    allocation: Arc<Allocation>,
    freed_at: u64,
}

impl Shelves {
    #[inline]
    pub(super) fn put(&mut self, class: SizeClass, allocation: Arc<Allocation>) {
        self.bytes += class.bytes as u64;
        let private = allocation.usage.is_private();
        let block = Block { allocation, freed_at: self.clock };
        if !private {
            return self.visited.push_back(block);
        }
        if self.ready.len() <= class.index {
            self.ready.resize_with(class.index + 1, VecDeque::new);
        }
        self.ready[class.index].push_back(block);
    }

    /// The newest ready block of exactly this class. It answers `None` now and then, so that even a
    /// stream that always hits comes to call [`expired`](Self::expired).
    #[inline]
    pub(super) fn take(&mut self, class: SizeClass) -> Option<Arc<Allocation>> {
        if self.clock - self.last_expiry >= SHELF_LIFE {
            return None;
        }
        let block = self.ready.get_mut(class.index)?.pop_back()?;
        self.clock += 1;
        self.bytes -= class.bytes as u64;
        Some(block.allocation)
    }

    /// The smallest ready block that may stand in for `class`.
    pub(super) fn take_similar(&mut self, class: SizeClass) -> Option<Arc<Allocation>> {
        self.clock += 1;
        let block = class.stand_ins().find_map(|index| self.ready.get_mut(index)?.pop_back())?;
        Some(self.removed(block))
    }

    /// The oldest visited block that may stand in for `class`, and how many could.
    pub(super) fn take_visited(&mut self, class: SizeClass) -> Option<(Arc<Allocation>, usize)> {
        let fits = |block: &Block| {
            class.stand_ins().contains(&SizeClass::of(block.allocation.bytes).index)
        };
        let count = self.visited.iter().filter(|block| fits(block)).count();
        let block = self.visited.remove(self.visited.iter().position(fits)?)?;
        Some((self.removed(block), count))
    }

    /// Undoes [`take_visited`](Self::take_visited).
    pub(super) fn put_back_visited(&mut self, allocation: Arc<Allocation>) {
        self.bytes += allocation.bytes as u64;
        self.visited.push_front(Block { allocation, freed_at: self.clock });
    }

    /// The blocks past their shelf life, looked for once in each shelf life.
    pub(super) fn expired(&mut self) -> Vec<Arc<Allocation>> {
        if self.clock - self.last_expiry < SHELF_LIFE {
            return Vec::new();
        }
        let cutoff = std::mem::replace(&mut self.last_expiry, self.clock);
        self.remove_older(0, cutoff)
    }

    /// The blocks that its stream's current work is not using. That is every large one if the stream
    /// has allocated nothing since another last `inspected` it.
    pub(super) fn stale(&mut self, inspected: bool) -> Vec<Arc<Allocation>> {
        let idle =
            inspected && std::mem::replace(&mut self.last_inspection, self.clock) == self.clock;
        let cutoff = if idle { u64::MAX } else { self.clock.saturating_sub(LARGE_STALE_AFTER) };
        let mut stale = self.remove_older(SizeClass::FIRST_LARGE, cutoff);
        stale.extend(self.remove_older(0, self.clock.saturating_sub(SMALL_STALE_AFTER)));
        stale
    }

    /// Removes what was freed before `cutoff`: visited blocks, and ready ones from a class on.
    fn remove_older(&mut self, first: usize, cutoff: u64) -> Vec<Arc<Allocation>> {
        let mut old = Vec::new();
        for shelf in self.ready.iter_mut().skip(first).chain([&mut self.visited]) {
            while shelf.front().is_some_and(|block| block.freed_at < cutoff) {
                old.extend(shelf.pop_front());
            }
        }
        old.into_iter().map(|block| self.removed(block)).collect()
    }

    /// Removes at least `bytes` if there are that many: the longest unused first, and the small
    /// blocks, which save as many driver calls for far less memory, last.
    pub(super) fn evict(&mut self, bytes: u64) -> Vec<Arc<Allocation>> {
        let goal = self.bytes.saturating_sub(bytes);
        let mut evicted = Vec::new();
        for first in [SizeClass::FIRST_LARGE, 0] {
            while self.bytes > goal {
                let shelves = self.ready.iter_mut().skip(first).chain([&mut self.visited]);
                let oldest = shelves
                    .filter_map(|shelf| Some((shelf.front()?.freed_at, shelf)))
                    .min_by_key(|it| it.0);
                let Some(block) = oldest.and_then(|(_, shelf)| shelf.pop_front()) else { break };
                evicted.push(self.removed(block));
            }
        }
        evicted
    }

    fn removed(&mut self, block: Block) -> Arc<Allocation> {
        self.bytes -= block.allocation.bytes as u64;
        block.allocation
    }
}
