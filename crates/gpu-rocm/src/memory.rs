use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use gpu_core::support::handle_bytes;
use gpu_core::{DevicePtr, Error, ErrorKind, Memory, Result, Sharing};
use hip_runtime_sys::*;

use crate::context::{Context, call_in};
use crate::error::report;
use crate::peer::Import;
use crate::virtual_heap;

/// The HSA runtime packs smaller allocations into blocks of this size, and shares whole blocks.
const BLOCK: usize = 2 << 20;

/// Refuses a size that no address space holds, before HIP's rounding can wrap it around.
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes as u64 >= 1 << 47 {
        let message = format!("{bytes} bytes are more than the address space holds");
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

/// The address that an allocating call gave, which a success does not make non-null.
pub(crate) fn allocated(address: *mut c_void) -> Result<DevicePtr> {
    match address.is_null() {
        true => Err(Error::new(ErrorKind::OutOfMemory, "HIP gave no memory")),
        false => Ok(DevicePtr::from_ptr(address)),
    }
}

/// The error for a handle that HIP would not open.
pub(crate) fn not_importable(error: Error) -> Error {
    error.reclassify(ErrorKind::InvalidHandle, "the memory was freed, or its process has exited")
}

pub(crate) struct DeviceMemory {
    context: Arc<Context>,
    address: DevicePtr,
    origin: Origin,
    _import: Option<Import>,
}

/// Where device memory came from, which decides how it goes.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Allocated,
    ImportedFromPool,
    Imported,
}

impl DeviceMemory {
    pub(crate) fn allocate(context: &Arc<Context>, bytes: usize, sharing: Sharing) -> Result<Self> {
        check_size(bytes)?;
        // An importer maps the whole block, which must hold nothing else.
        let bytes =
            if sharing == Sharing::Exportable { bytes.next_multiple_of(BLOCK) } else { bytes };
        let (mut address, _turn) = (null_mut(), virtual_heap::keep_out());
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipMalloc(&mut address, bytes))? };
        Ok(Self::adopt(context, allocated(address)?, bytes, Origin::Allocated))
    }

    /// Takes over memory that HIP has just given.
    pub(crate) fn adopt(
        context: &Arc<Context>,
        address: DevicePtr,
        bytes: usize,
        origin: Origin,
    ) -> Self {
        let _import = match origin {
            Origin::Allocated => None,
            Origin::ImportedFromPool | Origin::Imported => Import::note(context, address, bytes),
        };
        Self { context: context.clone(), address, origin, _import }
    }

    /// # Safety
    ///
    /// A handle of the right length came from [`Memory::export`].
    pub(crate) unsafe fn import(
        context: &Arc<Context>,
        handle: &[u8],
        bytes: usize,
    ) -> Result<Self> {
        let reserved = handle_bytes(handle)?.map(|byte| byte as _);
        let (handle, flags) = (hipIpcMemHandle_t { reserved }, hipIpcMemLazyEnablePeerAccess);
        let mut address = null_mut();
        // SAFETY: the caller vouches for the handle.
        unsafe { call_in!(context, hipIpcOpenMemHandle(&mut address, handle, flags)) }
            .map_err(not_importable)?;
        Ok(Self::adopt(context, allocated(address)?, bytes, Origin::Imported))
    }
}

// SAFETY: HIP's allocations are distinct, and aligned to at least 256 bytes.
unsafe impl Memory for DeviceMemory {
    fn address(&self) -> DevicePtr {
        self.address
    }

    fn export(&self) -> Result<Vec<u8>> {
        let mut handle = hipIpcMemHandle_t::default();
        // SAFETY: the allocation is alive, and the pointer is to a local.
        unsafe { call_in!(&self.context, hipIpcGetMemHandle(&mut handle, self.address.as_ptr()))? };
        Ok(handle.reserved.map(|byte| byte.to_ne_bytes()[0]).into())
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let address = self.address.as_ptr();
        // SAFETY: the allocation or the mapping is ours.
        report("free device memory", unsafe {
            match self.origin {
                Origin::Imported => call_in!(&self.context, hipIpcCloseMemHandle(address)),
                Origin::Allocated | Origin::ImportedFromPool => {
                    call_in!(&self.context, hipFree(address))
                }
            }
        });
    }
}

/// Allocates pinned memory, which has one address for the host and every device.
///
/// HIP takes the pages from the standard pool of the CPU nearest to the current device. They
/// cannot come from the agent cache: HIP refuses to register memory that HSA allocated, and
/// copies asynchronously only to and from memory that it knows.
pub(crate) fn pin(context: &Context, bytes: usize) -> Result<DevicePtr> {
    check_size(bytes)?;
    let (mut host, flags) = (null_mut(), hipHostMallocPortable | hipHostMallocMapped);
    // SAFETY: the pointer is to a local.
    unsafe { call_in!(context, hipHostMalloc(&mut host, bytes, flags))? };
    allocated(host)
}

/// Host memory that the device can reach.
pub(crate) struct HostMemory {
    context: Arc<Context>,
    host: DevicePtr,
    device: DevicePtr,
    is_registered: bool,
}

impl HostMemory {
    pub(crate) fn allocate(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let host = pin(context, bytes)?;
        Ok(Self { context: context.clone(), host, device: host, is_registered: false })
    }

    /// # Safety
    ///
    /// `start` is valid for `bytes` until the result is dropped.
    pub(crate) unsafe fn register(
        context: &Arc<Context>,
        start: NonNull<u8>,
        bytes: usize,
    ) -> Result<Self> {
        let flags = hipHostRegisterPortable | hipHostRegisterMapped;
        // SAFETY: the caller vouches for the range.
        unsafe { call_in!(context, hipHostRegister(start.as_ptr().cast(), bytes, flags))? };
        let host = DevicePtr::from_ptr(start.as_ptr());
        let mut memory = Self { context: context.clone(), host, device: host, is_registered: true };
        let mut device = null_mut();
        // SAFETY: the range is registered, and the pointer is to a local.
        unsafe { call_in!(context, hipHostGetDevicePointer(&mut device, host.as_ptr(), 0))? };
        memory.device = allocated(device)?;
        Ok(memory)
    }
}

// SAFETY: the pages are pinned and distinct, and those that we allocate are page-aligned.
unsafe impl Memory for HostMemory {
    fn address(&self) -> DevicePtr {
        self.device
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.host.as_ptr())
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        let host = self.host.as_ptr();
        // SAFETY: the allocation or the registration is ours. Both calls wait for the device.
        report("release host memory", unsafe {
            match self.is_registered {
                true => call_in!(&self.context, hipHostUnregister(host)),
                false => call_in!(&self.context, hipHostFree(host)),
            }
        });
    }
}
