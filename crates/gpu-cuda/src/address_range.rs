use std::collections::BTreeMap;
use std::sync::Arc;

use cudarc::driver::sys::{CUdevice, CUmemAllocationProp, CUmemAllocationType};
use gpu_core::{AddressRange, DevicePtr, Result};
use parking_lot::Mutex;

use crate::api::access;
use crate::context::Context;
use crate::memory::too_large;

pub(crate) struct CudaAddressRange {
    context: Arc<Context>,
    address: DevicePtr,
    bytes: usize,
    /// The size of the mapping at each offset.
    mappings: Mutex<BTreeMap<usize, usize>>,
}

/// Ordinary memory on `device`.
pub(crate) fn properties(device: CUdevice) -> CUmemAllocationProp {
    // SAFETY: zero is a value of each of its enums.
    let mut properties: CUmemAllocationProp = unsafe { std::mem::zeroed() };
    properties.type_ = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = access(device).location;
    properties
}

impl CudaAddressRange {
    pub(crate) fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        // SAFETY: the output is an address.
        let address =
            unsafe { context.get(|cu, out| (cu.cuMemAddressReserve)(out, bytes, 0, 0, 0)) };
        let address = DevicePtr(address.map_err(too_large)?);
        Ok(Self { context: context.clone(), address, bytes, mappings: Mutex::default() })
    }
}

// SAFETY: each mapping is an allocation of its own.
unsafe impl AddressRange for CudaAddressRange {
    fn address(&self) -> DevicePtr {
        self.address
    }

    unsafe fn map(&self, offset: usize, bytes: usize) -> Result<()> {
        let (context, start) = (&self.context, self.address.offset(offset).0);
        // SAFETY: the caller gives a free part of the range.
        unsafe {
            let memory = context
                .get(|cu, out| (cu.cuMemCreate)(out, bytes, &properties(context.device), 0))?;
            let mapped = context.call(|cu| (cu.cuMemMap)(start, bytes, 0, memory, 0));
            // From here the mapping alone holds the memory, so unmapping frees it.
            context.destroy("a memory handle", |cu| (cu.cuMemRelease)(memory));
            mapped?;
            context
                .call(|cu| (cu.cuMemSetAccess)(start, bytes, &access(context.device), 1))
                .inspect_err(|_| {
                    context.destroy("a mapping", |cu| (cu.cuMemUnmap)(start, bytes))
                })?;
        }
        self.mappings.lock().insert(offset, bytes);
        Ok(())
    }

    unsafe fn unmap(&self, offset: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller names an idle mapping.
        self.context.call(|cu| unsafe { (cu.cuMemUnmap)(self.address.offset(offset).0, bytes) })?;
        self.mappings.lock().remove(&offset);
        Ok(())
    }
}

impl Drop for CudaAddressRange {
    fn drop(&mut self) {
        for (&offset, &bytes) in &*self.mappings.get_mut() {
            // SAFETY: the mapping is ours.
            self.context.destroy("a mapping", |cu| unsafe {
                (cu.cuMemUnmap)(self.address.offset(offset).0, bytes)
            });
        }
        // SAFETY: the range is ours, and now empty.
        self.context.destroy("an address range", |cu| unsafe {
            (cu.cuMemAddressFree)(self.address.0, self.bytes)
        });
    }
}
