//! Threads that call HIP in place of a thread that is ending.
//!
//! HIP 6.3 keeps an object for each thread in a thread-local, and goes on using it after that
//! thread-local's destructor has freed it. A user's own thread-local may be destroyed later still,
//! and drop or use a stream as it goes. Such calls are handed to a stand-in, while the caller waits.
//! Stand-ins never end, so HIP's object for them is always there.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use gpu_core::{Error, Result};
use parking_lot::{Condvar, Mutex};

/// As much as a main thread has, since stand-ins also run the compiler.
const STACK_BYTES: usize = 8 << 20;

/// The stand-ins that have no caller. Each caller takes its own, because a call may block.
static IDLE: Mutex<Vec<Arc<StandIn>>> = Mutex::new(Vec::new());

/// Whether HIP's thread-locals may be gone. Ask before each call into HIP.
///
/// Destructors run newest first. Ours is registered just before HIP's, or else after it, so no
/// user's destructor can run when HIP's has and ours has not.
#[inline]
pub(crate) fn thread_is_ending() -> bool {
    struct Witness;
    impl Drop for Witness {
        fn drop(&mut self) {}
    }
    thread_local!(static WITNESS: Witness = const { Witness });
    WITNESS.try_with(|_| ()).is_err()
}

/// Runs `work` on this thread, or on a stand-in if this one is ending.
///
/// # Safety
///
/// As for [`run`].
#[inline]
pub(crate) unsafe fn run_if_ending<T: Send>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the caller's rule.
    if thread_is_ending() { unsafe { run(work) } } else { work() }
}

/// Runs `work` on a stand-in, and waits for it.
///
/// # Safety
///
/// `work` may run on another thread. It is not `Send` only for holding raw pointers.
#[cold]
pub(crate) unsafe fn run<T: Send>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (mut work, mut outcome) = (Some(work), None);
    let mut job = || outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    let stand_in = StandIn::take()?;
    stand_in.perform(&mut job);
    IDLE.lock().push(stand_in);
    match outcome {
        Some(Ok(result)) => result,
        Some(Err(panic)) => resume_unwind(panic),
        None => unreachable!("`perform` returns only when the job has run"),
    }
}

struct StandIn {
    /// A forked child inherits this value, but not the thread.
    process: u32,
    job: Mutex<Option<Job>>,
    has_changed: Condvar,
}

struct Job(*mut dyn FnMut());

// SAFETY: the caller of `run` vouches for the work, and does not touch it until it is done.
unsafe impl Send for Job {}

impl StandIn {
    fn take() -> Result<Arc<Self>> {
        let process = std::process::id();
        if let Some(idle) = IDLE.lock().pop().filter(|idle| idle.process == process) {
            return Ok(idle);
        }
        let new = Arc::new(Self { process, job: Mutex::new(None), has_changed: Condvar::new() });
        let thread = std::thread::Builder::new().name("gpu-stand-in".into());
        let served = new.clone();
        let started = thread.stack_size(STACK_BYTES).spawn(move || served.serve());
        started.map(|_| new).map_err(|cause| Error::io("start a thread to call HIP", cause))
    }

    fn perform(&self, job: &mut dyn FnMut()) {
        // SAFETY: this only hides the lifetime, and the job is done before this function returns.
        let job = unsafe { std::mem::transmute::<&mut dyn FnMut(), *mut dyn FnMut()>(job) };
        let mut slot = self.job.lock();
        *slot = Some(Job(job));
        self.has_changed.notify_all();
        self.has_changed.wait_while(&mut slot, |slot| slot.is_some());
    }

    fn serve(&self) {
        let mut slot = self.job.lock();
        loop {
            if let Some(Job(job)) = slot.take() {
                // SAFETY: the job's owner cannot leave `perform` until we let go of the lock.
                unsafe { (*job)() };
                self.has_changed.notify_all();
            }
            self.has_changed.wait(&mut slot);
        }
    }
}
