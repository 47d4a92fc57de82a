//! The safe API of [cudarc](https://docs.rs/cudarc) 0.19, on [gpu-runtime](gpu_runtime).
//!
//! A `[patch.crates-io]` puts it in cudarc's place. A program that was written for cudarc, such as
//! one that uses candle, then builds with no CUDA toolkit and runs on NVIDIA, on AMD and on the CPU.
//! `docs/candle.md` has the patch, and `docs/cudarc.md` lists what is covered and what differs.
//!
//! ```no_run
//! use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
//!
//! let context = CudaContext::new(0)?;
//! let source = r#"extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }"#;
//! let twice = context.load_module(cudarc::nvrtc::compile_ptx(source)?)?.load_function("twice")?;
//! let stream = context.default_stream();
//! let mut x = stream.clone_htod(&[1.0f32, 2.0])?;
//! let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (2, 1, 1), shared_mem_bytes: 0 };
//! unsafe { stream.launch_builder(&twice).arg(&mut x).launch(config)? };
//! assert_eq!(stream.clone_dtoh(&x)?, [2.0, 4.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How work is ordered
//!
//! gpu-runtime must know what each operation reads and writes, and cudarc's callers often do not say.
//! They pass a buffer as `&` to a kernel that writes it, or pass only its address. So a launch takes
//! the writes from the kernel's signature, and looks each address up among the slices whose
//! addresses have been asked for.

mod candle;
pub mod cublas;
pub mod curand;
mod devices;
pub mod driver;
mod error;
mod memory;
pub mod nccl;
pub mod nvrtc;
mod source;
mod warm_up;

/// The runtime beneath, for [`driver::CudaContext::device`].
pub use gpu_runtime;
