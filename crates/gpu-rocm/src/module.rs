use std::ffi::c_int;
use std::sync::Arc;

use gpu_core::support::look_up;
use gpu_core::{
    DeviceInfo, DevicePtr, Error, ErrorKind, Global, Kernel, KernelLimits, Module, RawHandle,
    Result,
};
use hip_runtime_sys::*;

use crate::context::{Context, call_in};
use crate::error::report;

/// HIP reads this much of a bundle, however short it is.
const HEADER_BYTES: usize = 4096;

pub(crate) struct RocmModule {
    context: Arc<Context>,
    raw: hipModule_t,
    shared_memory_per_block: u32,
    /// HIP goes on reading the image after loading it, and needs it aligned.
    _image: Box<[u64]>,
}

impl RocmModule {
    /// # Safety
    ///
    /// An image in a known format is trusted.
    pub(crate) unsafe fn load(
        context: &Arc<Context>,
        info: &DeviceInfo,
        image: &[u8],
    ) -> Result<Self> {
        crate::image::check(image)?;
        let mut words = vec![0_u64; image.len().max(HEADER_BYTES).div_ceil(8)].into_boxed_slice();
        // SAFETY: the words have room for the bytes.
        unsafe { words.as_mut_ptr().cast::<u8>().copy_from(image.as_ptr(), image.len()) };
        let mut raw = hipModule_t::default();
        // SAFETY: the image is whole and trusted, and outlives the module.
        unsafe { call_in!(context, hipModuleLoadData(&mut raw, words.as_ptr().cast())) }.map_err(
            |error| {
                let what = format!("the image does not load on {}", info.architecture);
                error.reclassify(ErrorKind::InvalidImage, &what)
            },
        )?;
        crate::exit::CALLS.renew_handler();
        let shared_memory_per_block = info.limits.shared_memory_per_block;
        Ok(Self { context: context.clone(), raw, shared_memory_per_block, _image: words })
    }
}

// SAFETY: HIP gives the address and size of the loaded variable.
unsafe impl Module for RocmModule {
    fn kernel(&self, symbol: &str) -> Result<Box<dyn Kernel>> {
        let (context, mut raw) = (&self.context, hipFunction_t::default());
        // SAFETY: the module is alive, and the pointers are to locals.
        look_up("kernel", symbol, |name| unsafe {
            call_in!(context, hipModuleGetFunction(&mut raw, self.raw, name.as_ptr()))
        })?;
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the function is alive, and the pointer is to a local.
            unsafe { call_in!(context, hipFuncGetAttribute(&mut value, attribute, raw))? };
            Ok::<_, Error>(value.max(0).unsigned_abs())
        };
        let static_bytes = attribute(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let limits = KernelLimits::new(
            attribute(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            self.shared_memory_per_block.saturating_sub(static_bytes),
        );
        Ok(Box::new(RocmKernel { context: context.clone(), raw, limits }))
    }

    fn global(&self, symbol: &str) -> Result<Global> {
        let (mut address, mut bytes) = (std::ptr::null_mut(), 0);
        // SAFETY: the module is alive, and the pointers are to locals.
        look_up("variable", symbol, |name| unsafe {
            call_in!(
                &self.context,
                hipModuleGetGlobal(&mut address, &mut bytes, self.raw, name.as_ptr())
            )
        })?;
        Ok(Global::new(DevicePtr::from_ptr(address), bytes))
    }
}

impl Drop for RocmModule {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and has outlived its launches.
        report("unload a module", unsafe { call_in!(&self.context, hipModuleUnload(self.raw)) });
    }
}

pub(crate) struct RocmKernel {
    context: Arc<Context>,
    pub(crate) raw: hipFunction_t,
    limits: KernelLimits,
}

// SAFETY: the limits are those in the code object.
unsafe impl Kernel for RocmKernel {
    fn limits(&self) -> KernelLimits {
        self.limits
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self.raw.0)
    }

    fn resident_blocks(&self, threads: u32, shared_memory: u32) -> Result<u32> {
        let KernelLimits { threads_per_block, dynamic_shared_memory, .. } = self.limits;
        if threads == 0 || threads > threads_per_block || shared_memory > dynamic_shared_memory {
            return Ok(0);
        }
        let mut blocks = 0;
        // SAFETY: the function is alive, and the pointer is to a local.
        unsafe {
            call_in!(
                &self.context,
                hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    self.raw,
                    threads as c_int,
                    shared_memory as usize,
                )
            )?;
        }
        Ok(blocks.max(0).unsigned_abs())
    }
}
