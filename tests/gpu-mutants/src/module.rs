use std::sync::Arc;

use gpu_core::{Capability, Global, Kernel, KernelLimits, Module, Parameter, RawHandle, Result};

use crate::strict::Kind;
use crate::token::Token;

pub(crate) struct WrappedModule {
    pub(crate) inner: Arc<dyn Module>,
    pub(crate) plan: Token,
}

impl Drop for WrappedModule {
    fn drop(&mut self) {
        self.plan.release_or_leak(&self.inner);
    }
}

// SAFETY: as for the device.
unsafe impl Module for WrappedModule {
    fn kernel(&self, symbol: &str) -> Result<Box<dyn Kernel>> {
        self.plan.call("Module::kernel")?;
        let (inner, plan) = (self.inner.kernel(symbol)?.into(), self.plan.child("kernel"));
        plan.note(|ledger| ledger.set_needs(plan.id, vec![self.plan.id]));
        Ok(Box::new(WrappedKernel { inner, plan }))
    }

    fn global(&self, symbol: &str) -> Result<Global> {
        self.plan.call("Module::global")?;
        self.plan.audit("Module::global", |_| self.plan.check_claims(Capability::ModuleGlobals))?;
        let global = self.inner.global(symbol)?;
        self.plan.note(|ledger| {
            ledger.add_block(&self.plan, global.address, global.bytes, Kind::Device)
        });
        Ok(global)
    }
}

pub(crate) struct WrappedKernel {
    pub(crate) inner: Arc<dyn Kernel>,
    pub(crate) plan: Token,
}

impl Drop for WrappedKernel {
    fn drop(&mut self) {
        self.plan.release_or_leak(&self.inner);
    }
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
        self.plan
            .audit("Kernel::resident_blocks", |_| self.plan.check_claims(Capability::Occupancy))?;
        self.inner.resident_blocks(threads, shared_memory)
    }
}
