//! What is particular to the CPU backend. `gpu-conformance` tests the contract.

mod kernels;
mod limits;
mod memory;
mod rig;
mod streams;
