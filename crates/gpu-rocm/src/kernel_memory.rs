//! Only the stack has a size on ROCm. The heap grows, and `printf` drains, by calls to the host.

use gpu_core::{Error, ErrorKind, KernelMemory, Result};
use hip_runtime_sys::{hipErrorInvalidValue, hipLimitStackSize};
use parking_lot::Mutex;

use crate::context::{Context, call_in};
use crate::error::is_status;

pub(crate) fn size(context: &Context, memory: KernelMemory) -> Result<Option<usize>> {
    if memory != KernelMemory::Stack {
        return Ok(None);
    }
    let mut bytes = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call_in!(context, hipDeviceGetLimit(&mut bytes, hipLimitStackSize))? };
    Ok(Some(bytes))
}

pub(crate) fn grow(context: &Context, memory: KernelMemory, bytes: usize) -> Result<()> {
    // Keeps a smaller request from undoing a larger one.
    static GROWING: Mutex<()> = Mutex::new(());
    let _alone = GROWING.lock();
    if size(context, memory)?.is_none_or(|now| bytes <= now) {
        return Ok(());
    }
    // SAFETY: it takes no pointer.
    let result = unsafe { call_in!(context, hipDeviceSetLimit(hipLimitStackSize, bytes)) };
    result.map_err(|error: Error| match is_status(&error, hipErrorInvalidValue) {
        true => error.restate(
            ErrorKind::InvalidArgument,
            format!("a stack of {bytes} bytes is more than this GPU gives a thread"),
        ),
        false => error,
    })
}
