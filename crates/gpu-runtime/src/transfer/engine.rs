use std::sync::Arc;

use gpu_core::support::Setting;
use gpu_core::{Error, ErrorKind, Result};

use super::crew::Crew;
use super::host_pool::HostPool;
use crate::context::Context;
use crate::memory::{Allocation, Backing};
use crate::{Device, Stream};

pub(super) const SMALLEST_CHUNK: usize = 256 << 10;
const LARGEST_CHUNK: usize = 8 << 20;
const READ_CHUNK_PER_THREAD: usize = 1 << 20;

/// What a device may spend on copies from and to ordinary host memory. Both are taken on first
/// need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransferLimits {
    /// Threads that share a large copy, the caller's among them: 1 to 64. The default is
    /// `GPU_COPY_THREADS`, else half the cores, from 2 to 8.
    pub copy_threads: usize,
    /// Pinned memory kept for staging and reuse: at least 1 MiB. The default is
    /// `GPU_PINNED_BYTES`, else 64 MiB. A stream that finds it all in use does not wait for other
    /// streams: it pins more, up to about as much again, and then waits for its own copies.
    /// Unpinning stalls a device, so up to 256 MiB more may wait for it to be idle.
    pub pinned_bytes: usize,
}

/// A device's copy threads and pinned memory.
pub(crate) struct Engine {
    pub(super) crew: Crew,
    pub(crate) pinned: HostPool,
}

impl Engine {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let engine = Self { crew: Crew::default(), pinned: HostPool::new(context) };
        engine.set_limits(TransferLimits {
            copy_threads: Setting::read("GPU_COPY_THREADS")
                .number()?
                .unwrap_or((cores / 2).clamp(2, 8).min(cores)),
            pinned_bytes: Setting::read("GPU_PINNED_BYTES").number()?.unwrap_or(64 << 20),
        })?;
        Ok(engine)
    }

    fn set_limits(
        &self,
        TransferLimits { copy_threads, pinned_bytes }: TransferLimits,
    ) -> Result<()> {
        let problem = if !(1..=64).contains(&copy_threads) {
            format!("copy threads must be 1 to 64, not {copy_threads}")
        } else if pinned_bytes < 1 << 20 {
            format!("pinned bytes must be at least 1 MiB, not {pinned_bytes}")
        } else {
            self.crew.set_size(copy_threads);
            self.pinned.set_limit(pinned_bytes);
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidArgument, problem))
    }

    /// The chunk size for a transfer of `bytes`: several chunks, so that the host's copy of one
    /// overlaps the DMA of another, but few enough that their fixed costs stay small.
    pub(super) fn chunk_bytes(&self, bytes: usize) -> usize {
        let share = (bytes / 2).min(self.pinned.limit() / 8).clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        bytes.min(1 << share.ilog2())
    }

    /// The same for a transfer to the host. Few threads fall behind the DMA, and read a chunk
    /// fastest while it is still in the cache. Many keep up, and small chunks slow the DMA.
    pub(super) fn read_chunk_bytes(&self, bytes: usize) -> usize {
        self.chunk_bytes(bytes).min(self.crew.size().next_power_of_two() * READ_CHUNK_PER_THREAD)
    }
}

/// # Transfers
impl Device {
    /// What it may spend on copies from and to ordinary host memory.
    pub fn transfer_limits(&self) -> TransferLimits {
        let Engine { crew, pinned } = &self.0.engine;
        TransferLimits { copy_threads: crew.size(), pinned_bytes: pinned.limit() }
    }

    /// Changes its [`transfer_limits`](Self::transfer_limits).
    pub fn set_transfer_limits(&self, limits: TransferLimits) -> Result<()> {
        self.context().run("set transfer limits", || self.0.engine.set_limits(limits))
    }

    /// At least `bytes` of idle pinned memory. When `staging` for a stream, it waits for one of
    /// that stream's earlier chunks before it would pass the limit.
    pub(crate) fn pinned_allocation(
        &self,
        bytes: usize,
        staging: Option<&Stream>,
    ) -> Result<Arc<Allocation>> {
        let block = self.0.engine.pinned.take(bytes, staging)?;
        let (address, host) = (block.address, block.host);
        let mut allocation = Allocation::new(self, address, bytes, Backing::Pinned(block));
        allocation.host = Some(host);
        Ok(Arc::new(allocation))
    }
}

impl Allocation {
    /// Where the host finds a staging chunk.
    pub(super) fn host_bytes(&self) -> *mut u8 {
        self.host.unwrap_or(self.address).as_ptr()
    }
}
