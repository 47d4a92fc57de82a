//! Quiets HIP before the process exits.
//!
//! HIP frees its devices in a static destructor, whatever else is going on. Other threads may be
//! inside HIP, and HSA's thread may be in a handler for a finished command, such as a free. So our
//! exit handler, which runs first, turns other threads away and then waits, with a time limit, for
//! all of that to end.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use gpu_core::support::poll;
use gpu_core::{Error, ErrorKind, RawHandle, Result};
use hip_runtime_sys::{Hip, hipErrorNotReady, hipStream_t};
use hsa_sys::{HSA_SIGNAL_CONDITION_EQ, HSA_STATUS_SUCCESS, HsaSignals};
use parking_lot::Mutex;

use crate::thread_locals;
use crate::thread_state::ThreadState;

/// How long exit waits for other threads' calls and for streams. One may be waiting for good.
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
static STREAMS: LazyLock<Mutex<HashSet<RawHandle>>> = LazyLock::new(Mutex::default);
/// The calls into HIP that are under way.
pub(crate) static CALLS: Door = Door::new();

thread_local!(static IS_EXITING_THREAD: Cell<bool> = const { Cell::new(false) });

/// Counts the threads that are inside a library, and keeps new ones out once exit has begun.
pub(crate) struct Door {
    inside: AtomicUsize,
    is_closed: AtomicBool,
}

/// Counts as inside until it is dropped.
pub(crate) struct Admitted<'a>(&'a Door);

impl Door {
    const fn new() -> Self {
        Self { inside: AtomicUsize::new(0), is_closed: AtomicBool::new(false) }
    }

    /// The exiting thread is always let in, since it cannot race with itself.
    #[inline]
    pub(crate) fn admit(&self) -> Result<Admitted<'_>> {
        // We count and then look, and `close` does the opposite, so one side sees the other.
        self.inside.fetch_add(1, SeqCst);
        let admitted = Admitted(self);
        if self.is_closed.load(SeqCst) && !IS_EXITING_THREAD.get() {
            return Err(Error::new(ErrorKind::DeviceLost, "the process is exiting"));
        }
        Ok(admitted)
    }

    /// Waits at most `limit` for those inside to leave.
    fn close(&self, limit: Duration) {
        IS_EXITING_THREAD.set(true);
        self.is_closed.store(true, SeqCst);
        let _ = poll::within(limit, || Ok(self.inside.load(SeqCst) == 0));
    }
}

impl Drop for Admitted<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}

/// Call once HIP has started: exit handlers run newest first.
pub(crate) fn watch(hip: Hip) {
    WATCH.get_or_init(|| {
        // SAFETY: the handler does not unwind, and HIP and HSA are never unloaded.
        unsafe { libc::atexit(at_exit) };
        Watch { process: std::process::id(), hip, hsa: HsaSignals::open().ok() }
    });
}

pub(crate) fn add_stream(stream: hipStream_t) {
    STREAMS.lock().insert(RawHandle::from_ptr(stream.0));
}

/// Call before the stream is destroyed.
pub(crate) fn remove_stream(stream: hipStream_t) {
    STREAMS.lock().remove(&RawHandle::from_ptr(stream.0));
}

extern "C" fn at_exit() {
    // HIP is not there in a forked child.
    let Some(watch) = WATCH.get().filter(|it| it.process == std::process::id()) else { return };
    let (hip, deadline) = (&watch.hip, Instant::now() + FOR_WORK);
    CALLS.close(FOR_WORK);
    // SAFETY: `exit` has destroyed this thread's thread-locals, and does so only once.
    unsafe { thread_locals::reset(hip) };
    // This call also makes HIP set the thread up again, which its destructor relies on.
    let _earlier = ThreadState::enter(hip, None);
    let is_idle = |stream: &RawHandle| {
        // SAFETY: a listed stream is alive while the lock is held.
        unsafe { (hip.hipStreamQuery)(hipStream_t(stream.as_ptr())) != hipErrorNotReady }
    };
    let left = deadline.saturating_duration_since(Instant::now());
    let _ = poll::within(left, || Ok(STREAMS.lock().iter().all(is_idle)));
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
