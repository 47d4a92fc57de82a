//! Which GPUs can reach virtual memory.
//!
//! A mapping is there only for the GPUs that it was granted to, whether or not they are peers, and
//! any other faults on it. Each of ours is granted to its owner when it is made, and to a peer
//! when a copy between the two first names it. So memory that no peer uses costs nothing more.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::OnceLock;

use gpu_core::{DevicePtr, Protection, Result};
use hip_runtime_sys::*;
use hsa_sys::*;
use parking_lot::Mutex;

use crate::address_range::location;
use crate::context::{Context, call_in};
use crate::hsa::AgentCache;

enum Kind {
    /// One whole mapping of ours.
    Own(Protection),
    /// A block of a pool that may have a [`virtual_heap`](crate::virtual_heap).
    HeapBlock,
}

struct Mapping {
    bytes: usize,
    kind: Kind,
    /// HIP's numbers for the GPUs that have it.
    granted: Vec<c_int>,
}

/// Those of every device, by address.
static MAPPINGS: Mutex<BTreeMap<u64, Mapping>> = Mutex::new(BTreeMap::new());

/// Grants a new mapping to the GPU that owns it.
///
/// # Safety
///
/// The range is one whole mapping, which lasts until it is [forgotten](forget).
pub(crate) unsafe fn grant_to_owner(
    owner: &Context,
    start: DevicePtr,
    bytes: usize,
    protection: Protection,
) -> Result<()> {
    // SAFETY: the caller vouches for the range.
    unsafe { grant(owner, start, bytes, protection)? };
    add(owner, start, bytes, Kind::Own(protection));
    Ok(())
}

/// Notes a block that HIP may have mapped for its owner alone.
///
/// # Safety
///
/// The block lasts until it is [forgotten](forget).
pub(crate) unsafe fn add_heap_block(owner: &Context, start: DevicePtr, bytes: usize) {
    add(owner, start, bytes, Kind::HeapBlock);
}

fn add(owner: &Context, start: DevicePtr, bytes: usize, kind: Kind) {
    MAPPINGS.lock().insert(start.0, Mapping { bytes, kind, granted: vec![owner.ordinal] });
}

/// Grants `gpu` the mapping that holds `address`, if we know of one. HIP sees to all other memory.
pub(crate) fn grant_to_peer(gpu: &Context, address: DevicePtr) -> Result<()> {
    let mut mappings = MAPPINGS.lock();
    if let Some((&start, mapping)) = mappings.range_mut(..=address.0).next_back()
        && address.0 - start < mapping.bytes as u64
        && !mapping.granted.contains(&gpu.ordinal)
    {
        // SAFETY: a mapping is forgotten before it is undone, and we hold the lock.
        unsafe {
            match mapping.kind {
                Kind::Own(protection) => grant(gpu, DevicePtr(start), mapping.bytes, protection)?,
                Kind::HeapBlock => grant_heap_block(gpu, DevicePtr(start))?,
            }
        }
        mapping.granted.push(gpu.ordinal);
    }
    Ok(())
}

/// Call before the mapping at `start` is undone, which takes it from every GPU.
pub(crate) fn forget(start: DevicePtr) {
    MAPPINGS.lock().remove(&start.0);
}

/// # Safety
///
/// The range is one whole mapping.
unsafe fn grant(
    gpu: &Context,
    start: DevicePtr,
    bytes: usize,
    protection: Protection,
) -> Result<()> {
    let (flags, permissions) = match protection {
        Protection::ReadOnly => (hipMemAccessFlagsProtRead, HSA_ACCESS_PERMISSION_RO),
        Protection::ReadWrite => (hipMemAccessFlagsProtReadWrite, HSA_ACCESS_PERMISSION_RW),
    };
    if gpu.api.version().0 < 7 {
        let access = hipMemAccessDesc { location: location(gpu.ordinal), flags };
        // SAFETY: the caller vouches for the range.
        return unsafe { call_in!(gpu, hipMemSetAccess(start.as_ptr(), bytes, &access, 1)) };
    }
    // HIP 7 compares the size with those of the range's other mappings, in no fixed order, and
    // refuses at random when they differ: https://github.com/ROCm/rocm-systems/pull/2451. All that
    // it does after that check is this call.
    let (hsa, agents) = (hsa()?, AgentCache::global()?);
    let agent_handle = agents.by_hip_device(gpu.ordinal as usize)?.agent;
    let access = hsa_amd_memory_access_desc_t { permissions, agent_handle };
    let _admitted = crate::exit::CALLS.admit()?;
    // SAFETY: the caller vouches for the range.
    let status = unsafe { (hsa.hsa_amd_vmem_set_access)(start.as_ptr(), bytes, &access, 1) };
    agents.check("hsa_amd_vmem_set_access", status)
}

/// # Safety
///
/// A live block of a pool starts at `start`.
unsafe fn grant_heap_block(gpu: &Context, start: DevicePtr) -> Result<()> {
    let (hsa, agents) = (hsa()?, AgentCache::global()?);
    let (gpu, mut now) = (agents.by_hip_device(gpu.ordinal as usize)?, HSA_ACCESS_PERMISSION_RW);
    let _admitted = crate::exit::CALLS.admit()?;
    // SAFETY: the first call only looks the address up, and the caller vouches for the block.
    unsafe {
        match (hsa.hsa_amd_vmem_get_access)(start.as_ptr(), &mut now, gpu.agent) {
            // This takes in the chunks that follow the first with no gap, as the block's all do.
            HSA_STATUS_SUCCESS => agents.allow_access(gpu, start),
            // The block is a plain allocation, and that call would take it from the other peers.
            _ => Ok(()),
        }
    }
}

fn hsa() -> Result<&'static HsaVirtualMemory> {
    static HSA: OnceLock<Result<HsaVirtualMemory>> = OnceLock::new();
    HSA.get_or_init(HsaVirtualMemory::open).as_ref().map_err(Clone::clone)
}
