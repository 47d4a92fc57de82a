use std::sync::Arc;

use gpu_core::support::Setting;
use gpu_core::{Error, ErrorKind, MemoryKind, Result};

use super::Ration;
use super::crew::Crew;
use super::host_pool::HostPool;
use crate::device::Device;
use crate::memory::Allocation;
use crate::progress::Context;

pub(super) const SMALLEST_CHUNK: usize = 256 << 10;
/// A transfer of up to this size gains nothing from being cut up.
const USUAL_CHUNK: usize = 512 << 10;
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
    /// Unpinning stalls a device, so more may wait for a moment when little work is in flight.
    pub pinned_bytes: usize,
}

/// A device's copy threads and pinned memory.
pub(crate) struct Engine {
    pub(crate) crew: Crew,
    pub(super) pinned: HostPool,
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
    pub(crate) fn chunk_bytes(&self, bytes: usize) -> usize {
        let share = (bytes / 4).max(USUAL_CHUNK).min(self.pinned.limit() / 8);
        let share = share.clamp(SMALLEST_CHUNK, LARGEST_CHUNK);
        bytes.min(1 << share.ilog2())
    }

    /// The same for a transfer to the host. Few threads fall behind the DMA, and read a chunk
    /// fastest while it is still in the cache. Many keep up, and small chunks slow the DMA.
    pub(crate) fn read_chunk_bytes(&self, bytes: usize) -> usize {
        self.chunk_bytes(bytes).min(self.crew.size().next_power_of_two() * READ_CHUNK_PER_THREAD)
    }
}

/// # Transfers
impl Device {
    /// What it may spend on copies from and to ordinary host memory.
    pub fn transfer_limits(&self) -> TransferLimits {
        let Engine { crew, pinned } = self.part();
        TransferLimits { copy_threads: crew.size(), pinned_bytes: pinned.limit() }
    }

    /// Changes its [`transfer_limits`](Self::transfer_limits).
    pub fn set_transfer_limits(&self, limits: TransferLimits) -> Result<()> {
        self.context().run("set transfer limits", || self.part::<Engine>().set_limits(limits))
    }
}

/// At least `bytes` of idle pinned memory. When it is for staging under a stream's `ration`, it
/// waits for one of that stream's earlier chunks before it would pass the limit.
pub(crate) fn pinned_allocation(
    device: &Device,
    bytes: usize,
    ration: Option<&Ration>,
) -> Result<Arc<Allocation>> {
    let pinned = &device.part::<Engine>().pinned;
    let block = device.retry_when_out_of_memory(bytes, || pinned.take(bytes, ration))?;
    let kind = MemoryKind::Pinned { to_host: block.host.0.wrapping_sub(block.address.0) };
    Ok(Allocation::new(device, kind, block.address, bytes).backed_by(block))
}

/// Where the host finds the start of `chunk`.
pub(crate) fn chunk_start(chunk: &Allocation) -> *mut u8 {
    chunk.host().unwrap_or(chunk.address).as_ptr()
}
