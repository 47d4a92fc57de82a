//! One device as HIP sees it.

use std::ffi::c_int;
use std::sync::Arc;

use gpu_core::{MemoryInfo, Result};
use hip_runtime_sys::{hipStream_t, hipStreamNonBlocking};
use parking_lot::Mutex;

use crate::api::Api;
use crate::error::report;
use crate::exit;

/// Calls a HIP function with the context's device current, and turns its status into a `Result`.
macro_rules! call_in {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let context: &$crate::context::Context = $context;
        context.api.scope(Some(context.ordinal), |hip| {
            $crate::error::check(hip, stringify!($function), (hip.$function)($($argument),*))
        })
    }};
}
pub(crate) use call_in;

/// As [`call_in`], for a function that may answer "not ready". Gives whether it is ready.
macro_rules! query_in {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let context: &$crate::context::Context = $context;
        context.api.scope(Some(context.ordinal), |hip| {
            $crate::error::is_ready(hip, stringify!($function), (hip.$function)($($argument),*))
        })
    }};
}
pub(crate) use query_in;

/// Finished streams that are still to be destroyed. They outlive their context, so that dropping
/// whatever holds that last does not wait for them.
static RETIRED_STREAMS: Mutex<Vec<hipStream_t>> = Mutex::new(Vec::new());

pub(crate) struct Context {
    pub(crate) api: &'static Api,
    pub(crate) ordinal: c_int,
    side_stream: Mutex<Option<hipStream_t>>,
}

impl Context {
    pub(crate) fn new(api: &'static Api, ordinal: c_int) -> Arc<Self> {
        Arc::new(Self { api, ordinal, side_stream: Mutex::default() })
    }

    pub(crate) fn memory_info(&self) -> Result<MemoryInfo> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call_in!(self, hipMemGetInfo(&mut free, &mut total))? };
        Ok(MemoryInfo::new(free as u64, total as u64))
    }

    pub(crate) fn create_stream(&self, priority: c_int) -> Result<hipStream_t> {
        let mut stream = hipStream_t::default();
        // SAFETY: the pointer is to a local.
        unsafe {
            call_in!(
                self,
                hipStreamCreateWithPriority(&mut stream, hipStreamNonBlocking, priority)
            )?;
        }
        exit::add_stream(stream);
        // For a device's first stream, HIP compiles its own copy kernels.
        exit::CALLS.renew_handler();
        Ok(stream)
    }

    /// Destroys a finished stream. That waits for any host function in the process, so while there
    /// is one, it is left for a later call, unless too many have been.
    ///
    /// # Safety
    ///
    /// Nothing uses the stream again.
    pub(crate) unsafe fn retire_stream(&self, stream: hipStream_t) {
        const MOST_RETIRED: usize = 256;
        let mut retired = RETIRED_STREAMS.lock();
        retired.push(stream);
        if retired.len() < MOST_RETIRED && crate::host_function::any_unfinished() {
            return;
        }
        let streams = std::mem::take(&mut *retired);
        drop(retired);
        for stream in streams {
            exit::remove_stream(stream);
            // SAFETY: whoever retired it gave it up. HIP finds its device by itself.
            report("destroy a stream", unsafe { call_in!(self, hipStreamDestroy(stream)) });
        }
    }

    /// A stream that carries none of the user's work, for calls that need one to run on.
    pub(crate) fn side_stream(&self) -> Result<hipStream_t> {
        let mut slot = self.side_stream.lock();
        match *slot {
            Some(stream) => Ok(stream),
            // HIP has separate hardware queues for each priority, and the lowest are the least
            // likely to be held up by another stream.
            None => Ok(*slot.insert(self.create_stream(self.priorities()?.0)?)),
        }
    }

    pub(crate) fn side_stream_if_made(&self) -> Option<hipStream_t> {
        *self.side_stream.lock()
    }

    /// The lowest and the highest stream priority.
    pub(crate) fn priorities(&self) -> Result<(c_int, c_int)> {
        let (mut lowest, mut highest) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call_in!(self, hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest))? };
        Ok((lowest, highest))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(stream) = self.side_stream.get_mut().take() {
            // SAFETY: only this context knew of it.
            unsafe { self.retire_stream(stream) };
        }
    }
}
