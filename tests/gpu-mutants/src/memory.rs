use std::collections::HashSet;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use gpu_core::{
    AddressRange, Advice, Attachment, DevicePtr, Fill, Location, ManagedBuffer, Memory, Pattern,
    Result, Stream,
};
use parking_lot::Mutex;

use crate::plan::Token;
use crate::stream::inner_stream;
use crate::{Flaw, Plan};

pub(crate) struct WrappedMemory<M: Memory + ?Sized> {
    inner: ManuallyDrop<Box<M>>,
    skew: usize,
    plan: Token,
}

impl<M: Memory + ?Sized> WrappedMemory<M> {
    pub(crate) fn new(plan: &Arc<Plan>, inner: Box<M>) -> Self {
        Self { inner: ManuallyDrop::new(inner), skew: 0, plan: plan.token("memory") }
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
        if !self.plan.has(Flaw::LeakedMemory) {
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
        self.inner.export()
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
        self.plan.call("ManagedBuffer::attach")?;
        // SAFETY: the caller's rule.
        unsafe { self.inner.attach(inner_stream(stream)?, inner_attachment(attachment)?) }
    }

    unsafe fn prefetch(
        &self,
        stream: &dyn Stream,
        range: Range<usize>,
        to: Location,
    ) -> Result<()> {
        self.plan.call("ManagedBuffer::prefetch")?;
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
        self.inner.advise(range, advice)
    }
}

pub(crate) struct WrappedRange {
    inner: Box<dyn AddressRange>,
    mapped: Mutex<HashSet<(usize, usize)>>,
    plan: Token,
}

impl WrappedRange {
    pub(crate) fn new(plan: &Arc<Plan>, inner: Box<dyn AddressRange>) -> Self {
        Self { inner, mapped: Mutex::default(), plan: plan.token("address range") }
    }
}

// SAFETY: as for the device.
unsafe impl AddressRange for WrappedRange {
    fn address(&self) -> DevicePtr {
        self.inner.address()
    }

    unsafe fn map(&self, offset: usize, bytes: usize) -> Result<()> {
        self.plan.call("AddressRange::map")?;
        let mut mapped = self.mapped.lock();
        if mapped.iter().any(|&(start, len)| start < offset + bytes && offset < start + len) {
            self.plan.report_misuse(format!("{bytes} bytes at {offset} were mapped twice"));
        }
        if self.plan.has(Flaw::DestructiveMapping) && mapped.iter().any(|&(start, _)| start == 0) {
            // SAFETY: the start is mapped.
            unsafe { self.address().as_ptr::<u64>().write(0) };
        }
        // SAFETY: the caller's rule.
        unsafe { self.inner.map(offset, bytes) }.map(|()| _ = mapped.insert((offset, bytes)))
    }

    unsafe fn unmap(&self, offset: usize, bytes: usize) -> Result<()> {
        self.plan.call("AddressRange::unmap")?;
        if !self.mapped.lock().remove(&(offset, bytes)) {
            self.plan
                .report_misuse(format!("{bytes} bytes at {offset} were unmapped but not mapped"));
        }
        // SAFETY: the caller's rule.
        unsafe { self.inner.unmap(offset, bytes) }
    }
}
