use std::collections::HashSet;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use gpu_core::{
    AddressRange, Advice, Attachment, DevicePtr, Fill, Location, ManagedBuffer, Memory, Pattern,
    Protection, Result, Sharing, Stream, downcast,
};
use parking_lot::Mutex;

use crate::Flaw;
use crate::stream::{WrappedStream, inner_stream};
use crate::strict::{Checked, Kind, require};
use crate::token::Token;

pub(crate) struct WrappedMemory<M: Memory + ?Sized> {
    inner: ManuallyDrop<Box<M>>,
    bytes: usize,
    sharing: Sharing,
    skew: usize,
    pub(crate) plan: Token,
}

impl WrappedMemory<dyn Memory> {
    pub(crate) fn on_device(
        plan: &Token,
        inner: Box<dyn Memory>,
        bytes: usize,
        sharing: Sharing,
    ) -> Self {
        Self::new(plan, inner, bytes, Kind::Device, sharing)
    }

    pub(crate) fn on_host(plan: &Token, inner: Box<dyn Memory>, bytes: usize) -> Self {
        let host = inner.host_address().map_or(0, |host| host.addr().get() as u64);
        let kind = Kind::Pinned { to_host: host.wrapping_sub(inner.address().0) };
        Self::new(plan, inner, bytes, kind, Sharing::Private)
    }
}

impl WrappedMemory<dyn ManagedBuffer> {
    pub(crate) fn managed(
        plan: &Token,
        inner: Box<dyn ManagedBuffer>,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Self {
        let memory = Self::new(plan, inner, bytes, Kind::Managed, Sharing::Private);
        plan.note(|ledger| ledger.attach(&memory.plan, memory.address(), attachment));
        memory
    }

    fn check_range(&self, range: &Range<usize>) -> Checked {
        require!(!range.is_empty(), NotZero, "the range is {range:?}");
        require!(range.end <= self.bytes, InBounds, "{range:?} of {} bytes", self.bytes);
        Ok(())
    }
}

impl<M: Memory + ?Sized> WrappedMemory<M> {
    fn new(plan: &Token, inner: Box<M>, bytes: usize, kind: Kind, sharing: Sharing) -> Self {
        let plan = plan.child("memory");
        plan.note(|ledger| ledger.add_block(&plan, inner.address(), bytes, kind));
        Self { inner: ManuallyDrop::new(inner), bytes, sharing, skew: 0, plan }
    }

    pub(crate) fn pinned(mut self, bytes: usize) -> Self {
        self.plan.pin(bytes);
        self
    }

    pub(crate) fn skewed(mut self, skew: usize) -> Self {
        self.skew = skew;
        self
    }
}

impl<M: Memory + ?Sized> Drop for WrappedMemory<M> {
    fn drop(&mut self) {
        if self.plan.release() && !self.plan.has(Flaw::LeakedMemory) {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.inner) };
        }
    }
}

// SAFETY: as for the device.
unsafe impl<M: Memory + ?Sized> Memory for WrappedMemory<M> {
    fn address(&self) -> DevicePtr {
        self.inner.address().offset(self.skew)
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        self.inner.host_address()
    }

    fn export(&self) -> Result<Vec<u8>> {
        self.plan.call("Memory::export")?;
        self.plan.audit("Memory::export", |_| {
            require!(self.sharing == Sharing::Exportable, Exportable, "this memory is private");
            Ok(())
        })?;
        self.inner.export()
    }

    unsafe fn protect(&self, protection: Protection) -> Result<()> {
        self.plan.call("Memory::protect")?;
        // SAFETY: the caller's rule.
        unsafe { self.inner.protect(protection) }
    }
}

