//! Stopping our threads before a driver tears itself down.
//!
//! `exit` first destroys the calling thread's thread-locals, which may still use a device. Then it
//! runs the exit handlers, newest first, while all other threads go on running. Drivers have such
//! handlers, and add more as they are used, so ours has to be newer than any of those.
//!
//! A *lookout* achieves that. It is a thread-local whose destructor registers our handler, at the
//! last moment before the handlers run. The main thread has one, and so has each thread that opens a
//! device. Should another thread exit, we rely on having registered the handler again now and then.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use gpu_core::support::poll;
use parking_lot::Mutex;

use super::{EXITING, RUNNING, STATE, stopped};

/// How long exit waits for our threads. One may be in a call that waits for work that never ends.
const PATIENCE: Duration = Duration::from_secs(2);

/// Set as exit begins. Our threads finish what they are in, and start nothing more.
static DRAINING: AtomicBool = AtomicBool::new(false);
/// How many of our own threads are inside a driver.
static IN_BACKGROUND: AtomicUsize = AtomicUsize::new(0);
/// Whether any driver has started.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// The loader calls this on the main thread, which is the one that usually exits, and which in a
/// server may never call us.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = post_lookout;

extern "C" fn post_lookout() {
    struct Lookout;
    impl Drop for Lookout {
        fn drop(&mut self) {
            renew_handler();
        }
    }
    thread_local!(static LOOKOUT: Lookout = const { Lookout });
    let _ = LOOKOUT.try_with(|_| ());
}

/// Makes [`drain`] the newest exit handler.
fn renew_handler() {
    if IS_WATCHING.load(SeqCst) && !stopped() {
        // SAFETY: the handler touches only atomics.
        unsafe { libc::atexit(drain) };
    }
}

/// Lets our threads finish what they are in, and has them start nothing more.
extern "C" fn drain() {
    // It is registered many times, but a thread that is stuck is waited for only once.
    if !DRAINING.swap(true, SeqCst) {
        let _ = poll::within(PATIENCE, || Ok(stopped() || IN_BACKGROUND.load(SeqCst) == 0));
    }
}

/// Whether our threads have been told to stop.
pub(super) fn has_begun() -> bool {
    DRAINING.load(SeqCst)
}

/// Call after a backend's driver has started. From the handler that this registers on, which runs
/// before the driver's own teardown, no call of ours reaches a driver.
pub(crate) fn watch_for_exit(backend: &str) {
    extern "C" fn at_exit() {
        drain();
        let _ = STATE.compare_exchange(RUNNING, EXITING, SeqCst, SeqCst);
    }
    IS_WATCHING.store(true, SeqCst);
    post_lookout();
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
    struct Inside;
    impl Drop for Inside {
        fn drop(&mut self) {
            IN_BACKGROUND.fetch_sub(1, SeqCst);
        }
    }
    IN_BACKGROUND.fetch_add(1, SeqCst);
    let _inside = Inside;
    let result = (!has_begun()).then(work)?;
    // A driver adds most of its handlers early on, and handlers cannot be removed. So ours is
    // renewed at ever longer intervals.
    static CALLS: AtomicU64 = AtomicU64::new(1);
    if CALLS.fetch_add(1, Relaxed).is_power_of_two() {
        renew_handler();
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_main_thread_that_never_called_us_stops_our_threads_before_a_drivers_late_handler() {
        const QUIET: i32 = 42;
        extern "C" fn drivers_handler() {
            // SAFETY: it takes any status.
            unsafe { libc::_exit(if in_background(|| ()).is_none() { QUIET } else { 1 }) }
        }
        if std::env::var_os("IS_EXITING").is_some() {
            std::thread::spawn(|| watch_for_exit("driver")).join().unwrap();
            // SAFETY: the handler only ends the process.
            unsafe { libc::atexit(drivers_handler) };
            return;
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args([std::thread::current().name().unwrap(), "--exact"]).env("IS_EXITING", "1");
        assert_eq!(again.output().unwrap().status.code(), Some(QUIET));
    }
}
