//! Quiets HIP before the process exits.
//!
//! HIP frees its devices in a static destructor, whatever else is going on. Other threads may be
//! inside HIP, and HSA's thread may be in a handler for a finished command, such as a free. So our
//! exit handler, which runs first, turns other threads away and then waits, with a time limit, for
//! all of that to end.
//!
//! Exit handlers run newest first, and the compiler inside ROCm adds destructors as it is used. So
//! after the first few calls that can reach it, we register a handler again.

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

use crate::thread_state::ThreadState;
use crate::{host_function, thread_locals};

/// How long exit waits for other threads' calls, and then for streams. One may be waiting for good.
const FOR_WORK: Duration = Duration::from_millis(750);
/// How long it then waits for handlers. A host function may be holding their thread.
const FOR_HANDLERS: Duration = Duration::from_millis(250);

/// How long it waits for compilations, which always end.
const FOR_COMPILERS: Duration = Duration::from_secs(10);
/// How often each door's handler is registered again. Handlers cannot be removed.
const MOST_RENEWALS: usize = 64;

struct Watch {
    process: u32,
    hip: Hip,
    hsa: Option<HsaSignals>,
}

static WATCH: OnceLock<Watch> = OnceLock::new();
/// The streams that are ours to destroy, and have not been.
static STREAMS: LazyLock<Mutex<HashSet<RawHandle>>> = LazyLock::new(Mutex::default);
/// The calls into HIP that are under way.
pub(crate) static CALLS: Door = Door::new(FOR_WORK);
/// The compilations that are under way. They need no device, so HIP may never have started.
pub(crate) static COMPILATIONS: Door = Door::new(FOR_COMPILERS);

thread_local!(static IS_EXITING_THREAD: Cell<bool> = const { Cell::new(false) });

/// Counts the threads that are inside a library, and keeps new ones out once exit has begun.
pub(crate) struct Door {
    inside: AtomicUsize,
    is_closed: AtomicBool,
    /// How long exit waits for those inside.
    patience: Duration,
    renewals: AtomicUsize,
}

/// Counts as inside until it is dropped.
pub(crate) struct Admitted<'a>(&'a Door);

impl Door {
    const fn new(patience: Duration) -> Self {
        Self {
            inside: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            patience,
            renewals: AtomicUsize::new(0),
        }
    }

    /// The exiting thread is always let in, since it cannot race with itself.
    #[inline]
    pub(crate) fn admit(&self) -> Result<Admitted<'_>> {
        let check = || match self.is_closed.load(SeqCst) && !IS_EXITING_THREAD.get() {
            true => Err(Error::new(ErrorKind::DeviceLost, "the process is exiting")),
            false => Ok(()),
        };
        // A thread that keeps trying must not keep the count above zero.
        check()?;
        // We count and then look, and `close` does the opposite, so one side sees the other.
        self.inside.fetch_add(1, SeqCst);
        let admitted = Admitted(self);
        check().map(|()| admitted)
    }

    /// Call after anything that may have made ROCm register a destructor, so that the door still
    /// closes before that runs.
    pub(crate) fn renew_handler(&self) {
        static PROCESS: OnceLock<u32> = OnceLock::new();
        extern "C" fn close_doors() {
            // A forked child inherits the counts, but not the threads that would lower them.
            if PROCESS.get() == Some(&std::process::id()) {
                CALLS.close();
                COMPILATIONS.close();
            }
        }
        PROCESS.get_or_init(std::process::id);
        if self.renewals.fetch_add(1, SeqCst) < MOST_RENEWALS {
            // SAFETY: the handler does not unwind.
            unsafe { libc::atexit(close_doors) };
        }
    }

    fn close(&self) {
        IS_EXITING_THREAD.set(true);
        if !self.is_closed.swap(true, SeqCst) {
            self.empties_within(self.patience);
        }
    }

    fn empties_within(&self, limit: Duration) -> bool {
        matches!(poll::within(limit, || Ok(self.inside.load(SeqCst) == 0)), Ok(true))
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
        #[cfg(target_env = "gnu")]
        register_last_resort();
        CALLS.renew_handler();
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
    let hip = &watch.hip;
    // SAFETY: `exit` has destroyed this thread's thread-locals, and does so only once.
    unsafe { thread_locals::reset(hip) };
    // This call also makes HIP set the thread up again, which its destructor relies on.
    let _earlier = ThreadState::enter(hip, None);
    let is_idle = |stream: &RawHandle| {
        // SAFETY: a listed stream is alive while the lock is held.
        unsafe { (hip.hipStreamQuery)(hipStream_t(stream.as_ptr())) != hipErrorNotReady }
    };
    let _ = poll::within(FOR_WORK, || Ok(STREAMS.lock().iter().all(is_idle)));
    if let Some(hsa) = &watch.hsa {
        finish_handlers(hsa, Instant::now() + FOR_HANDLERS);
    }
}

/// Registers a handler that ends the process if another thread is still inside ROCm, as one is that
/// waits for a long kernel. The destructors to come would free what that thread is using, and it
/// would crash. If a host function is exiting, they would wait for it for ever. Leaving them out keeps the exit status.
#[cfg(target_env = "gnu")]
fn register_last_resort() {
    use std::ffi::c_int;
    unsafe extern "C" {
        /// As `atexit`, but the handler is told the exit status.
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    extern "C" fn leave_if_in_use(status: c_int, _: *mut c_void) {
        let is_ours = WATCH.get().is_some_and(|it| it.process == std::process::id());
        // A thread that is being turned away counts as inside for a moment.
        let is_empty = |door: &Door| door.empties_within(FOR_HANDLERS);
        if is_ours && (host_function::is_inside() || !(is_empty(&CALLS) && is_empty(&COMPILATIONS)))
        {
            // SAFETY: a null pointer means every open file, and `_exit` takes any status.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    // SAFETY: the handler takes no data, and does not unwind.
    unsafe { on_exit(leave_if_in_use, std::ptr::null_mut()) };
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
