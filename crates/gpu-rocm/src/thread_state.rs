//! What HIP keeps for each thread, which other libraries on that thread share with us.

use std::ffi::c_int;
use std::marker::PhantomData;

use gpu_core::Result;
use hip_runtime_sys::{Hip, hipStreamCaptureMode, hipStreamCaptureModeRelaxed};

use crate::error::{check, report};

/// The thread's settings from before one of our calls. Dropping it puts them back.
pub(crate) struct ThreadState<'a> {
    hip: &'a Hip,
    capture_mode: hipStreamCaptureMode,
    /// `None` if it was not changed.
    device: Option<c_int>,
    _this_thread: PhantomData<*const ()>,
}

impl<'a> ThreadState<'a> {
    /// Makes `device` current, if there is one, and relaxes the thread's capture mode.
    ///
    /// In the default mode, allocating, freeing or waiting on any thread fails while any library
    /// captures a graph, and ruins that capture too. HIP does so in case the call was meant to be
    /// part of the graph, which ours never are.
    #[inline]
    pub(crate) fn enter(hip: &'a Hip, device: Option<c_int>) -> Result<Self> {
        let capture_mode = exchange_capture_mode(hip, hipStreamCaptureModeRelaxed)?;
        let mut earlier = Self { hip, capture_mode, device: None, _this_thread: PhantomData };
        let Some(device) = device else { return Ok(earlier) };
        // The answer is never cached, because other libraries change it.
        let mut current = device;
        // SAFETY: the pointer is to a local.
        check(hip, "hipGetDevice", unsafe { (hip.hipGetDevice)(&mut current) })?;
        if current != device {
            set_device(hip, device)?;
            earlier.device = Some(current);
        }
        Ok(earlier)
    }
}

impl Drop for ThreadState<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(device) = self.device {
            report("restore the current device", set_device(self.hip, device));
        }
        let restored = exchange_capture_mode(self.hip, self.capture_mode);
        report("restore the capture mode", restored.map(drop));
    }
}

fn set_device(hip: &Hip, device: c_int) -> Result<()> {
    // SAFETY: it takes no pointer.
    check(hip, "hipSetDevice", unsafe { (hip.hipSetDevice)(device) })
}

fn exchange_capture_mode(
    hip: &Hip,
    mut mode: hipStreamCaptureMode,
) -> Result<hipStreamCaptureMode> {
    // SAFETY: the pointer is to a local.
    let status = unsafe { (hip.hipThreadExchangeStreamCaptureMode)(&mut mode) };
    check(hip, "hipThreadExchangeStreamCaptureMode", status).map(|()| mode)
}
