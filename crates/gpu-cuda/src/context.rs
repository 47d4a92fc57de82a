use std::sync::Arc;

use crate::sys::{CUcontext, CUdevice, CUstreamCaptureMode};
use gpu_core::{DeviceInfo, ErrorKind, Result};

use crate::api::{Driver, output};
use crate::error::Status;

/// A device's primary context, which every object of the device keeps alive.
pub(crate) struct Context {
    pub(crate) driver: &'static Driver,
    pub(crate) device: CUdevice,
    pub(crate) raw: Handle<CUcontext>,
    pub(crate) info: DeviceInfo,
}

/// A driver handle, which any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub(crate) T);

// SAFETY: the driver is thread-safe, and nothing here dereferences its handles.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<*mut T> {}

impl Context {
    pub(crate) fn retain(
        driver: &'static Driver,
        device: CUdevice,
        info: DeviceInfo,
    ) -> Result<Arc<Self>> {
        // SAFETY: the output is a handle.
        let raw =
            unsafe { output(|out| (driver.cuDevicePrimaryCtxRetain)(out, device).check(driver))? };
        Ok(Arc::new(Self { driver, device, raw: Handle(raw), info }))
    }

    /// Makes a call that leaves other libraries' graph captures alone.
    ///
    /// While any thread captures in global mode, the driver refuses most calls that are not enqueues,
    /// and ends that capture with an error. It spares a thread that is in relaxed mode.
    #[inline]
    pub(crate) fn status(&self, call: impl FnOnce(&Driver) -> Status) -> Status {
        self.while_current(|driver| {
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
            // SAFETY: `mode` is writable, and holds a mode both times.
            unsafe {
                match (driver.cuThreadExchangeStreamCaptureMode)(&mut mode) {
                    Status::SUCCESS => {}
                    failure => return failure,
                }
                let status = call(driver);
                let _ = (driver.cuThreadExchangeStreamCaptureMode)(&mut mode);
                status
            }
        })
    }

    /// Makes a fill, an event's record or wait, or a library's launch, which no capture objects to.
    #[inline]
    pub(crate) fn enqueue(&self, call: impl FnOnce(&Driver) -> Status) -> Result<()> {
        self.while_current(call).check(self.driver)
    }

    /// Runs `call` with this context current, and then puts back the one that was.
    ///
    /// Other libraries change the current context, so it is asked for every time.
    #[inline]
    fn while_current(&self, call: impl FnOnce(&Driver) -> Status) -> Status {
        let driver = self.driver;
        let mut found = std::ptr::null_mut();
        // SAFETY: `found` is writable, and both contexts are live or null.
        unsafe {
            let mut status = (driver.cuCtxGetCurrent)(&mut found);
            if status == Status::SUCCESS && found != self.raw.0 {
                status = (driver.cuCtxSetCurrent)(self.raw.0);
            }
            if status != Status::SUCCESS {
                return status;
            }
            status = call(driver);
            if found != self.raw.0 {
                // The call has had its effect, so its status is the one to report.
                let _ = (driver.cuCtxSetCurrent)(found);
            }
            status
        }
    }

    #[inline]
    pub(crate) fn call(&self, call: impl FnOnce(&Driver) -> Status) -> Result<()> {
        self.status(call).check(self.driver)
    }

    /// Makes a call that writes a value through a pointer.
    ///
    /// # Safety
    ///
    /// All zeroes is a valid `T`.
    #[inline]
    pub(crate) unsafe fn get<T>(&self, call: impl FnOnce(&Driver, *mut T) -> Status) -> Result<T> {
        // SAFETY: the caller says so.
        unsafe { output(|out| self.call(|driver| call(driver, out))) }
    }

    /// Makes a call from `Drop`, where a failure has nowhere to go but the log.
    pub(crate) fn destroy(&self, what: &str, call: impl FnOnce(&Driver) -> Status) {
        match self.call(call) {
            Err(error) if error.kind() != ErrorKind::DeviceLost => {
                tracing::warn!(device = %self.info, %error, "cannot destroy {what}");
            }
            _ => {}
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: pairs with the retain, and no object is left.
        let status = unsafe { (self.driver.cuDevicePrimaryCtxRelease_v2)(self.device) };
        if let Err(error) = status.check(self.driver) {
            tracing::warn!(device = %self.info, %error, "cannot release the primary context");
        }
    }
}
