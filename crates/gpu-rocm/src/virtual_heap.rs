//! The heap of virtual memory behind HIP 7's pools.
//!
//! It has three faults that reach us:
//!
//! - When the device refuses it a chunk, it frees a block that is still on its list, keeps the
//!   chunks that it has taken, and crashes later:
//!   <https://github.com/ROCm/rocm-systems/issues/11642>.
//! - It forgets a release threshold that was set before its first allocation, and then unmaps
//!   chunks early, which is reported to lose data:
//!   <https://github.com/ROCm/rocm-systems/issues/11690>,
//!   <https://github.com/ROCm/rocm-systems/issues/10943>.
//! - It maps new chunks for their owner alone, even if that has peers.
//!
//! A pool that can be exported has no such heap, so all of ours are made that way. What is here
//! serves the driver's own pools, which we cannot choose.

use gpu_core::{Error, ErrorKind, Result};
use parking_lot::{RwLock, RwLockReadGuard};

use crate::api::Api;
use crate::context::Context;

/// The heap takes the device's memory in pieces of this size.
const CHUNK: u64 = 32 << 20;

/// Held exclusively from the look at the free memory until the heap has taken its share.
static FREE_MEMORY: RwLock<()> = RwLock::new(());

/// Whether this HIP gives such a heap to a pool that cannot be exported.
pub(crate) fn exists(api: &Api) -> bool {
    api.version().0 >= 7
}

/// Hold this while taking device memory in any other way.
pub(crate) fn keep_out() -> RwLockReadGuard<'static, ()> {
    FREE_MEMORY.read()
}

/// Whether a pool that has held at most `bytes` can be trimmed, and so may be told to keep memory.
///
/// A pool has four heaps, each made on first need, and the first is an eighth of the device. A trim
/// stops at the first that has not been made, so what a later one keeps might never come back.
pub(crate) fn can_be_trimmed(context: &Context, bytes: u64) -> Result<bool> {
    Ok(bytes + CHUNK < context.memory_info()?.total / 8)
}

/// Calls `allocate`, which takes `bytes` from a heap, only if the device has every chunk that the
/// heap could ask for. If at first it does not, `trim` gives the heap's idle chunks back.
pub(crate) fn with_room<T>(
    context: &Context,
    bytes: usize,
    trim: impl FnOnce() -> Result<()>,
    allocate: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // A block is padded and need not start where a chunk does, so each end can cost one more.
    let needed = (bytes as u64).next_multiple_of(CHUNK) + 2 * CHUNK;
    let has_room = || Ok::<_, Error>(context.memory_info()?.free >= needed);
    let _alone = FREE_MEMORY.write();
    if has_room()? || trim().and_then(|()| has_room())? {
        return allocate();
    }
    let message = format!(
        "the driver's pool needs {needed} bytes to be free for this, since HIP 7 crashes after a \
         refusal. Other pools can use all that is free"
    );
    Err(Error::new(ErrorKind::OutOfMemory, message))
}
