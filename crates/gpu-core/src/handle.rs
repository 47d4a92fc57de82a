use std::any::Any;
use std::ffi::c_void;
use std::fmt;

use crate::{Error, ErrorKind, Result};

/// An address that a device's kernels and copies can use.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    /// The address of `pointer`.
    #[inline]
    pub fn from_ptr<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance() as u64)
    }

    /// The address as a pointer, for a vendor's API. The host may not be able to dereference it.
    #[inline]
    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }

    /// The address `bytes` further on.
    #[inline]
    #[must_use]
    pub const fn offset(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes as u64))
    }
}

impl fmt::Debug for DevicePtr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The vendor's own handle for an object, such as a `CUstream` or a `hipEvent_t`.
///
/// Two live objects of one kind are the same exactly when their handles are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct RawHandle(usize);

impl RawHandle {
    /// Wraps a vendor's handle.
    #[inline]
    pub fn from_ptr<T>(handle: *const T) -> Self {
        Self(handle.expose_provenance())
    }

    /// The handle, to be cast to the vendor's type.
    #[inline]
    pub fn as_ptr(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// Recovers a backend's own type from a trait object that it was handed.
///
/// # Errors
///
/// [`ErrorKind::WrongDevice`] when the object is another backend's.
#[inline]
pub fn downcast<T: Any>(object: &dyn Any) -> Result<&T> {
    object
        .downcast_ref()
        .ok_or_else(|| Error::new(ErrorKind::WrongDevice, "the object belongs to another backend"))
}
