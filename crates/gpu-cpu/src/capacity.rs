//! How much memory a device has, and how much is taken.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gpu_core::{Error, ErrorKind, MemoryInfo, Result};

/// The host's memory, or its control group's limit if that is less.
pub(crate) fn host_memory() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let system = rustix::system::sysinfo();
        let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let limit = |path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        limits
            .into_iter()
            .filter_map(limit)
            .fold(system.totalram * u64::from(system.mem_unit), u64::min)
    });
    *BYTES
}

/// Mapping succeeds for far more memory than exists, so this is what says no.
pub(crate) struct Capacity {
    total: u64,
    taken: AtomicU64,
}

impl Capacity {
    pub(crate) fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, taken: AtomicU64::new(0) })
    }

    pub(crate) fn info(&self) -> MemoryInfo {
        MemoryInfo::new(self.total - self.taken.load(Relaxed), self.total)
    }

    pub(crate) fn take(self: &Arc<Self>, bytes: usize) -> Result<Share> {
        let mut share = Share::empty(self);
        share.grow(bytes)?;
        Ok(share)
    }
}

/// Part of a [`Capacity`], given back when dropped.
pub(crate) struct Share {
    capacity: Arc<Capacity>,
    bytes: u64,
}

impl Share {
    pub(crate) fn empty(capacity: &Arc<Capacity>) -> Self {
        Self { capacity: capacity.clone(), bytes: 0 }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn grow(&mut self, bytes: usize) -> Result<()> {
        let Capacity { total, taken } = &*self.capacity;
        let add = |taken: u64| taken.checked_add(bytes as u64).filter(|sum| sum <= total);
        taken.fetch_update(Relaxed, Relaxed, add).map_err(|taken| {
            let message =
                format!("cannot allocate {bytes} bytes: {} of {total} are free", total - taken);
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        self.bytes += bytes as u64;
        Ok(())
    }

    pub(crate) fn shrink(&mut self, bytes: usize) {
        let bytes = self.bytes.min(bytes as u64);
        self.capacity.taken.fetch_sub(bytes, Relaxed);
        self.bytes -= bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.capacity.taken.fetch_sub(self.bytes, Relaxed);
    }
}
