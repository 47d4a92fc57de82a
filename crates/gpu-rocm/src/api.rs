//! HIP, loaded and initialised once for the process.

use std::ffi::c_int;
use std::sync::OnceLock;

use gpu_core::{Error, ErrorKind, Result};
use hip_runtime_sys::{Hip, hipErrorNoDevice, hipSuccess};

/// Calls a HIP function and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let api: &$crate::api::Api = $api;
        $crate::error::check(&api.hip, stringify!($function), (api.hip.$function)($($argument),*))
    }};
}
pub(crate) use call;

pub(crate) struct Api {
    pub(crate) hip: Hip,
    /// Major times 10,000,000, plus minor times 100,000, plus patch.
    version: c_int,
    devices: c_int,
}

impl Api {
    pub(crate) fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        API.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        let hip = Hip::open()?;
        let (mut version, mut devices) = (0, 0);
        // SAFETY: the pointer is to a local. The first call into HIP initialises it.
        let status = unsafe { (hip.hipGetDeviceCount)(&mut devices) };
        if devices <= 0 {
            let message = if [hipSuccess, hipErrorNoDevice].contains(&status) {
                "HIP is installed but finds no AMD GPU. Check that /dev/kfd exists, that this user \
                 may open it (group `render`), and HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"
            } else {
                "HIP is installed but cannot start. Check the amdgpu driver"
            };
            let error = Error::new(ErrorKind::BackendUnavailable, message);
            return Err(crate::error::with_status(error, &hip, status));
        }
        // SAFETY: the pointer is to a local.
        let status = unsafe { (hip.hipRuntimeGetVersion)(&mut version) };
        crate::error::check(&hip, "hipRuntimeGetVersion", status)?;
        crate::exit::watch(hip);
        Ok(Self { hip, version, devices })
    }

    pub(crate) fn device_count(&self) -> usize {
        self.devices as usize
    }

    /// HIP's number for the device at `index`.
    pub(crate) fn ordinal(&self, index: usize) -> Result<c_int> {
        c_int::try_from(index).ok().filter(|&ordinal| ordinal < self.devices).ok_or_else(|| {
            let message = format!("there is no rocm:{index}: HIP finds {} GPUs", self.devices);
            Error::new(ErrorKind::UnknownDevice, message)
        })
    }

    /// The major, minor and patch version.
    pub(crate) fn version(&self) -> (c_int, c_int, c_int) {
        (self.version / 10_000_000, self.version / 100_000 % 100, self.version % 100_000)
    }
}
