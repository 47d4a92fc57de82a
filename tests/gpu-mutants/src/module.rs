use std::sync::Arc;

use gpu_core::{Global, Kernel, KernelLimits, Module, Parameter, RawHandle, Result};

use crate::plan::Token;

pub(crate) struct WrappedModule {
    pub(crate) inner: Arc<dyn Module>,
    pub(crate) plan: Token,
}

// SAFETY: as for the device.
unsafe impl Module for WrappedModule {
    fn kernel(&self, symbol: &str) -> Result<Box<dyn Kernel>> {
        self.plan.call("Module::kernel")?;
        Ok(Box::new(WrappedKernel {
            inner: self.inner.kernel(symbol)?,
            plan: self.plan.token("kernel"),
        }))
    }

    fn global(&self, symbol: &str) -> Result<Global> {
        self.plan.call("Module::global")?;
        self.inner.global(symbol)
    }
}

pub(crate) struct WrappedKernel {
    pub(crate) inner: Box<dyn Kernel>,
    plan: Token,
}

// SAFETY: as for the device.
unsafe impl Kernel for WrappedKernel {
    fn limits(&self) -> KernelLimits {
        self.inner.limits()
    }

    fn raw(&self) -> RawHandle {
        self.inner.raw()
    }

    fn parameters(&self) -> Option<Vec<Parameter>> {
        self.inner.parameters()
    }

    fn resident_blocks(&self, threads: u32, shared_memory: u32) -> Result<u32> {
        self.plan.call("Kernel::resident_blocks")?;
        self.inner.resident_blocks(threads, shared_memory)
    }
}
