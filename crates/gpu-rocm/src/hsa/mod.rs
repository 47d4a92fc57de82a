//! The machine as the HSA runtime sees it: each GPU, the CPU nearest to it, and their memory pools.
//!
//! ```no_run
//! let agents = gpu_rocm::hsa::AgentCache::global()?;
//! let gpu = agents.by_hip_device(0)?;
//! if let Some(nearest) = &gpu.nearest_cpu {
//!     println!("{} is nearest to node {}", gpu.name, nearest.cpu.node_id);
//! }
//! let arguments = agents.allocate_kernarg(gpu, 256)?;
//! # Ok::<(), gpu_core::Error>(())
//! ```

mod agent;
mod cache;
mod memory;
mod pool;
mod runtime;

pub use agent::{CpuAgent, GpuAgent, NearestCpu};
pub use cache::AgentCache;
pub use memory::PoolMemory;
pub use pool::{Grain, Pool};