pub(crate) fn inner_attachment(attachment: Attachment<'_>) -> Result<Attachment<'_>> {
    match attachment {
        Attachment::Stream(stream) => inner_stream(stream).map(Attachment::Stream),
        other => Ok(other),
    }
}

// SAFETY: as for the device.
unsafe impl ManagedBuffer for WrappedMemory<dyn ManagedBuffer> {
    unsafe fn attach(&self, stream: &dyn Stream, attachment: Attachment<'_>) -> Result<()> {
        let method = "ManagedBuffer::attach";
        self.plan.call(method)?;
        let attacher = &downcast::<WrappedStream>(stream)?.plan;
        self.plan.audit(method, |ledger| {
            let is_another =
                matches!(attachment, Attachment::Stream(to) if to.raw() != stream.raw());
            require!(!is_another, AttachingStream, "another stream attaches it");
            ledger.involve(attacher, &self.plan)?;
            ledger.attach(&self.plan, self.address(), attachment);
            Ok(())
        })?;
        // SAFETY: the caller's rule.
        unsafe { self.inner.attach(inner_stream(stream)?, inner_attachment(attachment)?) }
    }

    unsafe fn prefetch(
        &self,
        stream: &dyn Stream,
        range: Range<usize>,
        to: Location,
    ) -> Result<()> {
        let method = "ManagedBuffer::prefetch";
        self.plan.call(method)?;
        let mover = &downcast::<WrappedStream>(stream)?.plan;
        self.plan.audit(method, |ledger| {
            self.check_range(&range).and_then(|()| ledger.involve(mover, &self.plan))
        })?;
        let (stream, first_byte) = (inner_stream(stream)?, self.address().offset(range.start));
        // SAFETY: the caller's rule, and the range is not empty.
        unsafe {
            match self.plan.has(Flaw::DestructivePrefetch) {
                true => stream.fill(Fill::new(first_byte, Pattern::U8(0), range.len())),
                false => self.inner.prefetch(stream, range, to),
            }
        }
    }

    fn advise(&self, range: Range<usize>, advice: Advice) -> Result<()> {
        self.plan.call("ManagedBuffer::advise")?;
        self.plan.audit("ManagedBuffer::advise", |_| self.check_range(&range))?;
        self.inner.advise(range, advice)
    }
}

pub(crate) fn check_granules(device: &Token, offset: usize, bytes: usize) -> Checked {
    let granule = device.home.info.limits.virtual_memory_granule;
    require!(bytes > 0, NotZero, "0 bytes at {offset}");
    let is_whole = offset.is_multiple_of(granule) && bytes.is_multiple_of(granule);
    require!(is_whole, Granules, "{bytes} bytes at {offset}, with a granule of {granule}");
    Ok(())
}

pub(crate) struct WrappedRange {
    inner: Arc<dyn AddressRange>,
    bytes: usize,
    mapped: Mutex<HashSet<(usize, usize)>>,
    plan: Token,
}

impl WrappedRange {
    pub(crate) fn new(plan: &Token, inner: Box<dyn AddressRange>, bytes: usize) -> Self {
        Self {
            inner: inner.into(),
            bytes,
            mapped: Mutex::default(),
            plan: plan.child("address range"),
        }
    }

    /// Checks and notes a new mapping, which `map` makes.
    fn place(
        &self,
        method: &'static str,
        offset: usize,
        bytes: usize,
        map: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.plan.call(method)?;
        let (mut mapped, start) = (self.mapped.lock(), self.address().offset(offset));
        self.plan.audit(method, |ledger| {
            check_granules(&self.plan, offset, bytes)?;
            let is_within = offset.saturating_add(bytes) <= self.bytes;
            require!(is_within, InBounds, "{bytes} bytes at {offset} of {}", self.bytes);
            ledger.check_unmapped(&self.plan, start, bytes)
        })?;
        if mapped.iter().any(|&(start, len)| start < offset + bytes && offset < start + len) {
            self.plan.report_misuse(format!("{bytes} bytes at {offset} were mapped twice"));
        }
        if self.plan.has(Flaw::DestructiveMapping) && mapped.iter().any(|&(start, _)| start == 0) {
            // SAFETY: the start is mapped.
            unsafe { self.address().as_ptr::<u64>().write(0) };
        }
        map()?;
        mapped.insert((offset, bytes));
        self.plan.note(|ledger| ledger.add_block(&self.plan, start, bytes, Kind::Mapped));
        Ok(())
    }
}

impl Drop for WrappedRange {
    fn drop(&mut self) {
        self.plan.release_or_leak(&self.inner);
    }
}

// SAFETY: as for the device.
unsafe impl AddressRange for WrappedRange {
    fn address(&self) -> DevicePtr {
        self.inner.address()
    }

    unsafe fn map(&self, offset: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's rule.
        self.place("AddressRange::map", offset, bytes, || unsafe { self.inner.map(offset, bytes) })
    }

    unsafe fn export(&self, offset: usize) -> Result<OwnedFd> {
        self.plan.call("AddressRange::export")?;
        if !self.mapped.lock().iter().any(|&(start, _)| start == offset) {
            self.plan.report_misuse(format!("offset {offset} was exported but not mapped"));
        }
        // SAFETY: the caller's rule.
        unsafe { self.inner.export(offset) }
    }

    unsafe fn import(
        &self,
        offset: usize,
        bytes: usize,
        descriptor: BorrowedFd<'_>,
        protection: Protection,
    ) -> Result<()> {
        // SAFETY: the caller's rule.
        let import = || unsafe { self.inner.import(offset, bytes, descriptor, protection) };
        self.place("AddressRange::import", offset, bytes, import)
    }

    unsafe fn unmap(&self, offset: usize, bytes: usize) -> Result<()> {
        self.plan.call("AddressRange::unmap")?;
        let start = self.address().offset(offset);
        self.plan.audit("AddressRange::unmap", |ledger| ledger.unmap(&self.plan, start, bytes))?;
        if !self.mapped.lock().remove(&(offset, bytes)) {
            self.plan
                .report_misuse(format!("{bytes} bytes at {offset} were unmapped but not mapped"));
        }
        // SAFETY: the caller's rule.
        unsafe { self.inner.unmap(offset, bytes) }
    }
}
