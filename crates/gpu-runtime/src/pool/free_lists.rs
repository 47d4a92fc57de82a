use std::collections::VecDeque;
use std::sync::Arc;

use super::SizeClass;
use crate::memory::Allocation;

/// A block that has not been reused within this many of its stream's allocations goes back.
const LIFETIME: u64 = 1 << 16;
/// The same, for when the pool is near its peak and must find room. Small blocks go too: each keeps
/// the backend from joining the free memory on either side of it.
const LARGE_STALE_AFTER: u64 = 64;
const SMALL_STALE_AFTER: u64 = 300;

/// The blocks that one stream has freed. Only bookkeeping: what is removed is the caller's to drop,
/// after it has let go of the lock.
#[derive(Default)]
pub(super) struct FreeLists {
    /// By size class, oldest first: blocks that the stream can reuse with no waiting.
    ready: Vec<VecDeque<Block>>,
    /// Likewise, blocks that another stream may still be using.
    visited: Vec<VecDeque<Block>>,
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

impl FreeLists {
    #[inline]
    pub(super) fn put(&mut self, class: SizeClass, allocation: Arc<Allocation>) {
        self.bytes += class.bytes as u64;
        let lists = if allocation.usage.is_private() { &mut self.ready } else { &mut self.visited };
        if lists.len() <= class.index {
            lists.resize_with(class.index + 1, VecDeque::new);
        }
        lists[class.index].push_back(Block { allocation, freed_at: self.clock });
    }

    /// The newest ready block of exactly this class. It answers `None` now and then, so that even a
    /// stream that always hits comes to call [`expired`](Self::expired).
    #[inline]
    pub(super) fn take(&mut self, class: SizeClass) -> Option<Arc<Allocation>> {
        if self.clock - self.last_expiry >= LIFETIME {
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
        let lists = self.visited.iter_mut().skip(class.index).take(class.stand_ins().count());
        let mut count = 0;
        let block = oldest(lists.inspect(|list| count += list.len()))?;
        Some((self.removed(block), count))
    }

    /// Undoes [`take_visited`](Self::take_visited). The caller's stream keeps the lists open.
    pub(super) fn put_back_visited(&mut self, allocation: Arc<Allocation>) {
        let class = SizeClass::of(allocation.bytes);
        self.bytes += class.bytes as u64;
        self.visited[class.index].push_front(Block { allocation, freed_at: self.clock });
    }

    /// The blocks past their lifetime, looked for once in each lifetime.
    pub(super) fn expired(&mut self) -> Vec<Arc<Allocation>> {
        if self.clock - self.last_expiry < LIFETIME {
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
        for list in self.ready.iter_mut().skip(first).chain(&mut self.visited) {
            while list.front().is_some_and(|block| block.freed_at < cutoff) {
                old.extend(list.pop_front());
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
                let lists = self.ready.iter_mut().skip(first).chain(&mut self.visited);
                let Some(block) = oldest(lists) else { break };
                evicted.push(self.removed(block));
            }
        }
        evicted
    }

    /// Removes every block, and gives back the lists' own memory, which buffers may outlive.
    pub(super) fn close(&mut self) -> Vec<Arc<Allocation>> {
        let Self { ready, visited, .. } = std::mem::take(self);
        self.closed = true;
        ready.into_iter().chain(visited).flatten().map(|block| block.allocation).collect()
    }

    fn removed(&mut self, block: Block) -> Arc<Allocation> {
        self.bytes -= block.allocation.bytes as u64;
        block.allocation
    }
}

/// Takes the block that was freed first from among `lists`.
fn oldest<'a>(lists: impl Iterator<Item = &'a mut VecDeque<Block>>) -> Option<Block> {
    let fronts = lists.filter_map(|list| Some((list.front()?.freed_at, list)));
    fronts.min_by_key(|(freed_at, _)| *freed_at)?.1.pop_front()
}
