//! HIP's statuses as the contract's errors.
#![allow(non_upper_case_globals, reason = "HIP's names")]

use std::ffi::{CStr, c_char};

use gpu_core::{Error, ErrorKind, Result};
use hip_runtime_sys::*;

/// What a kernel's fault can become.
const FAULTS: [hipError_t; 4] =
    [hipErrorIllegalAddress, hipErrorLaunchFailure, hipErrorLaunchTimeOut, hipErrorAssert];

#[inline]
pub(crate) fn check(hip: &Hip, function: &str, status: hipError_t) -> Result<()> {
    if status == hipSuccess { Ok(()) } else { Err(failure(hip, function, status)) }
}

/// Whether a query says that the work has finished.
pub(crate) fn is_ready(hip: &Hip, function: &str, status: hipError_t) -> Result<bool> {
    if status == hipErrorNotReady { Ok(false) } else { check(hip, function, status).map(|()| true) }
}

#[cold]
fn failure(hip: &Hip, function: &str, status: hipError_t) -> Error {
    // SAFETY: neither call takes a pointer, and HIP's strings are static.
    let cause = unsafe {
        // HIP remembers the failure, and another library on this thread would take it for its own.
        (hip.hipGetLastError)();
        text((hip.hipGetErrorString)(status))
    };
    // SAFETY: the pointer is to a local.
    let is_repeated = || unsafe { (hip.hipGetDevice)(&mut 0) } == status;
    let kind = kind(status, is_repeated);
    let message = match kind == ErrorKind::DeviceLost && FAULTS.contains(&status) {
        // The function was only the first to be called since.
        true => format!(
            "a kernel trapped, failed an assertion or faulted ({cause}). It may have run on another \
             GPU: HIP then refuses all work on every GPU until the process is started again"
        ),
        false => format!("{function}: {cause}"),
    };
    with_status(Error::new(kind, message), hip, status)
}

pub(crate) fn with_status(error: Error, hip: &Hip, status: hipError_t) -> Error {
    // SAFETY: HIP's strings are static.
    error.with_vendor_code(status.0.into(), unsafe { text((hip.hipGetErrorName)(status)) })
}

/// `is_repeated` says whether a call that cannot fail by itself now gives the same status.
fn kind(status: hipError_t, is_repeated: impl Fn() -> bool) -> ErrorKind {
    let capture = hipErrorStreamCaptureUnsupported.0..=hipErrorStreamCaptureWrongThread.0;
    match status {
        // AMD documents that work cannot go on after these without a reset.
        hipErrorECCNotCorrectable | hipErrorDeinitialized | hipErrorPriorLaunchFailure => {
            ErrorKind::DeviceLost
        }
        // It does not say so of these. But a HIP that survives a kernel's fault gives the fault's
        // status for every later call.
        _ if FAULTS.contains(&status) && is_repeated() => ErrorKind::DeviceLost,
        hipErrorOutOfMemory => ErrorKind::OutOfMemory,
        hipErrorInvalidValue | hipErrorHostMemoryAlreadyRegistered => ErrorKind::InvalidArgument,
        hipErrorNoDevice | hipErrorInsufficientDriver | hipErrorNotInitialized => {
            ErrorKind::BackendUnavailable
        }
        hipErrorInvalidDevice => ErrorKind::UnknownDevice,
        hipErrorInvalidImage
        | hipErrorNoBinaryForGpu
        | hipErrorInvalidKernelFile
        | hipErrorSharedObjectInitFailed => ErrorKind::InvalidImage,
        hipErrorNotFound => ErrorKind::UnknownSymbol,
        // A launch failure that does not last is a block beyond the kernel's launch bounds.
        hipErrorInvalidConfiguration
        | hipErrorLaunchFailure
        | hipErrorLaunchOutOfResources
        | hipErrorCooperativeLaunchTooLarge => ErrorKind::LaunchLimit,
        hipErrorNotSupported => ErrorKind::Unsupported,
        _ if capture.contains(&status.0) => ErrorKind::NotCapturable,
        _ => ErrorKind::Driver,
    }
}

/// Whether `error` came from this status.
pub(crate) fn is_status(error: &Error, status: hipError_t) -> bool {
    error.vendor_code().is_some_and(|vendor| vendor.code == i64::from(status.0))
}

/// Reports a failure that has no caller to go to.
pub(crate) fn report(what: &str, result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(%error, "cannot {what}");
    }
}

/// # Safety
///
/// `pointer` is null or a C string.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return "unknown error".into();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// The text in a fixed-size C buffer, which need not end in a NUL.
pub(crate) fn text_in(buffer: &[c_char]) -> String {
    let bytes: Vec<u8> =
        buffer.iter().map(|c| c.to_ne_bytes()[0]).take_while(|&c| c != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_that_may_pass_loses_the_device_only_if_hip_repeats_it() {
        let losing = |is_repeated| {
            let loses =
                |&code: &u32| kind(hipError_t(code), || is_repeated) == ErrorKind::DeviceLost;
            (0..1100).filter(loses).collect::<Vec<_>>()
        };
        assert_eq!(losing(false), [4, 53, 214]);
        assert_eq!(losing(true), [4, 53, 214, 700, 702, 710, 719]);
    }
}
