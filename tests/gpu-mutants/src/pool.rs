use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use gpu_core::{
    DevicePtr, MemPool, Memory, PoolUsage, RawHandle, Result, Sharing, Stream, downcast,
};
use parking_lot::Mutex;

use crate::Flaw;
use crate::memory::WrappedMemory;
use crate::stream::WrappedStream;
use crate::strict::{Checked, Id, require};
use crate::token::Token;

/// Where a pool came from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Made(Sharing),
    Imported,
    /// The default or the current pool, which outlives its handles.
    Driver,
}

pub(crate) struct WrappedPool {
    inner: Arc<dyn MemPool>,
    origin: Origin,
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
        plan: &Token,
        inner: Box<dyn MemPool>,
        idle_stream: Box<dyn Stream>,
        origin: Origin,
    ) -> Self {
        let live = (origin != Origin::Driver).then(Mutex::default);
        Self {
            inner: inner.into(),
            origin,
            live,
            idle_stream,
            claimed_threshold: Mutex::new(None),
            plan: plan.child("pool"),
        }
    }

    fn call(&self, method: &'static str) -> Result<&dyn MemPool> {
        self.plan.call(method)?;
        self.plan.audit(method, |_| {
            require!(self.origin != Origin::Imported, ImportsOnly, "this one is imported");
            Ok(())
        })?;
        Ok(&*self.inner)
    }

    /// What the ledger calls the pool. All handles of a driver's pool share one name.
    fn id(&self) -> Id {
        match self.origin {
            Origin::Driver => self.raw().as_ptr().addr() as Id,
            _ => self.plan.id,
        }
    }

    fn check_exportable(&self) -> Checked {
        require!(
            self.origin == Origin::Made(Sharing::Exportable),
            Exportable,
            "this pool is private"
        );
        Ok(())
    }
}

impl Drop for WrappedPool {
    fn drop(&mut self) {
        self.plan.release_or_leak(&self.inner);
        if let Some(count @ 1..) = self.live.as_mut().map(|live| live.get_mut().len()) {
            self.plan
                .report_misuse(format!("a pool was dropped with {count} allocations not freed"));
        }
    }
}

// SAFETY: as for the device.
unsafe impl MemPool for WrappedPool {
    fn allocate(&self, stream: &dyn Stream, bytes: usize) -> Result<DevicePtr> {
        let method = "MemPool::allocate";
        let (inner, stream) = (self.call(method)?, downcast::<WrappedStream>(stream)?);
        let moment = self.plan.audit(method, |ledger| {
            require!(bytes > 0, NotZero, "0 bytes were asked for");
            stream.plan.check_owns(&self.plan).and_then(|()| ledger.tick(&stream.plan))
        })?;
        let address = inner.allocate(&*stream.inner, bytes)?;
        if let Some(moment) = moment {
            let place = (self.plan.device(), address.0);
            self.plan.note(|ledger| ledger.allocate(self.id(), place, bytes, moment));
        }
        if let Some(live) = &self.live {
            live.lock().insert(address, self.plan.child("pool allocation"));
        }
        Ok(address)
    }

    unsafe fn free(&self, stream: &dyn Stream, address: DevicePtr) -> Result<()> {
        let method = "MemPool::free";
        let (inner, stream) = (self.call(method)?, downcast::<WrappedStream>(stream)?);
        self.plan.audit(method, |ledger| {
            stream.plan.check_owns(&self.plan)?;
            ledger.free(self.id(), &stream.plan, address)
        })?;
        let mut stream = &*stream.inner;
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
        let inner = self.call("MemPool::export")?;
        self.plan.audit("MemPool::export", |_| self.check_exportable())?;
        inner.export()
    }

    unsafe fn export_allocation(&self, address: DevicePtr) -> Result<Vec<u8>> {
        let method = "MemPool::export_allocation";
        let inner = self.call(method)?;
        self.plan.audit(method, |ledger| {
            self.check_exportable()?;
            ledger.check_export(self.id(), (self.plan.device(), address.0))
        })?;
        // SAFETY: the caller's rule.
        unsafe { inner.export_allocation(address) }
    }

    unsafe fn import_allocation(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        let method = "MemPool::import_allocation";
        self.plan.call(method)?;
        self.plan.audit(method, |ledger| {
            require!(bytes > 0, NotZero, "0 bytes were asked for");
            ledger.check_import(self.id(), handle)
        })?;
        // SAFETY: the caller's rule.
        let inner = unsafe { self.inner.import_allocation(handle, bytes) }?;
        let memory = WrappedMemory::on_device(&self.plan, inner, bytes, Sharing::Private);
        self.plan.note(|ledger| {
            ledger.note_import(&memory.plan, self.id(), handle);
            ledger.set_needs(memory.plan.id, vec![self.id()]);
        });
        Ok(Box::new(memory))
    }
}
