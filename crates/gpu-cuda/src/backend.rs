use std::sync::Arc;

use gpu_core::{Backend, Compiler, Device, DeviceInfo, Error, ErrorKind, Result};

use crate::api::{Driver, driver, output};
use crate::built_in::BuiltIns;
use crate::compiler::Purpose;
use crate::context::Context;
use crate::device::CudaDevice;
use crate::info::describe;
use crate::version::Version;

/// NVIDIA's GPUs, under the name `cuda`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CudaBackend {}

impl CudaBackend {
    /// The backend. It loads nothing until it is used.
    pub fn new() -> Self {
        Self {}
    }
}

fn count(driver: &Driver) -> Result<usize> {
    // SAFETY: the output is an integer.
    let count = unsafe { output(|out| (driver.cuDeviceGetCount)(out).check(driver))? };
    match usize::try_from(count) {
        Ok(count @ 1..) => Ok(count),
        _ => Err(Error::new(
            ErrorKind::BackendUnavailable,
            "the CUDA driver finds no device. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
        )),
    }
}

impl Backend for CudaBackend {
    fn name(&self) -> &str {
        "cuda"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let driver = driver()?;
        (0..count(driver)?).map(|index| Ok(describe(driver, index)?.1)).collect()
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        let driver = driver()?;
        let count = count(driver)?;
        if index >= count {
            let message = format!("there is no cuda:{index}; the driver finds {count}");
            return Err(Error::new(ErrorKind::UnknownDevice, message));
        }
        let (device, info) = describe(driver, index)?;
        let context = Context::retain(driver, device, info)?;
        Ok(Arc::new(CudaDevice { built_ins: BuiltIns::of(&context), context }))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        crate::compiler::compiler(architecture, Purpose::Target)
    }

    fn device_compiler(&self, device: &DeviceInfo) -> Result<Option<Box<dyn Compiler>>> {
        let driver = Version::of(driver()?)?;
        crate::compiler::compiler(&device.architecture, Purpose::Device { driver })
    }
}
