use std::collections::HashMap;
use std::sync::Arc;

use gpu_core::{
    DevicePtr, Error, ErrorKind, Event, EventKind, MemPool, Memory, PoolUsage, RawHandle, Result,
    Sharing, Stream,
};
use parking_lot::Mutex;

use crate::context::Context;
use crate::order::{Cost, Stamps};

/// Freed blocks that fit no request are given back once they pass this size together.
const SPARE_BYTES: u64 = 256 << 20;

/// A stream-ordered pool over a backend's plain allocations.
pub(super) struct PlainPool {
    context: Arc<Context>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: HashMap<DevicePtr, Block>,
    /// Oldest first, each with the event of its free.
    freed: Vec<(Block, Box<dyn Event>)>,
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
        let reserved = &mut self.usage.reserved;
        let surplus = self.freed.extract_if(.., |(block, event)| {
            let goes = *reserved > keep && event.is_complete().unwrap_or(false);
            *reserved -= if goes { block.bytes as u64 } else { 0 };
            goes
        });
        surplus.map(|(block, _)| block).collect()
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        let fits = |(block, event): &(Block, Box<dyn Event>)| {
            (bytes..=bytes.saturating_add(bytes / 4)).contains(&block.bytes)
                && event.is_complete().unwrap_or(false)
        };
        Some(self.freed.remove(self.freed.iter().position(fits)?).0)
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
        state.freed.push((block, event));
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
        self.give_back(freed.into_iter().map(|(block, _)| block).collect());
    }
}
