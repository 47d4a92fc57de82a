use std::fmt;
use std::ptr::{NonNull, null, null_mut};

use gpu_core::{Error, ErrorKind, Result};

use super::runtime::Runtime;
use super::{GpuAgent, Pool};
use crate::error::report;
use crate::memory::check_size;

/// Pinned host memory from an HSA pool, at one address for the host and a GPU. It is freed when
/// dropped, so keep it until the GPU has finished with it.
pub struct PoolMemory<'cache> {
    runtime: &'cache Runtime,
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: it owns its pages, and the runtime frees them from any thread.
unsafe impl Send for PoolMemory<'_> {}
// SAFETY: a shared reference gives only the address and the size.
unsafe impl Sync for PoolMemory<'_> {}

impl<'cache> PoolMemory<'cache> {
    pub(super) fn allocate(
        runtime: &'cache Runtime,
        gpu: &GpuAgent,
        kind: &str,
        pool: Option<Pool>,
        bytes: usize,
    ) -> Result<Self> {
        let pool = pool.ok_or_else(|| {
            let message = format!("GPU node {} has no {kind} pool on a CPU", gpu.node_id);
            Error::new(ErrorKind::Unsupported, message)
        })?;
        if bytes == 0 {
            return Err(Error::new(ErrorKind::InvalidArgument, "cannot allocate 0 bytes"));
        }
        check_size(bytes)?;
        let mut address = null_mut();
        // SAFETY: the pool is this runtime's, and the pointer is to a local.
        let status = unsafe {
            (runtime.0.hsa_amd_memory_pool_allocate)(pool.handle, bytes, 0, &mut address)
        };
        runtime.check("hsa_amd_memory_pool_allocate", status)?;
        let start = NonNull::new(address.cast())
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the pool gave no memory"))?;
        let memory = Self { runtime, start, bytes };
        // SAFETY: the list has one agent, and the allocation is alive.
        let status =
            unsafe { (runtime.0.hsa_amd_agents_allow_access)(1, &gpu.agent, null(), address) };
        runtime.check("hsa_amd_agents_allow_access", status).map(|()| memory)
    }

    /// The first byte.
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.start
    }

    /// The bytes that were asked for.
    pub fn size(&self) -> usize {
        self.bytes
    }
}

impl fmt::Debug for PoolMemory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolMemory")
            .field("start", &self.start)
            .field("bytes", &self.bytes)
            .finish()
    }
}

impl Drop for PoolMemory<'_> {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours.
        let status =
            unsafe { (self.runtime.0.hsa_amd_memory_pool_free)(self.start.as_ptr().cast()) };
        report("free pool memory", self.runtime.check("hsa_amd_memory_pool_free", status));
    }
}
