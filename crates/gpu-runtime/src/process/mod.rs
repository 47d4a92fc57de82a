//! When the driver must not be called: in a forked child, during exit, and in a host function.

mod mode;
mod raw;

use std::mem::ManuallyDrop;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};
pub(crate) use mode::Mode;
use parking_lot::Mutex;
pub(crate) use raw::Raw;

const RUNNING: u8 = 0;
const FORKED: u8 = 1;
const EXITING: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(RUNNING);
/// Set as exit begins. Our threads finish what they are in, and start nothing more.
static DRAINING: AtomicBool = AtomicBool::new(false);
/// How many of our own threads are inside a driver.
static IN_BACKGROUND: AtomicUsize = AtomicUsize::new(0);

/// Whether this process may no longer call a driver, nor take a lock that a lost thread may hold.
#[inline]
pub(crate) fn stopped() -> bool {
    STATE.load(Relaxed) != RUNNING
}

#[inline]
pub(crate) fn check() -> Result<()> {
    match STATE.load(Relaxed) {
        RUNNING => Ok(()),
        FORKED => Err(Error::new(
            ErrorKind::Forked,
            "this process is a fork of the one that first used a device, and drivers do not \
             survive a fork. Start workers with exec, or fork before opening any device",
        )),
        _ => Err(exiting()),
    }
}

/// Fails once exit has quieted our threads, for work that depends on one.
pub(crate) fn check_threads() -> Result<()> {
    if DRAINING.load(SeqCst) { check().and(Err(exiting())) } else { Ok(()) }
}

#[cold]
fn exiting() -> Error {
    Error::new(ErrorKind::DeviceLost, "the process is exiting")
}

/// Call before a driver is loaded.
pub(crate) fn watch_for_fork() {
    extern "C" fn in_child() {
        STATE.store(FORKED, SeqCst);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler only stores to an atomic.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Lets our threads finish what they are in, and has them start nothing more.
extern "C" fn drain() {
    DRAINING.store(true, SeqCst);
    let start = Instant::now();
    while !stopped() && IN_BACKGROUND.load(SeqCst) > 0 && start.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Call after a backend's driver has started: exit handlers run newest first, so ours then quiets
/// our threads before the driver tears itself down.
pub(crate) fn watch_for_exit(backend: &str) {
    extern "C" fn at_exit() {
        drain();
        let _ = STATE.compare_exchange(RUNNING, EXITING, SeqCst, SeqCst);
    }
    // A driver registers more handlers as it is used, and those run before ours. The exiting
    // thread's destructors run before them all, so a handler that one registers is the newest.
    struct Opener;
    impl Drop for Opener {
        fn drop(&mut self) {
            if !stopped() {
                // SAFETY: the handler touches only atomics.
                unsafe { libc::atexit(drain) };
            }
        }
    }
    thread_local!(static OPENER: Opener = const { Opener });
    let _ = OPENER.try_with(|_| ());
    static WATCHED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut watched = WATCHED.lock();
    if !watched.iter().any(|name| name == backend) {
        watched.push(backend.to_owned());
        // SAFETY: the handler touches only atomics.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Runs `work` on one of our own threads, holding off exit. `None` once exit has begun.
pub(crate) fn in_background<T>(work: impl FnOnce() -> T) -> Option<T> {
    IN_BACKGROUND.fetch_add(1, SeqCst);
    let result = (!DRAINING.load(SeqCst)).then(work);
    IN_BACKGROUND.fetch_sub(1, SeqCst);
    result
}

/// Starts one of a device's helper threads. It may be the last to hold `state`, so it lets go as
/// it would call the driver.
pub(crate) fn spawn_with<T: Send + 'static>(name: &str, state: T, body: fn(&T)) -> Result<()> {
    // If the thread does not start, this one may be no place to drop it.
    let state = ManuallyDrop::new(state);
    spawn(name, move || {
        let state = ManuallyDrop::into_inner(state);
        body(&state);
        let mut state = Some(state);
        while in_background(|| drop(state.take())).is_none() {
            std::thread::park();
        }
    })
}

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    if cfg!(all(test, shuttle)) {
        // The model checker cannot schedule a real thread. Chores then wait for a sweep.
        std::mem::forget(body);
        return Err(Error::new(ErrorKind::Io, "no threads in the model"));
    }
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(body);
    thread.map(drop).map_err(|cause| Error::io(format_args!("start the thread {name}"), cause))
}
