//! When the driver must not be called: in a forked child, during exit, and in a host function.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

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
        _ => Err(Error::new(ErrorKind::DeviceLost, "the process is exiting")),
    }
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
fn drain() {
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
    // A driver registers more handlers as it is used, and those run before ours. The main thread's
    // own destructors run before them all.
    struct MainThread;
    impl Drop for MainThread {
        fn drop(&mut self) {
            drain();
        }
    }
    thread_local!(static MAIN_THREAD: MainThread = const { MainThread });
    if rustix::thread::gettid() == rustix::process::getpid() {
        let _ = MAIN_THREAD.try_with(|_| ());
    }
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

/// What the current thread is in the middle of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Normal,
    /// Its work goes into a graph.
    Capturing,
    /// It runs a user's code for a stream, which would deadlock if it used a device.
    Callback,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Normal) };
}

impl Mode {
    #[inline]
    pub(crate) fn current() -> Self {
        MODE.get()
    }

    /// Runs `body` in this mode.
    pub(crate) fn scope<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore(Mode);
        impl Drop for Restore {
            fn drop(&mut self) {
                MODE.set(self.0);
            }
        }
        let _restore = Restore(MODE.replace(self));
        body()
    }
}

/// A backend's object, whose destructor runs only where the driver may be called.
pub(crate) struct Raw<T: Send + 'static>(ManuallyDrop<T>);

impl<T: Send + 'static> Raw<T> {
    pub(crate) fn new(object: T) -> Self {
        Self(ManuallyDrop::new(object))
    }
}

impl<T: Send + 'static> Deref for Raw<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + 'static> Drop for Raw<T> {
    fn drop(&mut self) {
        if stopped() {
            return;
        }
        // SAFETY: taken once, here.
        let object = unsafe { ManuallyDrop::take(&mut self.0) };
        if Mode::current() == Mode::Callback {
            // Should the thread not start, the object leaks.
            let _ = spawn_with("gpu-drop", object, |_| ());
        } else {
            drop(object);
        }
    }
}
