//! The GPU contract on AMD's HIP and HSA runtimes.

mod backend;
mod compiler;

pub use backend::RocmBackend;
