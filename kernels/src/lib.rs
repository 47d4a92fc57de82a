//! The kernel sources that the conformance suite, the benchmarks and the examples share.
//!
//! They are a crate so that they survive `cargo package`. They are test data, and all but
//! [`SUITE`] and [`GLOBALS`] may change.
#![doc(hidden)]

pub mod dialect;
pub mod intrinsics;

/// The kernels that the conformance suite runs on every backend.
pub const SUITE: &str = include_str!("../suite.cu");
/// The conformance suite's module variables.
pub const GLOBALS: &str = include_str!("../globals.cu");
/// The kernels of the `decode` example's transformer.
pub const DECODE: &str = include_str!("../decode.cu");
/// The benchmarks' kernels.
pub const BENCH: &str = include_str!("../bench.cu");
