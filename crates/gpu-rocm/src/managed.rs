use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::time::Duration;

use gpu_core::support::poll;
use gpu_core::{
    Advice, Attachment, DevicePtr, ErrorKind, Location, ManagedBuffer, Memory, Result, Stream,
    downcast,
};
use hip_runtime_sys::*;

use crate::context::{Context, call_in, query_in};
use crate::host_function;
use crate::memory::{DeviceMemory, Origin, allocated, check_size};
use crate::stream::RocmStream;

/// The first query of an idle stream can say that it is busy, so it is asked for this long.
const SETTLE: Duration = Duration::from_micros(100);

pub(crate) struct RocmManagedBuffer {
    context: Arc<Context>,
    memory: DeviceMemory,
}

impl RocmManagedBuffer {
    pub(crate) fn allocate(
        context: &Arc<Context>,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Result<Self> {
        check_size(bytes)?;
        let mut address = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipMallocManaged(&mut address, bytes, flags(attachment)))? };
        let memory = DeviceMemory::adopt(context, allocated(address)?, bytes, Origin::Allocated);
        Ok(Self { context: context.clone(), memory })
    }

    fn ordinal(&self, location: Location) -> i32 {
        if location == Location::Host { hipCpuDeviceId } else { self.context.ordinal }
    }
}

fn flags(attachment: Attachment<'_>) -> u32 {
    match attachment {
        Attachment::Global => hipMemAttachGlobal,
        Attachment::Host => hipMemAttachHost,
        Attachment::Stream(_) => hipMemAttachSingle,
    }
}

/// A hint that the system cannot follow is no failure.
fn as_hint(result: Result<()>) -> Result<()> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument) =>
        {
            tracing::debug!(%error, "HIP does not follow a managed-memory hint");
            Ok(())
        }
        other => other,
    }
}

// SAFETY: managed allocations are distinct and page-aligned.
unsafe impl Memory for RocmManagedBuffer {
    fn address(&self) -> DevicePtr {
        self.memory.address()
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.address().as_ptr())
    }
}

// SAFETY: on ROCm the host can use managed memory at any time, whatever its attachment.
unsafe impl ManagedBuffer for RocmManagedBuffer {
    unsafe fn attach(&self, stream: &dyn Stream, attachment: Attachment<'_>) -> Result<()> {
        let stream = downcast::<RocmStream>(stream)?.raw;
        let (address, flags) = (self.address().as_ptr(), flags(attachment));
        // SAFETY: the buffer is alive, and a length of 0 means all of it.
        as_hint(unsafe {
            call_in!(&self.context, hipStreamAttachMemAsync(stream, address, 0, flags))
        })
    }

    unsafe fn prefetch(
        &self,
        stream: &dyn Stream,
        range: Range<usize>,
        to: Location,
    ) -> Result<()> {
        let stream = downcast::<RocmStream>(stream)?.raw;
        // HIP's prefetch blocks the host until the thread that runs host functions has done the move.
        if host_function::any_unfinished() {
            return Ok(());
        }
        // SAFETY: the stream is alive.
        let query = || unsafe { query_in!(&self.context, hipStreamQuery(stream)) };
        // It also waits for the stream's earlier work. Behind such work, a move to the device
        // starts early instead, and a move to the host is left to page faults.
        let stream = match (poll::within(SETTLE, query)?, to) {
            (true, _) => stream,
            (false, Location::Device) => self.context.side_stream()?,
            (false, _) => return Ok(()),
        };
        let (start, to) = (self.address().offset(range.start).as_ptr(), self.ordinal(to));
        // SAFETY: the range is within the buffer, and moving pages never changes their contents.
        as_hint(unsafe {
            call_in!(&self.context, hipMemPrefetchAsync(start, range.len(), to, stream))
        })
    }

    fn advise(&self, range: Range<usize>, advice: Advice) -> Result<()> {
        let give = |advice, location| {
            let (start, at) = (self.address().offset(range.start).as_ptr(), self.ordinal(location));
            // SAFETY: HIP checks the range, and advice never changes the contents.
            as_hint(unsafe {
                call_in!(&self.context, hipMemAdvise(start, range.len(), advice, at))
            })
        };
        match advice {
            Advice::ReadMostly => give(hipMemAdviseSetReadMostly, Location::Device),
            Advice::PreferredLocation(at) => give(hipMemAdviseSetPreferredLocation, at),
            Advice::AccessedBy(from) => give(hipMemAdviseSetAccessedBy, from),
            // `UnsetAccessedBy` is left out: it can take away the mapping that a GPU without
            // page-fault retry depends on.
            Advice::Reset => give(hipMemAdviseUnsetReadMostly, Location::Device)
                .and_then(|()| give(hipMemAdviseUnsetPreferredLocation, Location::Device)),
            _ => Ok(()),
        }
    }
}
