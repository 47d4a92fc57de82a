use std::sync::Arc;

use gpu_core::{Backend, Compiler, Device, DeviceInfo, Error, ErrorKind, Result};

/// AMD GPUs, through HIP.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RocmBackend {}

impl RocmBackend {
    /// The backend. Nothing is loaded until it is used.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Backend for RocmBackend {
    fn name(&self) -> &str {
        "rocm"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Err(Error::new(ErrorKind::BackendUnavailable, "this build only compiles for ROCm"))
    }

    fn open(&self, _index: usize) -> Result<Arc<dyn Device>> {
        Err(Error::new(ErrorKind::BackendUnavailable, "this build only compiles for ROCm"))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        crate::compiler::compiler(architecture)
    }
}
