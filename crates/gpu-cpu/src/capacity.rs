//! How much memory a device has, and how much is taken.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpu_core::{Error, ErrorKind, MemoryInfo, Result};

use crate::{host, residency};

/// Mapping succeeds for far more memory than exists, so this is what says no.
pub(crate) struct Capacity {
    total: u64,
    taken: AtomicU64,
    /// Whether what the host has free bounds it too.
    follows_host: bool,
}

impl Capacity {
    /// `total` bytes, whatever the host has.
    pub(crate) fn fixed(total: u64) -> Arc<Self> {
        Arc::new(Self { total, taken: AtomicU64::new(0), follows_host: false })
    }

    /// The host's memory, which other devices and other processes use too.
    pub(crate) fn of_host() -> Arc<Self> {
        Arc::new(Self { total: host::total(), taken: AtomicU64::new(0), follows_host: true })
    }

    pub(crate) fn info(&self) -> MemoryInfo {
        let own = MemoryInfo::new(self.total - self.taken.load(Relaxed), self.total);
        let host = if self.follows_host { host::info() } else { own };
        MemoryInfo::new(own.free.min(host.free), own.total.min(host.total))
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
        let (Capacity { total, taken, follows_host }, bytes) = (&*self.capacity, bytes as u64);
        let refusal = |free: u64| {
            let message = format!("cannot allocate {bytes} bytes: {free} of {total} are free");
            Error::new(ErrorKind::OutOfMemory, message)
        };
        if *follows_host {
            host::promise(bytes).map_err(refusal)?;
        }
        let add = |taken: u64| taken.checked_add(bytes).filter(|sum| sum <= total);
        if let Err(taken) = taken.fetch_update(Relaxed, Relaxed, add) {
            if *follows_host {
                host::release(bytes);
            }
            return Err(refusal(total - taken));
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Says where the bytes that it last grew by are mapped, so that they are not counted a second
    /// time once they are touched.
    pub(crate) fn place(&self, addresses: Range<usize>) {
        if self.capacity.follows_host {
            residency::watch(addresses);
        }
    }

    pub(crate) fn shrink(&mut self, bytes: usize) {
        let bytes = self.bytes.min(bytes as u64);
        self.capacity.taken.fetch_sub(bytes, Relaxed);
        if self.capacity.follows_host {
            host::release(bytes);
        }
        self.bytes -= bytes;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink(usize::MAX);
    }
}
