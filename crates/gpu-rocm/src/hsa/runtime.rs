//! Checked calls into the HSA runtime.

use std::ffi::c_void;

use gpu_core::{Error, ErrorKind, Result};
use hsa_sys::*;

/// An initialised runtime whose functions behave as HSA's do.
pub(super) struct Runtime(pub(super) Hsa);

impl Runtime {
    /// # Safety
    ///
    /// The functions behave as HSA's do.
    pub(super) unsafe fn start(functions: Hsa) -> Result<Self> {
        let runtime = Self(functions);
        // SAFETY: it takes nothing. The runtime is never shut down, since HIP shares it.
        runtime.check("hsa_init", unsafe { (functions.hsa_init)() }).map_err(|error| {
            let message = "the HSA runtime cannot start. Check that /dev/kfd exists, and that \
                           this user may open it";
            // Not reclassified: with no driver, it says that it is out of resources.
            error.restate(ErrorKind::BackendUnavailable, message)
        })?;
        Ok(runtime)
    }

    pub(super) fn check(&self, function: &str, status: hsa_status_t) -> Result<()> {
        let kind = match status {
            HSA_STATUS_SUCCESS => return Ok(()),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES | HSA_STATUS_ERROR_INVALID_ALLOCATION => {
                ErrorKind::OutOfMemory
            }
            _ => ErrorKind::Driver,
        };
        let mut text = std::ptr::null();
        // SAFETY: the runtime leaves the pointer null, or sets it to a static string.
        let text = unsafe {
            (self.0.hsa_status_string)(status, &mut text);
            crate::error::text(text)
        };
        let (name, cause) = text.split_once(": ").unwrap_or((&text, "failed"));
        let error = Error::new(kind, format!("{function}: {}", cause.trim_end_matches('.')));
        Err(error.with_vendor_code(status.0.into(), name))
    }

    pub(super) fn agents(&self) -> Result<Vec<hsa_agent_t>> {
        let mut agents = Vec::<hsa_agent_t>::new();
        // SAFETY: the data is the list that `collect` expects.
        let status = unsafe { (self.0.hsa_iterate_agents)(collect, (&raw mut agents).cast()) };
        self.check("hsa_iterate_agents", status).map(|()| agents)
    }

    pub(super) fn pools(&self, agent: hsa_agent_t) -> Result<Vec<hsa_amd_memory_pool_t>> {
        let mut pools = Vec::<hsa_amd_memory_pool_t>::new();
        let data = (&raw mut pools).cast();
        // SAFETY: the data is the list that `collect` expects.
        let status = unsafe { (self.0.hsa_amd_agent_iterate_memory_pools)(agent, collect, data) };
        self.check("hsa_amd_agent_iterate_memory_pools", status).map(|()| pools)
    }

    /// An attribute of an agent, of at most 64 bytes.
    pub(super) fn agent_bytes(
        &self,
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
    ) -> Result<[u8; 64]> {
        let mut value = Answer([0; 64]);
        // SAFETY: the answer has room for every attribute that `hsa_sys` names.
        let status =
            unsafe { (self.0.hsa_agent_get_info)(agent, attribute, (&raw mut value).cast()) };
        self.check("hsa_agent_get_info", status).map(|()| value.0)
    }

    /// An attribute of an agent that is an integer or a handle.
    pub(super) fn agent_number(
        &self,
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
    ) -> Result<u64> {
        Ok(u64::from_le_bytes(self.agent_bytes(agent, attribute)?.as_chunks().0[0]))
    }

    /// An attribute of a pool, all of which are integers or flags.
    pub(super) fn pool_number(
        &self,
        pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_memory_pool_info_t,
    ) -> Result<u64> {
        let mut value = 0_u64;
        // SAFETY: no attribute is wider than the local, and ROCm's hosts are little-endian.
        let status = unsafe {
            (self.0.hsa_amd_memory_pool_get_info)(pool, attribute, (&raw mut value).cast())
        };
        self.check("hsa_amd_memory_pool_get_info", status).map(|()| value)
    }
}

#[repr(C, align(8))]
struct Answer([u8; 64]);

/// # Safety
///
/// `list` points to a `Vec<T>`.
unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller vouches for the pointer.
    unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
    HSA_STATUS_SUCCESS
}
