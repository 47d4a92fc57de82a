//! One device as HIP sees it, and the thread's current device.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;

use gpu_core::Result;
use hip_runtime_sys::{hipStream_t, hipStreamNonBlocking};
use parking_lot::Mutex;

use crate::api::{Api, call};
use crate::error::report;
use crate::exit;

/// Calls a HIP function with the context's device current.
macro_rules! call_in {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let context: &$crate::context::Context = $context;
        match context.enter() {
            Ok(_entered) => $crate::api::call!(context.api, $function($($argument),*)),
            Err(error) => Err(error),
        }
    }};
}
pub(crate) use call_in;

pub(crate) struct Context {
    pub(crate) api: &'static Api,
    pub(crate) ordinal: c_int,
    side_stream: Mutex<Option<hipStream_t>>,
    retired_streams: Mutex<Vec<hipStream_t>>,
}

/// Puts back the thread's earlier device when dropped.
pub(crate) struct Entered {
    api: &'static Api,
    earlier: Option<c_int>,
    _this_thread: PhantomData<*const ()>,
}

impl Context {
    pub(crate) fn new(api: &'static Api, ordinal: c_int) -> Arc<Self> {
        Arc::new(Self {
            api,
            ordinal,
            side_stream: Mutex::default(),
            retired_streams: Mutex::default(),
        })
    }

    /// Makes this the thread's device. The answer is never cached: other libraries change it.
    #[inline]
    pub(crate) fn enter(&self) -> Result<Entered> {
        let mut current = self.ordinal;
        if self.api.device_count() > 1 {
            // SAFETY: the pointer is to a local.
            unsafe { call!(self.api, hipGetDevice(&mut current))? };
        }
        let earlier = (current != self.ordinal).then_some(current);
        if earlier.is_some() {
            // SAFETY: it takes no pointer.
            unsafe { call!(self.api, hipSetDevice(self.ordinal))? };
        }
        Ok(Entered { api: self.api, earlier, _this_thread: PhantomData })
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
        let mut retired = self.retired_streams.lock();
        retired.push(stream);
        if retired.len() >= MOST_RETIRED || !crate::host_function::any_unfinished() {
            drop(retired);
            self.destroy_retired_streams();
        }
    }

    fn destroy_retired_streams(&self) {
        let streams = std::mem::take(&mut *self.retired_streams.lock());
        for stream in streams {
            exit::remove_stream(stream);
            // SAFETY: whoever retired it gave it up.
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
        self.retired_streams.get_mut().extend(self.side_stream.get_mut().take());
        self.destroy_retired_streams();
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(earlier) = self.earlier {
            // SAFETY: it takes no pointer.
            report("restore the current device", unsafe { call!(self.api, hipSetDevice(earlier)) });
        }
    }
}
