use std::fmt;
use std::sync::OnceLock;

use gpu_core::{DevicePtr, Error, ErrorKind, PciAddress, Result};
use hsa_sys::{
    HSA_AGENT_INFO_DEVICE, HSA_DEVICE_TYPE_CPU, HSA_DEVICE_TYPE_GPU, Hsa, hsa_device_type_t,
    hsa_status_t,
};

use super::runtime::Runtime;
use super::{CpuAgent, GpuAgent, PoolMemory};
use crate::api::Api;

/// Every HSA agent and its pools, asked for once.
///
/// A pool that is missing, or whose query fails, is a `tracing` warning and a `None`.
pub struct AgentCache {
    runtime: Runtime,
    cpus: Vec<CpuAgent>,
    gpus: Vec<GpuAgent>,
}

impl AgentCache {
    /// The process's cache, built on first use from the installed runtime.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::BackendUnavailable`] when the runtime is missing or finds no driver.
    pub fn global() -> Result<&'static Self> {
        static CACHE: OnceLock<Result<AgentCache>> = OnceLock::new();
        // SAFETY: the functions are the real runtime's.
        let cache = CACHE.get_or_init(|| unsafe { Self::with_functions(Hsa::open()?) });
        cache.as_ref().map_err(Error::clone)
    }

    /// Builds a cache over other functions than the installed runtime's, as a test does.
    ///
    /// # Safety
    ///
    /// The functions treat their pointers as HSA's do, on any thread.
    pub unsafe fn with_functions(functions: Hsa) -> Result<Self> {
        // SAFETY: the caller vouches for them.
        let runtime = unsafe { Runtime::start(functions)? };
        let (mut cpus, mut gpus) = (Vec::new(), Vec::new());
        for agent in runtime.agents()? {
            match hsa_device_type_t(runtime.agent_number(agent, HSA_AGENT_INFO_DEVICE)? as u32) {
                HSA_DEVICE_TYPE_CPU => cpus.push(CpuAgent::describe(&runtime, agent)?),
                HSA_DEVICE_TYPE_GPU => gpus.push(agent),
                _ => {}
            }
        }
        let describe = |(index, agent)| GpuAgent::describe(&runtime, agent, index, &cpus);
        let gpus = gpus.into_iter().enumerate().map(describe).collect::<Result<_>>()?;
        Ok(Self { runtime, cpus, gpus })
    }

    /// Every CPU, in the runtime's order.
    pub fn cpus(&self) -> &[CpuAgent] {
        &self.cpus
    }

    /// Every GPU that `ROCR_VISIBLE_DEVICES` leaves, in the runtime's order.
    pub fn gpus(&self) -> &[GpuAgent] {
        &self.gpus
    }

    /// The GPU that the driver numbers `node_id`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownDevice`], naming the id, when no GPU has it.
    pub fn by_node_id(&self, node_id: u32) -> Result<&GpuAgent> {
        self.gpus.iter().find(|gpu| gpu.node_id == node_id).ok_or_else(|| {
            let known: Vec<_> = self.gpus.iter().map(|gpu| gpu.node_id).collect();
            unknown(format!("no GPU agent has node id {node_id}; the GPUs are nodes {known:?}"))
        })
    }

    /// The GPU at `address`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownDevice`], naming the address, when no GPU is there.
    pub fn by_pci_address(&self, address: PciAddress) -> Result<&GpuAgent> {
        let found = self.gpus.iter().find(|gpu| gpu.pci_address == Some(address));
        found.ok_or_else(|| unknown(format!("no GPU agent is at PCI address {address}")))
    }

    /// The GPU that is `rocm:index`. It is found by its PCI address, because HIP filters and
    /// reorders devices by variables that HSA ignores.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownDevice`], naming the index, when HIP has no such device.
    pub fn by_hip_device(&self, index: usize) -> Result<&GpuAgent> {
        let api = Api::get()?;
        self.by_pci_address(crate::info::pci_address(api, api.ordinal(index)?)?)
    }

    /// Allocates host memory on the CPU nearest to `gpu`, which `gpu` can then access.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] when there is no such pool, [`ErrorKind::InvalidArgument`] for 0
    /// bytes, and [`ErrorKind::OutOfMemory`].
    pub fn allocate_host(&self, gpu: &GpuAgent, bytes: usize) -> Result<PoolMemory<'_>> {
        let gpu = self.by_node_id(gpu.node_id)?;
        PoolMemory::allocate(&self.runtime, gpu, "standard", gpu.cpu_pool(), bytes)
    }

    /// Allocates memory for kernel arguments on the CPU nearest to `gpu`, which `gpu` can then
    /// access.
    ///
    /// # Errors
    ///
    /// As for [`allocate_host`](Self::allocate_host).
    pub fn allocate_kernarg(&self, gpu: &GpuAgent, bytes: usize) -> Result<PoolMemory<'_>> {
        let gpu = self.by_node_id(gpu.node_id)?;
        PoolMemory::allocate(&self.runtime, gpu, "kernarg", gpu.kernarg_pool(), bytes)
    }

    /// Lets `gpu` reach the memory at `address`.
    ///
    /// # Safety
    ///
    /// The memory is this runtime's, and alive.
    pub(crate) unsafe fn allow_access(&self, gpu: &GpuAgent, address: DevicePtr) -> Result<()> {
        let allow = self.runtime.0.hsa_amd_agents_allow_access;
        // SAFETY: the list has one agent, and the caller vouches for the memory.
        let status = unsafe { allow(1, &gpu.agent, std::ptr::null(), address.as_ptr()) };
        self.check("hsa_amd_agents_allow_access", status)
    }

    /// The status of a call into the same runtime, as a `Result`.
    pub(crate) fn check(&self, function: &str, status: hsa_status_t) -> Result<()> {
        self.runtime.check(function, status)
    }
}

fn unknown(message: String) -> Error {
    Error::new(ErrorKind::UnknownDevice, message)
}

impl fmt::Debug for AgentCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentCache").field("cpus", &self.cpus).field("gpus", &self.gpus).finish()
    }
}
