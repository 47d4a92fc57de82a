use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use gpu_core::{DevicePtr, MemPool, Memory, PoolUsage, RawHandle, Result, Stream};
use parking_lot::Mutex;

use crate::memory::WrappedMemory;
use crate::plan::Token;
use crate::stream::inner_stream;
use crate::{Flaw, Plan};

pub(crate) struct WrappedPool {
    inner: Box<dyn MemPool>,
    /// Only for a pool with no other handle, through which allocations could come and go.
    live: Option<Mutex<HashMap<DevicePtr, Token>>>,
    /// For [`Flaw::EarlyReuse`].
    idle_stream: Box<dyn Stream>,
    /// For [`Flaw::IgnoredThreshold`].
    claimed_threshold: Mutex<Option<u64>>,
    plan: Token,
}

impl WrappedPool {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        inner: Box<dyn MemPool>,
        idle_stream: Box<dyn Stream>,
        is_own: bool,
    ) -> Self {
        let live = is_own.then(Mutex::default);
        Self {
            inner,
            live,
            idle_stream,
            claimed_threshold: Mutex::new(None),
            plan: plan.token("pool"),
        }
    }

    fn call(&self, method: &'static str) -> Result<&dyn MemPool> {
        self.plan.call(method).map(|()| &*self.inner)
    }
}

impl Drop for WrappedPool {
    fn drop(&mut self) {
        if let Some(count @ 1..) = self.live.as_mut().map(|live| live.get_mut().len()) {
            self.plan
                .report_misuse(format!("a pool was dropped with {count} allocations not freed"));
        }
    }
}

// SAFETY: as for the device.
unsafe impl MemPool for WrappedPool {
    fn allocate(&self, stream: &dyn Stream, bytes: usize) -> Result<DevicePtr> {
        let address = self.call("MemPool::allocate")?.allocate(inner_stream(stream)?, bytes)?;
        if let Some(live) = &self.live {
            live.lock().insert(address, self.plan.token("pool allocation"));
        }
        Ok(address)
    }

    unsafe fn free(&self, stream: &dyn Stream, address: DevicePtr) -> Result<()> {
        let (inner, mut stream) = (self.call("MemPool::free")?, inner_stream(stream)?);
        if self.live.as_ref().is_some_and(|live| live.lock().remove(&address).is_none()) {
            self.plan.report_misuse(format!("{address:?} was freed twice"));
        }
        if self.plan.has(Flaw::EarlyReuse) {
            stream = &*self.idle_stream;
        } else if self.plan.has(Flaw::BlockingFree) {
            stream.synchronize()?;
        }
        // SAFETY: the caller's rule.
        unsafe { inner.free(stream, address) }
    }

    fn release_threshold(&self) -> Result<u64> {
        let real = self.call("MemPool::release_threshold")?.release_threshold()?;
        Ok(self.claimed_threshold.lock().unwrap_or(real))
    }

    fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        if self.plan.has(Flaw::IgnoredThreshold) {
            *self.claimed_threshold.lock() = Some(bytes);
            return Ok(());
        }
        self.call("MemPool::set_release_threshold")?.set_release_threshold(bytes)
    }

    fn trim(&self, keep: u64) -> Result<()> {
        self.call("MemPool::trim")?.trim(if self.plan.has(Flaw::IgnoredTrim) {
            u64::MAX
        } else {
            keep
        })
    }

    fn usage(&self) -> Result<PoolUsage> {
        let mut usage = self.call("MemPool::usage")?.usage()?;
        if self.plan.has(Flaw::ForgottenPeak) {
            usage.peak_reserved = usage.reserved;
        }
        Ok(usage)
    }

    fn raw(&self) -> RawHandle {
        self.inner.raw()
    }

    fn export(&self) -> Result<OwnedFd> {
        self.call("MemPool::export")?.export()
    }

    unsafe fn export_allocation(&self, address: DevicePtr) -> Result<Vec<u8>> {
        // SAFETY: the caller's rule.
        unsafe { self.call("MemPool::export_allocation")?.export_allocation(address) }
    }

    unsafe fn import_allocation(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        // SAFETY: the caller's rule.
        let inner =
            unsafe { self.call("MemPool::import_allocation")?.import_allocation(handle, bytes) }?;
        Ok(Box::new(WrappedMemory::new(&self.plan, inner)))
    }
}
