use gpu_core::Result;
use hsa_sys::*;

use super::runtime::Runtime;

/// When one agent sees another's writes to a pool's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Grain {
    /// While kernels run.
    Fine,
    /// While kernels run, with every atomic acting at the scope of the system.
    ExtendedFine,
    /// Between kernels.
    Coarse,
}

/// A pool of global memory that allows allocation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pool {
    /// The runtime's handle.
    pub handle: hsa_amd_memory_pool_t,
    /// Its size in bytes.
    pub size: u64,
    /// The bytes that an allocation is rounded up to a multiple of.
    pub granule: u64,
    /// How coherent its memory is.
    pub grain: Grain,
}

/// The pools of one agent that the cache keeps.
#[derive(Clone, Copy, Default)]
pub(super) struct Pools {
    pub(super) standard: Option<Pool>,
    pub(super) kernarg: Option<Pool>,
}

impl Pools {
    /// Takes the first standard pool of the `preferred` grain, or else the first of any. A query
    /// that fails costs only the pools that it was about.
    pub(super) fn find(
        runtime: &Runtime,
        agent: hsa_agent_t,
        node_id: u32,
        preferred: Grain,
    ) -> Self {
        let warn = |error: &_| tracing::warn!(node_id, %error, "cannot query a memory pool");
        let mut found = Self::default();
        for handle in runtime.pools(agent).inspect_err(warn).unwrap_or_default() {
            match describe(runtime, handle).inspect_err(warn) {
                Ok(Some((pool, true))) => found.kernarg = found.kernarg.or(Some(pool)),
                Ok(Some((pool, false))) => {
                    let is_worse = |kept: Pool| kept.grain != preferred && pool.grain == preferred;
                    if found.standard.is_none_or(is_worse) {
                        found.standard = Some(pool);
                    }
                }
                Ok(None) | Err(_) => {}
            }
        }
        found
    }
}

/// The pool and whether it is for kernel arguments, if it is global and allows allocation.
fn describe(runtime: &Runtime, handle: hsa_amd_memory_pool_t) -> Result<Option<(Pool, bool)>> {
    let ask = |attribute| runtime.pool_number(handle, attribute);
    if ask(HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? != u64::from(HSA_AMD_SEGMENT_GLOBAL.0)
        || ask(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? == 0
    {
        return Ok(None);
    }
    let flags = ask(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?;
    let has = |flag: u32| flags & u64::from(flag) != 0;
    let grain = if has(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED) {
        Grain::ExtendedFine
    } else if has(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED) {
        Grain::Fine
    } else {
        Grain::Coarse
    };
    let size = ask(HSA_AMD_MEMORY_POOL_INFO_SIZE)?;
    let granule = ask(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE)?;
    let is_kernarg = has(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
    Ok(Some((Pool { handle, size, granule, grain }, is_kernarg)))
}
