use std::sync::Arc;

use gpu_core::{Backend, Compiler, Device, DeviceInfo, Error, ErrorKind, Result};

use crate::api::Api;
use crate::device::RocmDevice;
use crate::info;

/// Where stream-ordered allocations come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pools {
    /// HIP's memory pools, where the device has them.
    Hip,
    /// Not from HIP's pools: devices do not claim them, and the runtime pools plain `hipMalloc`.
    Off,
}

impl Pools {
    fn from_environment() -> Result<Self> {
        let value = std::env::var_os("GPU_ROCM_POOLS").unwrap_or_default();
        match value.to_str() {
            Some("" | "on") => Ok(Self::Hip),
            Some("off") => Ok(Self::Off),
            _ => {
                let message = format!("GPU_ROCM_POOLS is {value:?}: it must be `on` or `off`");
                Err(Error::new(ErrorKind::InvalidArgument, message))
            }
        }
    }
}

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
}

impl RocmBackend {
    /// The backend. Nothing is loaded until it is used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the pools, in place of the variable `GPU_ROCM_POOLS` (`on`, the default, or `off`).
    #[must_use]
    pub fn pools(mut self, pools: Pools) -> Self {
        self.pools = Some(pools);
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
        Ok(Arc::new(RocmDevice::new(api, self.describe(api, index)?)?))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        crate::compiler::compiler(architecture)
    }
}
