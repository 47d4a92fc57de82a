use std::collections::VecDeque;
use std::sync::Arc;

use super::SizeClass;
use crate::memory::Allocation;

/// A block that has not been reused within this many of its stream's allocations goes back.
const LIFETIME: u64 = 1 << 16;
/// The most large blocks that a stream keeps. Each keeps the heap from joining its neighbours.
const MOST_LARGE: usize = 32;
/// The fewest that it tries keeping, so that it notices when sizes begin to repeat.
const FEWEST_LARGE: usize = 2;

/// The blocks that one stream has freed. Only bookkeeping: what is removed is the caller's to drop,
/// after it has let go of the lock.
pub(super) struct FreeLists {
    /// By size class, oldest first: small blocks that the stream can reuse with no waiting.
    small: Vec<VecDeque<Block>>,
    /// Likewise the latest large ones, of whatever size.
    large: VecDeque<Block>,
    /// How many large blocks are worth keeping. It rises with each hit and falls with each miss.
    large_room: usize,
    /// Oldest first, blocks that another stream may still be using.
    visited: VecDeque<Arc<Allocation>>,
    visited_bytes: u64,
    /// In all the lists.
    pub(super) bytes: u64,
    /// Counts the stream's allocations.
    clock: u64,
    last_expiry: u64,
    pub(super) closed: bool,
}

struct Block {
    allocation: Arc<Allocation>,
    bytes: usize,
    freed_at: u64,
}

impl Default for FreeLists {
    fn default() -> Self {
        Self {
            small: Vec::new(),
            large: VecDeque::new(),
            large_room: MOST_LARGE,
            visited: VecDeque::new(),
            visited_bytes: 0,
            bytes: 0,
            clock: 0,
            last_expiry: 0,
            closed: false,
        }
    }
}

impl FreeLists {
    /// Keeps a block whose size is [one that is asked for](SizeClass::block_for). It may push an
    /// older one out.
    #[inline]
    pub(super) fn put(&mut self, allocation: Arc<Allocation>) -> Option<Arc<Allocation>> {
        let bytes = allocation.bytes;
        self.bytes += bytes as u64;
        if !allocation.usage.is_private() {
            self.visited_bytes += bytes as u64;
            self.visited.push_back(allocation);
            return None;
        }
        let block = Block { allocation, bytes, freed_at: self.clock };
        if bytes > SizeClass::LARGEST_SMALL {
            self.large.push_back(block);
            let oldest = (self.large.len() > self.large_room).then(|| self.large.pop_front())?;
            return oldest.map(|block| self.removed(block));
        }
        let index = SizeClass::of(bytes).index;
        if self.small.len() <= index {
            self.small.resize_with(index + 1, VecDeque::new);
        }
        self.small[index].push_back(block);
        None
    }

    /// The newest block for `bytes` that is ready. It answers `None` now and then, so that even a
    /// stream that always hits comes to call [`note_miss`](Self::note_miss).
    #[inline]
    pub(super) fn take(&mut self, bytes: usize) -> Option<Arc<Allocation>> {
        if self.clock - self.last_expiry >= LIFETIME {
            return None;
        }
        let block = match bytes > SizeClass::LARGEST_SMALL {
            true => self.take_large(SizeClass::block_for(bytes))?,
            false => self.small.get_mut(SizeClass::of(bytes).index)?.pop_back()?,
        };
        self.clock += 1;
        Some(self.removed(block))
    }

    fn take_large(&mut self, bytes: usize) -> Option<Block> {
        let at = self.large.iter().rposition(|block| block.bytes == bytes)?;
        self.large_room = MOST_LARGE.min(self.large_room + 2);
        self.large.remove(at)
    }

    /// Counts an allocation of `bytes` that found no block, and removes the blocks that have gone
    /// unused for too long.
    pub(super) fn note_miss(&mut self, bytes: usize, old: &mut impl Extend<Arc<Allocation>>) {
        self.clock += 1;
        if bytes > SizeClass::LARGEST_SMALL {
            self.large_room = FEWEST_LARGE.max(self.large_room - 1);
            if self.large.len() > self.large_room {
                old.extend(self.large.pop_front().map(|block| self.removed(block)));
            }
        }
        if self.clock - self.last_expiry >= LIFETIME {
            let cutoff = std::mem::replace(&mut self.last_expiry, self.clock);
            for list in self.small.iter_mut().chain([&mut self.large]) {
                let count = list.partition_point(|block| block.freed_at < cutoff);
                let expired = list.drain(..count).inspect(|it| self.bytes -= it.bytes as u64);
                old.extend(expired.map(|block| block.allocation));
            }
        }
    }

    /// How many visited blocks it has, and their bytes.
    pub(super) fn visited(&self) -> (usize, u64) {
        (self.visited.len(), self.visited_bytes)
    }

    /// Removes the visited block that is number `at` by age.
    pub(super) fn take_visited(&mut self, at: usize) -> Option<Arc<Allocation>> {
        let block = self.visited.remove(at)?;
        self.visited_bytes -= block.bytes as u64;
        self.bytes -= block.bytes as u64;
        Some(block)
    }

    /// Undoes [`take_visited`](Self::take_visited), unless the lists have been closed since.
    pub(super) fn put_back_visited(
        &mut self,
        at: usize,
        block: Arc<Allocation>,
    ) -> Option<Arc<Allocation>> {
        if self.closed {
            return Some(block);
        }
        self.visited_bytes += block.bytes as u64;
        self.bytes += block.bytes as u64;
        self.visited.insert(at.min(self.visited.len()), block);
        None
    }

    /// The bytes of the blocks that are not visited.
    pub(super) fn ready_bytes(&self) -> u64 {
        self.bytes - self.visited_bytes
    }

    /// Removes ready blocks until at most `keep` bytes of them are left: the oldest large ones first,
    /// and then the small ones, which save as many misses for far less memory.
    pub(super) fn evict(&mut self, keep: u64) -> Vec<Arc<Allocation>> {
        let mut evicted = Vec::new();
        for list in [&mut self.large].into_iter().chain(self.small.iter_mut().rev()) {
            while self.bytes - self.visited_bytes > keep
                && let Some(block) = list.pop_front()
            {
                self.bytes -= block.bytes as u64;
                evicted.push(block.allocation);
            }
        }
        evicted
    }

    /// Removes every block, and gives back the lists' own memory, which buffers may outlive.
    pub(super) fn close(&mut self) -> Vec<Arc<Allocation>> {
        let Self { small, large, visited, .. } = std::mem::take(self);
        self.closed = true;
        small.into_iter().flatten().chain(large).map(|it| it.allocation).chain(visited).collect()
    }

    #[inline]
    fn removed(&mut self, block: Block) -> Arc<Allocation> {
        self.bytes -= block.bytes as u64;
        block.allocation
    }
}
