//! The parts of HIP and hiprtc that `gpu-rocm` calls, for ROCm 6 and 7, loaded at run time.
//!
//! Names are those of `hip_runtime_api.h` and `hiprtc.h`. Nothing is needed to build this crate, and
//! the two libraries load separately, so compiling needs no driver and running needs no compiler.
//!
//! ```no_run
//! let hip = hip_runtime_sys::Hip::open()?;
//! let mut devices = 0;
//! let status = unsafe { (hip.hipGetDeviceCount)(&mut devices) };
//! assert_eq!(status, hip_runtime_sys::hipSuccess);
//! # Ok::<(), gpu_core::Error>(())
//! ```
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

mod functions;
pub mod hiprtc;
mod types;

pub use functions::Hip;
pub use types::*;
