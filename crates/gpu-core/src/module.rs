use std::any::Any;

use crate::{Capability, DevicePtr, Error, Parameter, RawHandle, Result};

/// Compiled code, loaded on a device. It outlives its kernels and every launch of them.
///
/// Each load has its own variables, even of the same image.
///
/// # Safety
///
/// [`global`](Self::global) gives real, initialised memory.
pub unsafe trait Module: Any + Send + Sync {
    /// Finds a kernel by its symbol, which for C++ is the mangled name. Launching it needs no
    /// further loading, so never waits for other streams.
    ///
    /// # Errors
    ///
    /// [`UnknownSymbol`](crate::ErrorKind::UnknownSymbol) when there is none.
    fn kernel(&self, symbol: &str) -> Result<Box<dyn Kernel>>;

    /// Finds a `__device__` or `__constant__` variable by its symbol.
    ///
    /// # Errors
    ///
    /// [`UnknownSymbol`](crate::ErrorKind::UnknownSymbol) when there is none.
    fn global(&self, symbol: &str) -> Result<Global> {
        let _ = symbol;
        Err(Error::unsupported(Capability::ModuleGlobals))
    }
}

/// A variable in a [`Module`], which owns its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Global {
    /// Where it is.
    pub address: DevicePtr,
    /// Its size.
    pub bytes: usize,
}

impl Global {
    /// A variable of `bytes` at `address`.
    pub const fn new(address: DevicePtr, bytes: usize) -> Self {
        Self { address, bytes }
    }
}

/// The most that one kernel can be launched with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelLimits {
    /// Threads in a block, given its registers and `__launch_bounds__`.
    pub threads_per_block: u32,
    /// Bytes of dynamic shared memory in a block, given its static shared memory.
    pub dynamic_shared_memory: u32,
}

impl KernelLimits {
    /// Gathers the two figures.
    pub const fn new(threads_per_block: u32, dynamic_shared_memory: u32) -> Self {
        Self { threads_per_block, dynamic_shared_memory }
    }
}

/// One entry point of a [`Module`].
///
/// # Safety
///
/// Its limits and parameters are true.
pub unsafe trait Kernel: Any + Send + Sync {
    /// The most that it can be launched with.
    fn limits(&self) -> KernelLimits;

    /// The vendor's handle.
    fn raw(&self) -> RawHandle;

    /// Its parameters, as far as the driver knows them. The runtime asks only about prebuilt
    /// images, which come with no signatures.
    fn parameters(&self) -> Option<Vec<Parameter>> {
        None
    }

    /// How many blocks of `threads` threads and `shared_memory` dynamic bytes fit on one
    /// multiprocessor at once.
    fn resident_blocks(&self, threads: u32, shared_memory: u32) -> Result<u32> {
        let _ = (threads, shared_memory);
        Err(Error::unsupported(Capability::Occupancy))
    }
}
