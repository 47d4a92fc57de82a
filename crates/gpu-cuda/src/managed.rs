use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::sys::CUmem_advise::*;
use crate::sys::{CUdevice, CUmemAttach_flags};
use gpu_core::{
    Advice, Attachment, Capability, DevicePtr, Location, ManagedBuffer, Memory, Result, Stream,
    downcast,
};

use crate::api::Driver;
use crate::context::Context;
use crate::error::Status;
use crate::memory::{CudaMemory, too_large};
use crate::stream::CudaStream;

pub(crate) struct CudaManaged(CudaMemory);

fn flags(attachment: Attachment<'_>) -> u32 {
    (match attachment {
        Attachment::Global => CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL,
        Attachment::Host => CUmemAttach_flags::CU_MEM_ATTACH_HOST,
        Attachment::Stream(_) => CUmemAttach_flags::CU_MEM_ATTACH_SINGLE,
    }) as u32
}

impl CudaManaged {
    pub(crate) fn new(
        context: &Arc<Context>,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Result<Self> {
        // SAFETY: the output is an address.
        let address =
            unsafe { context.get(|cu, out| (cu.cuMemAllocManaged)(out, bytes, flags(attachment))) };
        Ok(Self(CudaMemory::owning(context, address.map_err(too_large)?)))
    }

    fn processor(&self, location: Location) -> CUdevice {
        const HOST: CUdevice = -1;
        if location == Location::Host { HOST } else { self.0.context.device }
    }

    /// Gives a hint, which Jetson and WSL cannot follow.
    fn hint(&self, call: impl FnOnce(&Driver) -> Status) -> Result<()> {
        let context = &self.0.context;
        if !context.info.capabilities.has(Capability::ConcurrentManagedAccess) {
            return Ok(());
        }
        match context.status(call) {
            Status::INVALID_DEVICE | Status::NOT_SUPPORTED => Ok(()),
            status => status.check(context.driver),
        }
    }
}

// SAFETY: as for `CudaMemory`.
unsafe impl Memory for CudaManaged {
    fn address(&self) -> DevicePtr {
        self.0.address()
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.address().as_ptr())
    }
}

// SAFETY: the contract's attachments are CUDA's.
unsafe impl ManagedBuffer for CudaManaged {
    unsafe fn attach(&self, stream: &dyn Stream, attachment: Attachment<'_>) -> Result<()> {
        // The legacy stream stands for all streams, so the driver attaches nothing to it alone.
        let attachment = match attachment {
            Attachment::Stream(_) if downcast::<CudaStream>(stream)?.is_legacy() => {
                Attachment::Global
            }
            other => other,
        };
        let stream = CudaStream::handle(stream)?;
        // SAFETY: the caller keeps the buffer alive. A length of 0 means all of it.
        self.0.context.call(|cu| unsafe {
            (cu.cuStreamAttachMemAsync)(stream, self.address().0, 0, flags(attachment))
        })
    }

    unsafe fn prefetch(
        &self,
        stream: &dyn Stream,
        range: Range<usize>,
        to: Location,
    ) -> Result<()> {
        let (stream, start) = (CudaStream::handle(stream)?, self.address().offset(range.start));
        // SAFETY: the caller keeps the buffer alive.
        self.hint(|cu| unsafe {
            (cu.cuMemPrefetchAsync)(start.0, range.len(), self.processor(to), stream)
        })
    }

    fn advise(&self, range: Range<usize>, advice: Advice) -> Result<()> {
        let start = self.address().offset(range.start);
        let steps: &[_] = match advice {
            Advice::ReadMostly => &[(CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Device)],
            Advice::PreferredLocation(at) => &[(CU_MEM_ADVISE_SET_PREFERRED_LOCATION, at)],
            Advice::AccessedBy(by) => &[(CU_MEM_ADVISE_SET_ACCESSED_BY, by)],
            Advice::Reset => &[
                (CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Device),
                (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Device),
                (CU_MEM_ADVISE_UNSET_ACCESSED_BY, Location::Device),
                (CU_MEM_ADVISE_UNSET_ACCESSED_BY, Location::Host),
            ],
            _ => &[],
        };
        steps.iter().try_for_each(|&(advice, location)| {
            // SAFETY: advice changes no contents, and the driver checks the range.
            self.hint(|cu| unsafe {
                (cu.cuMemAdvise)(start.0, range.len(), advice, self.processor(location))
            })
        })
    }
}
