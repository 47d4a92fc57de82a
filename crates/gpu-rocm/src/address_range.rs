use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpu_core::{AddressRange, DevicePtr, Error, ErrorKind, Result};
use hip_runtime_sys::*;
use parking_lot::Mutex;

use crate::api::{Api, call};
use crate::context::{Context, call_in};
use crate::error::report;
use crate::reservation::Reservation;

/// HIP's granule is a 4 KiB page, but every mapping costs several system calls and the GPU's page
/// tables work best in pieces of this size.
const SMALLEST_GRANULE: usize = 2 << 20;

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

pub(crate) struct RocmAddressRange {
    context: Arc<Context>,
    reservation: Reservation,
    /// Set when a mapping could not be undone, so that no later range gets these addresses.
    is_spoiled: AtomicBool,
    /// Each mapping's size and memory, by offset.
    mappings: Mutex<BTreeMap<usize, (usize, hipMemGenericAllocationHandle_t)>>,
}

impl RocmAddressRange {
    pub(crate) fn reserve(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            reservation: Reservation::take(context, bytes, SMALLEST_GRANULE)?,
            is_spoiled: false.into(),
            mappings: Mutex::default(),
        })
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
        let (context, at) = (&self.context, self.address().offset(offset).as_ptr());
        let mut memory = hipMemGenericAllocationHandle_t::default();
        // SAFETY: the pointers are to locals.
        unsafe {
            call_in!(context, hipMemCreate(&mut memory, bytes, &properties(context.ordinal), 0))?
        };
        // SAFETY: the caller says that this part of the range is free.
        if let Err(error) = unsafe { call_in!(context, hipMemMap(at, bytes, 0, memory, 0)) } {
            // SAFETY: the memory is ours, and unmapped.
            report("release memory", unsafe { call_in!(context, hipMemRelease(memory)) });
            return Err(error);
        }
        let location = location(context.ordinal);
        let access = hipMemAccessDesc { location, flags: hipMemAccessFlagsProtReadWrite };
        // SAFETY: the part was just mapped.
        if let Err(error) = unsafe { call_in!(context, hipMemSetAccess(at, bytes, &access, 1)) } {
            // SAFETY: nothing has used the mapping.
            report("undo a mapping", unsafe { self.release(offset, bytes, memory) });
            return Err(error);
        }
        self.mappings.lock().insert(offset, (bytes, memory));
        Ok(())
    }

    unsafe fn unmap(&self, offset: usize, _bytes: usize) -> Result<()> {
        let (bytes, memory) = self.mappings.lock().remove(&offset).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, format!("nothing is mapped at offset {offset}"))
        })?;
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
