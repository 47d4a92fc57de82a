//! Quiets HIP before the process exits.
//!
//! HIP frees its devices in a static destructor, while HSA's thread may still be in a handler for a
//! finished command, such as a free. A program that hipcc built synchronises first, as its kernels
//! are unregistered. Ours has no such step, so this is one, with a time limit.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gpu_core::support::poll;
use hip_runtime_sys::{Hip, hipErrorNotReady, hipStream_t};
use hsa_sys::{HSA_SIGNAL_CONDITION_EQ, HSA_STATUS_SUCCESS, HsaSignals};
use parking_lot::Mutex;

/// How long exit waits for streams. One may be waiting for good.
const FOR_WORK: Duration = Duration::from_millis(750);
/// How long it then waits for handlers. A host function may be holding their thread.
const FOR_HANDLERS: Duration = Duration::from_millis(250);

struct Watch {
    process: u32,
    hip: Hip,
    hsa: Option<HsaSignals>,
}

static WATCH: OnceLock<Watch> = OnceLock::new();
/// The streams that are ours to destroy, and have not been.
static STREAMS: Mutex<Vec<hipStream_t>> = Mutex::new(Vec::new());

/// Call once HIP has started: exit handlers run newest first.
pub(crate) fn watch(hip: Hip) {
    WATCH.get_or_init(|| {
        // SAFETY: the handler does not unwind, and HIP and HSA are never unloaded.
        unsafe { libc::atexit(at_exit) };
        Watch { process: std::process::id(), hip, hsa: HsaSignals::open().ok() }
    });
}

pub(crate) fn add_stream(stream: hipStream_t) {
    STREAMS.lock().push(stream);
}

/// Call before the stream is destroyed.
pub(crate) fn remove_stream(stream: hipStream_t) {
    STREAMS.lock().retain(|&other| other != stream);
}

extern "C" fn at_exit() {
    // HIP is not there in a forked child.
    let Some(watch) = WATCH.get().filter(|it| it.process == std::process::id()) else { return };
    // SAFETY: a listed stream is alive while the lock is held.
    let is_idle = |&stream: &_| unsafe { (watch.hip.hipStreamQuery)(stream) } != hipErrorNotReady;
    let _ = poll::within(FOR_WORK, || Ok(STREAMS.lock().iter().all(is_idle)));
    if let Some(hsa) = &watch.hsa {
        finish_handlers(hsa, Instant::now() + FOR_HANDLERS);
    }
}

/// Waits for the handlers that are due. HSA's thread runs them all in one sweep, in any order, and
/// takes new ones only between sweeps. So once a second of ours has run, the first's sweep is over.
fn finish_handlers(hsa: &HsaSignals, deadline: Instant) {
    static RUN: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: i64, _: *mut c_void) -> bool {
        RUN.fetch_add(1, SeqCst);
        false
    }
    let (mut signal, none) = (Default::default(), std::ptr::null_mut());
    // SAFETY: the pointer is to a local.
    if unsafe { (hsa.hsa_signal_create)(0, 0, std::ptr::null(), &mut signal) } != HSA_STATUS_SUCCESS
    {
        return;
    }
    for turn in 1..=2 {
        // SAFETY: the signal is never destroyed, and the handler takes no data.
        let status = unsafe {
            (hsa.hsa_amd_signal_async_handler)(signal, HSA_SIGNAL_CONDITION_EQ, 0, count, none)
        };
        if status == HSA_STATUS_SUCCESS {
            let left = deadline.saturating_duration_since(Instant::now());
            let _ = poll::within(left, || Ok(RUN.load(SeqCst) >= turn));
        }
    }
}
