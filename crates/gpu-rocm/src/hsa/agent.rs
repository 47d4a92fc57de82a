use gpu_core::{PciAddress, Result};
use hsa_sys::*;

use super::pool::{Grain, Pool, Pools};
use super::runtime::Runtime;

/// One CPU socket, or one memory node of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CpuAgent {
    /// The runtime's handle.
    pub agent: hsa_agent_t,
    /// The processor's name.
    pub name: String,
    /// The driver's number for it.
    pub node_id: u32,
    /// Its standard pool: global, not for kernel arguments, and fine-grained where there is a choice.
    pub pool: Option<Pool>,
    /// Its pool for kernel arguments.
    pub kernarg_pool: Option<Pool>,
}

/// The CPU whose memory a GPU reaches fastest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NearestCpu {
    /// The CPU.
    pub cpu: CpuAgent,
    /// Whether the runtime did not say, so that this is just the first CPU.
    pub is_fallback: bool,
}

/// One GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuAgent {
    /// The runtime's handle.
    pub agent: hsa_agent_t,
    /// The processor's name, such as `gfx942`.
    pub name: String,
    /// Its place among the GPU agents. HIP's index differs once `HIP_VISIBLE_DEVICES` is set.
    pub index: usize,
    /// The driver's number for it.
    pub node_id: u32,
    /// Where it sits on the bus.
    pub pci_address: Option<PciAddress>,
    /// The CPU nearest to it; `None` only when there is no CPU agent.
    pub nearest_cpu: Option<NearestCpu>,
    /// Its standard pool: global, and coarse-grained where there is a choice.
    pub pool: Option<Pool>,
}

impl CpuAgent {
    pub(super) fn describe(runtime: &Runtime, agent: hsa_agent_t) -> Result<Self> {
        let (name, node_id) = identify(runtime, agent)?;
        let pools = Pools::find(runtime, agent, node_id, Grain::Fine);
        let pool = expected(pools.standard, node_id, "standard");
        let kernarg_pool = expected(pools.kernarg, node_id, "kernarg");
        Ok(Self { agent, name, node_id, pool, kernarg_pool })
    }
}

impl GpuAgent {
    pub(super) fn describe(
        runtime: &Runtime,
        agent: hsa_agent_t,
        index: usize,
        cpus: &[CpuAgent],
    ) -> Result<Self> {
        let (name, node_id) = identify(runtime, agent)?;
        let pci_address = pci_address(runtime, agent)
            .inspect_err(|error| tracing::warn!(node_id, %error, "a GPU has no PCI address"))
            .ok();
        let nearest_cpu = nearest_cpu(runtime, agent, node_id, cpus);
        let pool = Pools::find(runtime, agent, node_id, Grain::Coarse).standard;
        let pool = expected(pool, node_id, "standard");
        Ok(Self { agent, name, index, node_id, pci_address, nearest_cpu, pool })
    }

    /// The standard pool of the nearest CPU.
    pub fn cpu_pool(&self) -> Option<Pool> {
        self.nearest_cpu.as_ref()?.cpu.pool
    }

    /// The kernarg pool of the nearest CPU.
    pub fn kernarg_pool(&self) -> Option<Pool> {
        self.nearest_cpu.as_ref()?.cpu.kernarg_pool
    }
}

fn identify(runtime: &Runtime, agent: hsa_agent_t) -> Result<(String, u32)> {
    let name = runtime.agent_bytes(agent, HSA_AGENT_INFO_NAME)?;
    let name = String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default());
    Ok((name.into(), runtime.agent_number(agent, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)? as u32))
}

fn expected(pool: Option<Pool>, node_id: u32, kind: &str) -> Option<Pool> {
    if pool.is_none() {
        tracing::warn!(node_id, "an agent has no {kind} memory pool");
    }
    pool
}

fn pci_address(runtime: &Runtime, agent: hsa_agent_t) -> Result<PciAddress> {
    let domain = runtime.agent_number(agent, HSA_AMD_AGENT_INFO_DOMAIN)? as u32;
    let [slot, bus, ..] = runtime.agent_number(agent, HSA_AMD_AGENT_INFO_BDFID)?.to_le_bytes();
    Ok(PciAddress { domain, bus, device: slot >> 3, function: slot & 7 })
}

fn nearest_cpu(
    runtime: &Runtime,
    gpu: hsa_agent_t,
    node_id: u32,
    cpus: &[CpuAgent],
) -> Option<NearestCpu> {
    // The query fails before ROCm 6, and can succeed with a null handle.
    let answer = runtime.agent_number(gpu, HSA_AMD_AGENT_INFO_NEAREST_CPU).ok();
    if let Some(cpu) = cpus.iter().find(|cpu| Some(cpu.agent.handle) == answer) {
        return Some(NearestCpu { cpu: cpu.clone(), is_fallback: false });
    }
    let first = cpus.first();
    let fallback = first.map(|cpu| cpu.node_id);
    tracing::warn!(node_id, ?fallback, "the runtime does not say which CPU is nearest to a GPU");
    first.map(|cpu| NearestCpu { cpu: cpu.clone(), is_fallback: true })
}
