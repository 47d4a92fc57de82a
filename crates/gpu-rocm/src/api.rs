//! HIP, loaded and initialised once for the process, and the one way to call it.

use std::ffi::c_int;
use std::sync::OnceLock;

use gpu_core::{Error, ErrorKind, Result};
use hip_runtime_sys::{Hip, hipErrorNoDevice, hipSuccess};

use crate::thread_state::ThreadState;
use crate::{absence, exit, stand_in};

/// Calls a HIP function that needs no current device, and turns its status into a `Result`.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let api: &$crate::api::Api = $api;
        api.scope(None, |hip| {
            $crate::error::check(hip, stringify!($function), (hip.$function)($($argument),*))
        })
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
        // SAFETY: loading holds nothing of this thread's.
        let load = || unsafe { stand_in::run_if_ending(Self::load) };
        API.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// Runs `calls`, which call HIP, with `device` current. Every call comes through here, so that
    /// none disturbs another library, runs on a thread that HIP has let go of, or races with exit.
    ///
    /// # Safety
    ///
    /// `calls` may run on another thread. It is not `Send` only for holding raw pointers.
    #[inline]
    pub(crate) unsafe fn scope<T: Send>(
        &self,
        device: Option<c_int>,
        calls: impl FnOnce(&Hip) -> Result<T>,
    ) -> Result<T> {
        let _admitted = exit::CALLS.admit()?;
        let calls = || {
            let _earlier = ThreadState::enter(&self.hip, device.filter(|_| self.devices > 1))?;
            calls(&self.hip)
        };
        // SAFETY: the caller's rule.
        unsafe { stand_in::run_if_ending(calls) }
    }

    fn load() -> Result<Self> {
        let hip = Hip::open()?;
        let (mut version, mut devices) = (0, 0);
        // SAFETY: the pointer is to a local. The first call into HIP initialises it.
        let status = unsafe { (hip.hipGetDeviceCount)(&mut devices) };
        if devices <= 0 {
            let message = absence::explain([hipSuccess, hipErrorNoDevice].contains(&status));
            let error = Error::new(ErrorKind::BackendUnavailable, message);
            return Err(crate::error::with_status(error, &hip, status));
        }
        // SAFETY: the pointer is to a local.
        let status = unsafe { (hip.hipRuntimeGetVersion)(&mut version) };
        crate::error::check(&hip, "hipRuntimeGetVersion", status)?;
        exit::watch(hip);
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
