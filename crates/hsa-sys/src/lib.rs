//! The parts of AMD's HSA runtime (ROCr) that `gpu-rocm` calls, loaded at run time.
//!
//! Names are those of `hsa.h` and `hsa_ext_amd.h`. Nothing is needed to build this crate.
//!
//! ```no_run
//! let hsa = hsa_sys::Hsa::open()?;
//! let status = unsafe { (hsa.hsa_init)() };
//! assert_eq!(status, hsa_sys::HSA_STATUS_SUCCESS);
//! # Ok::<(), gpu_core::Error>(())
//! ```
#![allow(non_camel_case_types)]

#[doc(hidden)]
pub mod abi;
mod search;

use std::ffi::{c_char, c_void};

use gpu_core::{ErrorKind, Library, Result};
pub use search::candidates;

declare! {
    enums {
        hsa_status_t: u32 {
            HSA_STATUS_SUCCESS = 0,
            HSA_STATUS_ERROR = 0x1000,
            HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
            HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
        }
        hsa_device_type_t: u32 {
            HSA_DEVICE_TYPE_CPU = 0,
            HSA_DEVICE_TYPE_GPU = 1,
        }
        hsa_agent_info_t: u32 {
            HSA_AGENT_INFO_NAME = 0,
            HSA_AGENT_INFO_DEVICE = 17,
            HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = 0xA004,
            HSA_AMD_AGENT_INFO_BDFID = 0xA006,
            HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F,
            HSA_AMD_AGENT_INFO_NEAREST_CPU = 0xA113,
        }
        hsa_signal_condition_t: u32 {
            HSA_SIGNAL_CONDITION_EQ = 0,
        }
        hsa_access_permission_t: u32 {
            HSA_ACCESS_PERMISSION_RO = 1,
            HSA_ACCESS_PERMISSION_RW = 3,
        }
        hsa_amd_segment_t: u32 {
            HSA_AMD_SEGMENT_GLOBAL = 0,
            HSA_AMD_SEGMENT_GROUP = 3,
        }
        hsa_amd_memory_pool_info_t: u32 {
            HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
            HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
            HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
        }
    }
    handles {}
    structs {
        hsa_agent_t { handle: u64, }
        hsa_amd_memory_pool_t { handle: u64, }
        hsa_signal_t { handle: u64, }
        hsa_amd_memory_access_desc_t { permissions: hsa_access_permission_t, agent_handle: hsa_agent_t, }
    }
    constants {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT: u32 = 1,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED: u32 = 2,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED: u32 = 4,
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED: u32 = 8,
    }
}

gpu_core::function_table! {
    /// The HSA runtime's functions. The fields are public, so a test can fill in its own. So
    /// that such tests keep building, further functions go in a table of their own.
    pub struct Hsa {
        required {
            fn hsa_init() -> hsa_status_t;
            fn hsa_status_string(status: hsa_status_t, text: *mut *const c_char) -> hsa_status_t;
            fn hsa_iterate_agents(
                visit: unsafe extern "C" fn(hsa_agent_t, *mut c_void) -> hsa_status_t,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_agent_get_info(
                agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_agent_iterate_memory_pools(
                agent: hsa_agent_t,
                visit: unsafe extern "C" fn(hsa_amd_memory_pool_t, *mut c_void) -> hsa_status_t,
                data: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_get_info(
                pool: hsa_amd_memory_pool_t, attribute: hsa_amd_memory_pool_info_t, value: *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_allocate(
                pool: hsa_amd_memory_pool_t, bytes: usize, flags: u32, address: *mut *mut c_void,
            ) -> hsa_status_t;
            fn hsa_amd_memory_pool_free(address: *mut c_void) -> hsa_status_t;
            fn hsa_amd_agents_allow_access(
                count: u32, agents: *const hsa_agent_t, flags: *const u32, address: *const c_void,
            ) -> hsa_status_t;
        }
        optional {}
    }
}

impl Hsa {
    /// Loads `libhsa-runtime64` from the first of its [`candidates`] that has it.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::BackendUnavailable`], with every path that was tried.
    pub fn open() -> Result<Self> {
        // SAFETY: the file is AMD's runtime, whose headers the signatures are checked against.
        unsafe { Self::load(&library()?) }
    }
}

gpu_core::function_table! {
    /// The HSA runtime's functions for signals.
    #[non_exhaustive]
    pub struct HsaSignals {
        required {
            fn hsa_signal_create(
                value: i64, count: u32, consumers: *const hsa_agent_t, signal: *mut hsa_signal_t,
            ) -> hsa_status_t;
            fn hsa_amd_signal_async_handler(
                signal: hsa_signal_t,
                condition: hsa_signal_condition_t,
                value: i64,
                handler: unsafe extern "C" fn(i64, *mut c_void) -> bool,
                data: *mut c_void,
            ) -> hsa_status_t;
        }
        optional {}
    }
}

gpu_core::function_table! {
    /// The HSA runtime's functions for virtual memory.
    #[non_exhaustive]
    pub struct HsaVirtualMemory {
        required {
            fn hsa_amd_vmem_set_access(
                address: *mut c_void, bytes: usize, access: *const hsa_amd_memory_access_desc_t, count: usize,
            ) -> hsa_status_t;
            fn hsa_amd_vmem_get_access(
                address: *mut c_void, permissions: *mut hsa_access_permission_t, agent: hsa_agent_t,
            ) -> hsa_status_t;
        }
        optional {}
    }
}

impl HsaVirtualMemory {
    /// Loads them as [`Hsa::open`] does, with the same errors.
    pub fn open() -> Result<Self> {
        // SAFETY: the file is AMD's runtime, whose headers the signatures are checked against.
        unsafe { Self::load(&library()?) }
    }
}

impl HsaSignals {
    /// Loads them as [`Hsa::open`] does, with the same errors.
    pub fn open() -> Result<Self> {
        // SAFETY: the file is AMD's runtime, whose headers the signatures are checked against.
        unsafe { Self::load(&library()?) }
    }
}

fn library() -> Result<Library> {
    let paths = candidates(&["libhsa-runtime64.so.1"]);
    let advice = "Install ROCm 6 or 7, or set ROCM_PATH to where it is.";
    // SAFETY: the file is AMD's runtime.
    unsafe { Library::open("the HSA runtime", paths, ErrorKind::BackendUnavailable, advice) }
}
