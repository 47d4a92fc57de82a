use crate::sys::CUlimit;
use gpu_core::{Error, ErrorKind, KernelMemory, Result};
use parking_lot::Mutex;

use crate::context::Context;
use crate::error::Status;

fn limit(memory: KernelMemory) -> Result<CUlimit> {
    match memory {
        KernelMemory::Stack => Ok(CUlimit::CU_LIMIT_STACK_SIZE),
        KernelMemory::Heap => Ok(CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE),
        KernelMemory::Printf => Ok(CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE),
        _ => Err(Error::new(ErrorKind::Unsupported, format!("CUDA has no {memory}"))),
    }
}

pub(crate) fn size(context: &Context, memory: KernelMemory) -> Result<usize> {
    let limit = limit(memory)?;
    // SAFETY: the output is an integer.
    unsafe { context.get(|cu, out| (cu.cuCtxGetLimit)(out, limit)) }
}

pub(crate) fn grow(context: &Context, memory: KernelMemory, bytes: usize) -> Result<()> {
    // Keeps a smaller request from undoing a larger one. Several devices of ours can share a context.
    static GROWING: Mutex<()> = Mutex::new(());
    let (_alone, limit, now) = (GROWING.lock(), limit(memory)?, size(context, memory)?);
    if bytes <= now {
        return Ok(());
    }
    // SAFETY: it takes no pointer.
    let status = context.status(|cu| unsafe { (cu.cuCtxSetLimit)(limit, bytes) });
    let (kind, why) = match (status, memory) {
        (Status::INVALID_VALUE, KernelMemory::Stack) => {
            (ErrorKind::InvalidArgument, "a thread has at most 512 KiB of local memory")
        }
        (Status::INVALID_VALUE, _) => {
            (ErrorKind::InvalidOperation, "CUDA fixes its size once a kernel has used it")
        }
        _ => return status.check(context.driver),
    };
    Err(status.error_as(context.driver, kind, |_| {
        format!("the {memory} cannot grow from {now} to {bytes} bytes: {why}")
    }))
}
