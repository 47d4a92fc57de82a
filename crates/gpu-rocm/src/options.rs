//! The backend's choices, and the variables that make them when the program does not.

use gpu_core::Result;
use gpu_core::support::Setting;

/// Where stream-ordered allocations come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pools {
    /// HIP's memory pools, where the device has them.
    Hip,
    /// Not from HIP's pools: devices do not claim them, and the runtime pools plain `hipMalloc`.
    Off,
}

/// Which kind of event a device makes for other processes. Either kind can always be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IpcEvents {
    /// This library's, which leave no files and tell importers when the producer has exited. Only
    /// this library can import them.
    Own,
    /// HIP's, whose handle any program can pass to `hipIpcOpenEventHandle`. On HIP 6, making one
    /// needs hiprtc, and one that is never dropped leaves a file in `/dev/shm`.
    Hip,
}

impl Pools {
    pub(crate) fn from_environment() -> Result<Self> {
        let choices = [("hip", Self::Hip), ("off", Self::Off)];
        Ok(Setting::read("GPU_ROCM_POOLS").choice(&choices)?.unwrap_or(Self::Hip))
    }
}

impl IpcEvents {
    pub(crate) fn from_environment() -> Result<Self> {
        let choices = [("own", Self::Own), ("hip", Self::Hip)];
        Ok(Setting::read("GPU_ROCM_IPC_EVENTS").choice(&choices)?.unwrap_or(Self::Own))
    }
}
