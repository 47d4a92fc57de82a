//! Host code in stream order. HIP runs all of a process's host functions on one thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpu_core::{DevicePtr, Fill, HostFunction, Pattern, Result};

use crate::context::call_in;
use crate::stream::RocmStream;

static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// Whether one of ours may be holding HIP's thread.
pub(crate) fn any_unfinished() -> bool {
    UNFINISHED.load(Relaxed) > 0
}

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in one of ours.
pub(crate) fn is_inside() -> bool {
    IS_INSIDE.get()
}

pub(crate) fn enqueue(stream: &RocmStream, function: HostFunction) -> Result<()> {
    unsafe extern "C" fn run(function: *mut c_void) {
        IS_INSIDE.set(true);
        // SAFETY: it is the box made below, and HIP calls this once.
        unsafe { Box::from_raw(function.cast::<HostFunction>())() };
        IS_INSIDE.set(false);
        UNFINISHED.fetch_sub(1, Relaxed);
    }
    let function = Box::into_raw(Box::new(function));
    UNFINISHED.fetch_add(1, Relaxed);
    // SAFETY: `run` takes over the box.
    let result =
        unsafe { call_in!(&stream.context, hipLaunchHostFunc(stream.raw, run, function.cast())) };
    if result.is_err() {
        UNFINISHED.fetch_sub(1, Relaxed);
        // SAFETY: nothing was enqueued, so the box is still ours.
        drop(unsafe { Box::from_raw(function) });
    }
    result
}

/// Does `fill` at the host's address `start`.
///
/// # Safety
///
/// The range is aligned, and is the stream's alone until the fill has run.
pub(crate) unsafe fn fill(stream: &RocmStream, start: DevicePtr, fill: Fill) -> Result<()> {
    use std::slice::from_raw_parts_mut as elements;
    // SAFETY: the caller vouched for the range.
    let fill = move || unsafe {
        match fill.pattern {
            Pattern::U8(value) => elements(start.as_ptr(), fill.count).fill(value),
            Pattern::U16(value) => elements(start.as_ptr(), fill.count).fill(value),
            Pattern::U32(value) => elements(start.as_ptr(), fill.count).fill(value),
        }
    };
    enqueue(stream, Box::new(fill))
}
