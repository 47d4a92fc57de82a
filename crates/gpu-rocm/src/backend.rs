use std::sync::Arc;

use gpu_core::{Backend, Compiler, Device, DeviceInfo, Result};

use crate::api::Api;
use crate::device::RocmDevice;
use crate::{IpcEvents, Pools, info};

/// AMD GPUs, through HIP.
///
/// ```no_run
/// use gpu_core::Backend;
/// use gpu_rocm::{Pools, RocmBackend};
///
/// let device = RocmBackend::new().pools(Pools::Off).open(0)?;
/// println!("{}", device.info().architecture);
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct RocmBackend {
    pools: Option<Pools>,
    ipc_events: Option<IpcEvents>,
}

impl RocmBackend {
    /// The backend. Nothing is loaded until it is used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the pools, in place of the variable `GPU_ROCM_POOLS` (`hip`, the default, or `off`).
    #[must_use]
    pub fn pools(mut self, pools: Pools) -> Self {
        self.pools = Some(pools);
        self
    }

    /// Chooses the events that processes share, in place of the variable `GPU_ROCM_IPC_EVENTS`
    /// (`own`, the default, or `hip`).
    #[must_use]
    pub fn ipc_events(mut self, ipc_events: IpcEvents) -> Self {
        self.ipc_events = Some(ipc_events);
        self
    }

    fn describe(&self, api: &Api, index: usize) -> Result<DeviceInfo> {
        info::describe(api, index, self.pools.map_or_else(Pools::from_environment, Ok)?)
    }
}

impl Backend for RocmBackend {
    fn name(&self) -> &str {
        info::BACKEND
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let api = Api::get()?;
        (0..api.device_count()).map(|index| self.describe(api, index)).collect()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let api = Api::get()?;
        let ipc_events = self.ipc_events.map_or_else(IpcEvents::from_environment, Ok)?;
        Ok(Arc::new(RocmDevice::new(api, self.describe(api, index)?, ipc_events)?))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        crate::compiler::compiler(architecture)
    }
}
