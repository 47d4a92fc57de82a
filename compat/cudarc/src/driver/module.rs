use std::sync::Arc;

use gpu_runtime::{Kernel, Module};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::sys::CUfunction_attribute::{self, *};
use super::{CudaContext, CudaStream, CudaView, CudaViewMut, Result, sys};
use crate::error::{Coded, count, invalid};
use crate::memory::Memory;
use crate::nvrtc::Ptx;

/// Kernels and variables, loaded on a device.
#[derive(Debug)]
pub struct CudaModule {
    module: Module,
    /// candle looks its kernel up for every operation.
    kernels: RwLock<FxHashMap<String, Kernel>>,
    /// Entries are never removed, and each is boxed so that views can borrow it.
    #[allow(clippy::redundant_allocation)]
    globals: Mutex<FxHashMap<String, Box<Arc<Memory>>>>,
}

/// A kernel, which keeps its module loaded.
#[derive(Clone, Debug)]
pub struct CudaFunction(pub(crate) Kernel);

impl CudaContext {
    /// Loads a module. One from [`compile_ptx`](crate::nvrtc::compile_ptx) or from our `cudaforge` is
    /// compiled for this device, or found in the disk cache. Real PTX and cubins need NVIDIA.
    pub fn load_module(self: &Arc<Self>, ptx: Ptx) -> Result<Arc<CudaModule>> {
        let module = ptx.load(self.device()).coded()?;
        Ok(Arc::new(CudaModule { module, kernels: RwLock::default(), globals: Mutex::default() }))
    }
}

impl CudaModule {
    /// Finds a kernel by its symbol or its C++ name.
    pub fn load_function(self: &Arc<Self>, name: &str) -> Result<CudaFunction> {
        if let Some(kernel) = self.kernels.read().get(name) {
            return Ok(CudaFunction(kernel.clone()));
        }
        let kernel = self.module.kernel(name).coded()?;
        self.kernels.write().insert(name.to_owned(), kernel.clone());
        Ok(CudaFunction(kernel))
    }

    /// The bytes of a `__device__` or `__constant__` variable.
    pub fn get_global<'a>(
        self: &'a Arc<Self>,
        name: &str,
        stream: &'a Arc<CudaStream>,
    ) -> Result<CudaViewMut<'a, u8>> {
        let (buffer, mut globals) = (self.module.global(name).coded()?, self.globals.lock());
        let memory =
            globals.entry(name.to_owned()).or_insert_with(|| Box::new(Memory::new(buffer)));
        // SAFETY: the box stays where it is until the module is dropped.
        let memory = unsafe { &*std::ptr::from_ref::<Arc<Memory>>(memory) };
        Ok(CudaViewMut(CudaView::new(memory, 0, memory.len(), stream)))
    }
}

impl CudaFunction {
    /// The vendor's handle, which is a CUDA function only on NVIDIA.
    pub fn cu_function(&self) -> sys::CUfunction {
        self.0.raw().as_ptr().cast()
    }

    /// One of its limits.
    pub fn get_attribute(&self, attribute: CUfunction_attribute) -> Result<i32> {
        let (limits, device) = (self.0.limits(), &self.0.device().info().limits);
        Ok(match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => limits.threads_per_block,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => limits.dynamic_shared_memory,
            CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => {
                device.shared_memory_per_block.saturating_sub(limits.dynamic_shared_memory)
            }
        } as i32)
    }

    /// Checks that it can have this much dynamic shared memory, which a launch then needs no step for.
    pub fn set_attribute(&self, attribute: CUfunction_attribute, value: i32) -> Result<()> {
        let (name, most) = (self.0.name(), self.0.limits().dynamic_shared_memory as usize);
        if attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES {
            return Err(invalid(format!("{attribute:?} cannot be set"))).coded();
        } else if count("the size", value).coded()? > most {
            let message =
                format!("`{name}` can have {most} bytes of dynamic shared memory, and not {value}");
            return Err(invalid(message)).coded();
        }
        Ok(())
    }

    /// The most threads in one of its blocks.
    pub fn max_threads_per_block(&self) -> Result<i32> {
        self.get_attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    }

    /// Its static shared memory.
    pub fn shared_size_bytes(&self) -> Result<i32> {
        self.get_attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    }

    /// How many such blocks fit on one multiprocessor at once.
    pub fn occupancy_max_active_blocks_per_multiprocessor(
        &self,
        block_size: u32,
        dynamic_smem_size: usize,
        _flags: Option<sys::CUoccupancy_flags>,
    ) -> Result<u32> {
        self.0.resident_blocks(block_size, dynamic_smem_size).coded()
    }

    /// The blocks that fill the device, and the size of block with which they have the most threads.
    /// `shared_memory` gives the dynamic bytes for a size, and a limit of 0 is none.
    pub fn occupancy_max_potential_block_size(
        &self,
        shared_memory: extern "C" fn(block_size: std::ffi::c_int) -> usize,
        _dynamic_smem_size: usize,
        block_size_limit: u32,
        _flags: Option<sys::CUoccupancy_flags>,
    ) -> Result<(u32, u32)> {
        let limits = self.0.limits();
        let asked = if block_size_limit == 0 { u32::MAX } else { block_size_limit };
        let (most, mut best) = (asked.min(limits.threads_per_block), (0, 0));
        for threads in (32..most).step_by(32).chain([most]) {
            let bytes = shared_memory(threads as i32);
            if bytes <= limits.dynamic_shared_memory as usize {
                best =
                    best.max((self.0.resident_blocks(threads, bytes).coded()? * threads, threads));
            }
        }
        let blocks = best.0.checked_div(best.1).unwrap_or(0);
        Ok((blocks * self.0.device().info().multiprocessors, best.1))
    }
}
