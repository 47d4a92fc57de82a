//! A pool as the source of graphs' scratch.

use std::sync::Arc;

use gpu_core::{Result, Sharing};

use super::{Cache, PoolState};
use crate::device::Device;
use crate::gate::{Receipt, Supplier};
use crate::memory::Allocation;

impl Cache {
    /// In a capture, gives `bytes` of the graph's scratch. Outside one it gives `None`.
    pub(crate) fn scratch(
        self: &Arc<Self>,
        device: &Device,
        bytes: usize,
    ) -> Result<Option<Arc<Allocation>>> {
        self.gate().scratch(&Source { cache: self, device }, bytes)
    }
}

struct Source<'a> {
    cache: &'a Arc<Cache>,
    device: &'a Device,
}

/// Bytes that count as a pool's, though they are not its blocks.
struct Charge(Arc<PoolState>, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.accounts.remove_mapped(self.1);
    }
}

impl Supplier for Source<'_> {
    fn pool(&self) -> u64 {
        self.cache.pool().id
    }

    fn may_map(&self) -> bool {
        self.cache.pool().sharing == Sharing::Private
            && self.device.context().raw.mappings_are_seamless()
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        self.cache.allocate(self.device, bytes)
    }

    fn map(&self, bytes: usize, map: &dyn Fn() -> Result<()>) -> Result<Receipt> {
        let pool = self.cache.pool();
        let size = bytes as u64;
        pool.retry_when_out_of_memory(self.device, bytes, Some(self.cache), |_| {
            // Memory that a warm-up run left idle in the pool makes way, so it is not paid for twice.
            let in_pool = pool.stats()?.reserved.saturating_sub(pool.accounts.mapped());
            pool.shrink_caches(pool.accounts.held().saturating_sub(size));
            pool.release_idle(in_pool.saturating_sub(size))?;
            let reserved = pool.stats()?.reserved;
            pool.accounts.charge(size)?;
            map().inspect_err(|_| pool.accounts.refund(size))?;
            pool.accounts.add_mapped(size, reserved);
            Ok(Box::new(Charge(pool.clone(), size)) as Receipt)
        })
    }
}
