use std::ffi::{CStr, c_char, c_uint};

use gpu_core::{Error, ErrorKind, Result};

use crate::api::Driver;

/// A `CUresult`, which may be one that this build has never heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(crate) struct Status(pub(crate) c_uint);

impl Status {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const INVALID_VALUE: Self = Self(1);
    pub(crate) const INVALID_DEVICE: Self = Self(101);
    pub(crate) const INVALID_CONTEXT: Self = Self(201);
    pub(crate) const PEER_ACCESS_UNSUPPORTED: Self = Self(217);
    pub(crate) const UNSUPPORTED_PTX_VERSION: Self = Self(222);
    pub(crate) const INVALID_HANDLE: Self = Self(400);
    pub(crate) const NOT_READY: Self = Self(600);
    const ILLEGAL_ADDRESS: Self = Self(700);
    pub(crate) const PEER_ACCESS_ALREADY_ENABLED: Self = Self(704);
    pub(crate) const TOO_MANY_PEERS: Self = Self(711);
    const HARDWARE_STACK_ERROR: Self = Self(714);
    pub(crate) const NOT_SUPPORTED: Self = Self(801);
    pub(crate) const STREAM_CAPTURE_IMPLICIT: Self = Self(906);

    #[inline]
    pub(crate) fn check(self, driver: &Driver) -> Result<()> {
        match self {
            Self::SUCCESS => Ok(()),
            _ => Err(self.error(driver)),
        }
    }

    #[cold]
    fn error(self, driver: &Driver) -> Error {
        self.error_as(driver, self.kind(), |cause| match self {
            // The driver has no status that means only a full stack.
            Self::ILLEGAL_ADDRESS | Self::HARDWARE_STACK_ERROR => format!(
                "{cause}. A kernel that recurses may have outgrown its stack: see \
                 `Device::reserve_kernel_memory`"
            ),
            _ => cause.into(),
        })
    }

    pub(crate) fn kind(self) -> ErrorKind {
        match self.0 {
            1 | 400 | 712 => ErrorKind::InvalidArgument,
            2 => ErrorKind::OutOfMemory,
            200 | 209 | 218 | 221 | 222 | 300 => ErrorKind::InvalidImage,
            500 => ErrorKind::UnknownSymbol,
            701 | 720 | 912 => ErrorKind::LaunchLimit,
            801 => ErrorKind::Unsupported,
            900..=908 => ErrorKind::NotCapturable,
            // `cuda.h` says of each of these that the process must be started again.
            226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911 => ErrorKind::DeviceLost,
            // The driver ends a context that meets an uncorrectable error of memory or NVLink.
            214 | 220 => ErrorKind::DeviceLost,
            // The driver is shutting down, or another library has destroyed the context.
            4 | 709 => ErrorKind::DeviceLost,
            _ => ErrorKind::Driver,
        }
    }

    /// An error of `kind`, whose message `describe` makes from the driver's own.
    #[cold]
    pub(crate) fn error_as(
        self,
        driver: &Driver,
        kind: ErrorKind,
        describe: impl FnOnce(&str) -> String,
    ) -> Error {
        let text = |get: unsafe extern "C" fn(Self, *mut *const c_char) -> Self| {
            let mut text = std::ptr::null();
            // SAFETY: on success the driver gives a static C string.
            unsafe {
                (get(self, &mut text) == Self::SUCCESS && !text.is_null())
                    .then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
            }
        };
        let cause = text(driver.cuGetErrorString).unwrap_or("an unknown failure".into());
        let name = text(driver.cuGetErrorName).unwrap_or("CUDA_ERROR".into());
        Error::new(kind, describe(&cause)).with_vendor_code(self.0.into(), name)
    }
}
