//! Another library in the process, which calls HIP directly.

use gpu_core::RawHandle;
use hip_runtime_sys::*;

/// A stream that the other library owns, on the thread's current device.
pub(crate) struct TheirStream {
    pub(crate) hip: Hip,
    pub(crate) raw: hipStream_t,
}

impl TheirStream {
    pub(crate) fn new() -> Self {
        let (hip, mut raw) = (Hip::open().unwrap(), hipStream_t::default());
        // SAFETY: the pointer is to a local.
        let status =
            unsafe { (hip.hipStreamCreateWithPriority)(&mut raw, hipStreamNonBlocking, 0) };
        assert_eq!(status, hipSuccess);
        Self { hip, raw }
    }

    pub(crate) fn handle(&self) -> RawHandle {
        RawHandle::from_ptr(self.raw.0)
    }

    /// Captures the stream in HIP's default mode while `meanwhile` runs, and says whether the
    /// capture survived.
    pub(crate) fn capture(&self, meanwhile: impl FnOnce()) -> bool {
        let (Self { hip, raw }, mut graph) = (self, hipGraph_t::default());
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe {
            assert_eq!((hip.hipStreamBeginCapture)(*raw, hipStreamCaptureModeGlobal), hipSuccess);
            meanwhile();
            (hip.hipStreamEndCapture)(*raw, &mut graph) == hipSuccess
                && (hip.hipGraphDestroy)(graph) == hipSuccess
        }
    }
}

impl Drop for TheirStream {
    fn drop(&mut self) {
        // SAFETY: the stream is this value's own.
        unsafe {
            (self.hip.hipStreamSynchronize)(self.raw);
            (self.hip.hipStreamDestroy)(self.raw);
        }
    }
}
