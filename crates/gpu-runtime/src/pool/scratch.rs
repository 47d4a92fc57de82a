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
        self.0.accounts.refund(self.1);
    }
}

impl Supplier for Source<'_> {
    fn pool(&self) -> u64 {
        self.cache.pool().id
    }

    fn may_map(&self) -> bool {
        self.cache.pool().sharing == Sharing::Private
    }

    fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>> {
        self.cache.allocate(self.device, bytes)
    }

    fn map(&self, bytes: usize, map: &dyn Fn() -> Result<()>) -> Result<Receipt> {
        let pool = self.cache.pool();
        pool.retry_when_out_of_memory(self.device, bytes, Some(self.cache), |_| {
            pool.accounts.charge(bytes as u64)?;
            let charge: Receipt = Box::new(Charge(pool.clone(), bytes as u64));
            map().map(|()| charge)
        })
    }
}
