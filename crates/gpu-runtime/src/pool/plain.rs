use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gpu_core::{
    DevicePtr, Error, ErrorKind, Event, EventKind, MemPool, Memory, PoolUsage, RawHandle, Result,
    Sharing, Stream,
};

use crate::progress::{Context, Cost, Stamps, unique_id};
use crate::sync::{Mutex, rank};

/// Freed blocks that fit no request are given back once they pass this size together.
const SPARE_BYTES: u64 = 256 << 20;
/// How many freed blocks one allocation asks about before it takes a new one.
const MOST_QUERIES: usize = 32;

/// A stream-ordered pool over a backend's plain allocations.
pub(super) struct PlainPool {
    context: Arc<Context>,
    state: Mutex<rank::Blocks, State>,
}

#[derive(Default)]
struct State {
    live: HashMap<DevicePtr, Block>,
    /// By size and then oldest first, each with the event of its free.
    freed: BTreeMap<(usize, u64), (Block, Box<dyn Event>)>,
    usage: PoolUsage,
    threshold: Option<u64>,
}

struct Block {
    memory: Box<dyn Memory>,
    bytes: usize,
}

impl PlainPool {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), state: Mutex::default() }
    }

    /// Plain frees stall the device, so they go to the janitor.
    fn give_back(&self, blocks: Vec<Block>) {
        if !blocks.is_empty() {
            let bytes = blocks.iter().map(|block| block.bytes).sum();
            self.context.retire(Stamps::default(), Cost::Stalls(bytes), blocks);
        }
    }
}

impl State {
    /// Removes finished blocks until at most `keep` bytes are reserved.
    fn shrink(&mut self, keep: u64) -> Vec<Block> {
        let mut excess = self.usage.reserved.saturating_sub(keep);
        let mut surplus = Vec::new();
        for (&key, (block, event)) in self.freed.iter().rev() {
            if excess == 0 {
                break;
            } else if event.is_complete().unwrap_or(false) {
                excess = excess.saturating_sub(block.bytes as u64);
                self.usage.reserved -= block.bytes as u64;
                surplus.push(key);
            }
        }
        surplus.iter().filter_map(|key| Some(self.freed.remove(key)?.0)).collect()
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        let fitting = self.freed.range((bytes, 0)..=(bytes.saturating_add(bytes / 4), u64::MAX));
        let is_idle =
            |(_, (_, event)): &(_, &(Block, Box<dyn Event>))| event.is_complete().unwrap_or(false);
        let (&key, _) = fitting.take(MOST_QUERIES).find(is_idle)?;
        self.freed.remove(&key).map(|(block, _)| block)
    }
}

// SAFETY: a block is handed out again only once the event of its free has completed.
unsafe impl MemPool for PlainPool {
    fn allocate(&self, _: &dyn Stream, bytes: usize) -> Result<DevicePtr> {
        let mut state = self.state.lock();
        let block = match state.take(bytes) {
            Some(block) => block,
            None => {
                let keep = state.usage.used + SPARE_BYTES;
                self.give_back(state.shrink(keep));
                let block =
                    Block { memory: self.context.raw.allocate(bytes, Sharing::Private)?, bytes };
                state.usage.reserved += bytes as u64;
                state.usage.peak_reserved = state.usage.peak_reserved.max(state.usage.reserved);
                block
            }
        };
        let address = block.memory.address();
        state.usage.used += block.bytes as u64;
        state.live.insert(address, block);
        Ok(address)
    }

    unsafe fn free(&self, stream: &dyn Stream, address: DevicePtr) -> Result<()> {
        let event = self.context.raw.create_event(EventKind::Ordering)?;
        stream.record(&*event)?;
        let mut state = self.state.lock();
        let unknown = || Error::new(ErrorKind::InvalidArgument, "not a block of this pool");
        let block = state.live.remove(&address).ok_or_else(unknown)?;
        state.usage.used -= block.bytes as u64;
        state.freed.insert((block.bytes, unique_id()), (block, event));
        Ok(())
    }

    fn release_threshold(&self) -> Result<u64> {
        Ok(self.state.lock().threshold.unwrap_or(u64::MAX))
    }

    fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.state.lock().threshold = Some(bytes);
        Ok(())
    }

    fn trim(&self, keep: u64) -> Result<()> {
        let surplus = self.state.lock().shrink(keep);
        self.give_back(surplus);
        self.context.sweep();
        Ok(())
    }

    fn usage(&self) -> Result<PoolUsage> {
        Ok(self.state.lock().usage)
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

impl Drop for PlainPool {
    fn drop(&mut self) {
        let freed = std::mem::take(&mut self.state.get_mut().freed);
        self.give_back(freed.into_values().map(|(block, _)| block).collect());
    }
}
