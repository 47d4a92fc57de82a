use std::sync::Arc;

use crate::{Compiler, Device, DeviceInfo, Result};

/// A family of devices behind one driver.
///
/// Making a backend loads nothing: the driver is looked for on the first call that needs it.
pub trait Backend: Send + Sync + 'static {
    /// The name in device selectors, such as `cuda` in `cuda:0`: lower-case letters, digits, `-`
    /// and `_`.
    fn name(&self) -> &str;

    /// Describes every device, in index order, without taking memory on any of them.
    ///
    /// # Errors
    ///
    /// [`BackendUnavailable`](crate::ErrorKind::BackendUnavailable) when the driver is missing or
    /// finds no device. The message says what was tried and what to do.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;

    /// Opens the device at `index`.
    ///
    /// # Errors
    ///
    /// [`UnknownDevice`](crate::ErrorKind::UnknownDevice) when there is no such device.
    fn open(&self, index: usize) -> Result<Arc<dyn Device>>;

    /// The compiler for `architecture` (see [`DeviceInfo::architecture`]), or `None` when the
    /// architecture is not this backend's or the backend has no compiler. Needs no device.
    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        let _ = architecture;
        Ok(None)
    }

    /// The compiler for one of this backend's devices. Unlike [`compiler`](Self::compiler), it may
    /// suit its output to the installed driver, or to a device that is newer than the compiler.
    fn device_compiler(&self, device: &DeviceInfo) -> Result<Option<Box<dyn Compiler>>> {
        self.compiler(&device.architecture)
    }
}
