use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpu_core::{AddressRange, DevicePtr, Error, ErrorKind, Protection, Result, Sharing};
use hip_runtime_sys::*;
use parking_lot::Mutex;

use crate::api::{Api, call};
use crate::context::{Context, call_in};
use crate::error::report;
use crate::reservation::Reservation;
use crate::{access, virtual_heap};

/// HIP's granule is a 4 KiB page, but every mapping costs several system calls and the GPU's page
/// tables work best in pieces of this size.
const SMALLEST_GRANULE: usize = 2 << 20;
const DESCRIPTOR: hipMemAllocationHandleType = hipMemHandleTypePosixFileDescriptor;

pub(crate) fn location(ordinal: c_int) -> hipMemLocation {
    hipMemLocation { r#type: hipMemLocationTypeDevice, id: ordinal }
}

fn properties(ordinal: c_int) -> hipMemAllocationProp {
    let location = location(ordinal);
    hipMemAllocationProp { r#type: hipMemAllocationTypePinned, location, ..Default::default() }
}

pub(crate) fn granule(api: &Api, ordinal: c_int) -> Result<usize> {
    let (mut granule, option) = (0, hipMemAllocationGranularityRecommended);
    // SAFETY: the pointers are to locals.
    unsafe {
        call!(api, hipMemGetAllocationGranularity(&mut granule, &properties(ordinal), option))?
    };
    Ok(granule.max(SMALLEST_GRANULE))
}

fn not_mapped(offset: usize) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("nothing is mapped at offset {offset}"))
}

pub(crate) struct RocmAddressRange {
    context: Arc<Context>,
    reservation: Reservation,
    sharing: Sharing,
    /// Set when a mapping could not be undone, so that no later range gets these addresses.
    is_spoiled: AtomicBool,
    /// Each mapping's size and memory, by offset.
    mappings: Mutex<BTreeMap<usize, (usize, hipMemGenericAllocationHandle_t)>>,
}

impl RocmAddressRange {
    pub(crate) fn reserve(context: &Arc<Context>, bytes: usize, sharing: Sharing) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            reservation: Reservation::take(context, bytes, SMALLEST_GRANULE)?,
            sharing,
            is_spoiled: false.into(),
            mappings: Mutex::default(),
        })
    }

    /// Maps `memory`, which is released if that fails.
    ///
    /// # Safety
    ///
    /// The part is free, and `memory` is a live handle of `bytes`.
    unsafe fn place(
        &self,
        offset: usize,
        bytes: usize,
        memory: hipMemGenericAllocationHandle_t,
        protection: Protection,
    ) -> Result<()> {
        let (context, start) = (&self.context, self.address().offset(offset));
        let at = start.as_ptr();
        // SAFETY: the caller says that this part of the range is free.
        if let Err(error) = unsafe { call_in!(context, hipMemMap(at, bytes, 0, memory, 0)) } {
            // SAFETY: the memory is ours, and unmapped.
            report("release memory", unsafe { call_in!(context, hipMemRelease(memory)) });
            return Err(error);
        }
        // SAFETY: the part was just mapped, and `release` forgets it.
        if let Err(error) = unsafe { access::grant_to_owner(context, start, bytes, protection) } {
            // SAFETY: nothing has used the mapping.
            report("undo a mapping", unsafe { self.release(offset, bytes, memory) });
            return Err(error);
        }
        self.mappings.lock().insert(offset, (bytes, memory));
        Ok(())
    }

    /// # Safety
    ///
    /// `memory` is mapped at `offset`, and no unfinished work uses it.
    unsafe fn release(
        &self,
        offset: usize,
        bytes: usize,
        memory: hipMemGenericAllocationHandle_t,
    ) -> Result<()> {
        access::forget(self.address().offset(offset));
        // SAFETY: the caller vouches for the mapping.
        unsafe {
            call_in!(&self.context, hipMemUnmap(self.address().offset(offset).as_ptr(), bytes))
                .inspect_err(|_| self.is_spoiled.store(true, Relaxed))?;
            report("give memory back", self.reservation.clear(offset, bytes));
            call_in!(&self.context, hipMemRelease(memory))
        }
    }
}

// SAFETY: each mapping is its own allocation, which HIP maps and unmaps alone.
unsafe impl AddressRange for RocmAddressRange {
    fn address(&self) -> DevicePtr {
        self.reservation.address
    }

    unsafe fn map(&self, offset: usize, bytes: usize) -> Result<()> {
        let (context, mut properties) = (&self.context, properties(self.context.ordinal));
        if self.sharing == Sharing::Exportable {
            properties.requestedHandleType = DESCRIPTOR;
        }
        let mut memory = hipMemGenericAllocationHandle_t::default();
        let turn = virtual_heap::keep_out();
        // SAFETY: the pointers are to locals.
        unsafe { call_in!(context, hipMemCreate(&mut memory, bytes, &properties, 0))? };
        drop(turn);
        // SAFETY: the caller says that this part of the range is free.
        unsafe { self.place(offset, bytes, memory, Protection::ReadWrite) }
    }

    unsafe fn export(&self, offset: usize) -> Result<OwnedFd> {
        let (_, memory) = *self.mappings.lock().get(&offset).ok_or_else(|| not_mapped(offset))?;
        let mut number: c_int = -1;
        let handle = (&raw mut number).cast();
        // SAFETY: the memory is live, and for this kind HIP writes one `int`.
        unsafe {
            call_in!(&self.context, hipMemExportToShareableHandle(handle, memory, DESCRIPTOR, 0))?
        };
        if number < 0 {
            return Err(Error::new(ErrorKind::Driver, "HIP gave no descriptor for the memory"));
        }
        // SAFETY: HIP opened it for us.
        Ok(unsafe { OwnedFd::from_raw_fd(number) })
    }

    unsafe fn import(
        &self,
        offset: usize,
        bytes: usize,
        descriptor: BorrowedFd<'_>,
        protection: Protection,
    ) -> Result<()> {
        let (context, mut number) = (&self.context, descriptor.as_raw_fd());
        // HIP first took the descriptor's address, and now takes it cast to a pointer, as CUDA does.
        let handle = match context.api.version() < (7, 1, 0) {
            true => (&raw mut number).cast(),
            false => std::ptr::without_provenance_mut(number as usize),
        };
        let mut memory = hipMemGenericAllocationHandle_t::default();
        // SAFETY: the caller vouches for the descriptor, and gives a free part of the range.
        unsafe {
            call_in!(context, hipMemImportFromShareableHandle(&mut memory, handle, DESCRIPTOR))
                .map_err(|error| {
                    error.reclassify(ErrorKind::InvalidHandle, "cannot open the memory")
                })?;
            self.place(offset, bytes, memory, protection)
        }
    }

    unsafe fn unmap(&self, offset: usize, _bytes: usize) -> Result<()> {
        let (bytes, memory) =
            self.mappings.lock().remove(&offset).ok_or_else(|| not_mapped(offset))?;
        // SAFETY: the caller says that no work uses it.
        unsafe { self.release(offset, bytes, memory) }
    }
}

impl Drop for RocmAddressRange {
    fn drop(&mut self) {
        for (offset, (bytes, memory)) in std::mem::take(self.mappings.get_mut()) {
            // SAFETY: work keeps the range alive, so none uses it now.
            report("unmap memory", unsafe { self.release(offset, bytes, memory) });
        }
        if !*self.is_spoiled.get_mut() {
            // SAFETY: every mapping was undone.
            unsafe { self.reservation.give_back() };
        }
    }
}
