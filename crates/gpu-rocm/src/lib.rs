//! The GPU contract on AMD's HIP and HSA runtimes.
