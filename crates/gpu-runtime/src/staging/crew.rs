use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::streaming;
use crate::process;

/// The share of a copy that a thread takes at a time.
const PIECE_BYTES: usize = 64 << 10;
/// How long a helper stays awake for the next chunk: waking it takes as long as copying one.
const ALERT: Duration = Duration::from_micros(300);

/// How a transfer's host copies are made.
#[derive(Clone, Copy)]
pub(crate) struct Manner {
    is_shared: bool,
    /// Whether its stores bypass the caches.
    is_streaming: bool,
}

impl Manner {
    /// For `bytes` that go to pinned memory. The device reads them faster from memory than from a
    /// core's cache.
    pub(crate) fn of_upload(bytes: usize) -> Self {
        Self { is_shared: bytes >= 256 << 10, is_streaming: true }
    }

    /// For `bytes` that the host goes on to use. While they fit in one core's cache, that core copies
    /// them fastest alone, and while they fit in those of all the cores, they are best left there.
    pub(crate) fn of_download(bytes: usize) -> Self {
        Self { is_shared: bytes > 1 << 20, is_streaming: bytes > 8 << 20 }
    }
}

/// Threads that share large host copies, because one core cannot fill a PCIe link.
///
/// They never call a driver and never block the caller, who does whatever they have not taken.
#[derive(Default)]
pub(crate) struct Crew(Arc<Board>);

#[derive(Default)]
struct Board {
    /// Threads wanted, the caller's among them.
    size: AtomicUsize,
    /// Counts the jobs posted.
    posted: AtomicUsize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    job: Option<Arc<Job>>,
    helpers: usize,
}

struct Job {
    source: *const u8,
    destination: *mut u8,
    bytes: usize,
    streaming: bool,
    taken: AtomicUsize,
    copied: AtomicUsize,
}

// SAFETY: each piece goes to one thread, and the poster keeps both ranges until all are copied.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
unsafe fn copy_piece(source: *const u8, destination: *mut u8, bytes: usize, is_streaming: bool) {
    // SAFETY: the caller says so.
    unsafe {
        match is_streaming {
            true => streaming::copy(source, destination, bytes),
            false => destination.copy_from_nonoverlapping(source, bytes),
        }
    }
}

impl Job {
    fn work(&self) {
        loop {
            let start = self.taken.fetch_add(PIECE_BYTES, Relaxed);
            if start >= self.bytes {
                return;
            }
            let bytes = PIECE_BYTES.min(self.bytes - start);
            // SAFETY: this piece is ours alone, and its poster is still waiting for it.
            unsafe {
                let (source, destination) = (self.source.add(start), self.destination.add(start));
                copy_piece(source, destination, bytes, self.streaming);
            }
            self.copied.fetch_add(bytes, Release);
        }
    }
}

impl Crew {
    pub(super) fn size(&self) -> usize {
        self.0.size.load(Relaxed)
    }

    pub(super) fn set_size(&self, threads: usize) {
        let _state = self.0.state.lock();
        self.0.size.store(threads, Relaxed);
        self.0.changed.notify_all();
    }

    /// Wakes the helpers ahead of a copy that they will share.
    pub(crate) fn alert(&self, manner: Manner) {
        if manner.is_shared {
            self.post(None);
        }
    }

    /// Copies `bytes` that the host goes on to use.
    ///
    /// # Safety
    ///
    /// As for [`std::ptr::copy_nonoverlapping`].
    pub(crate) unsafe fn copy(&self, source: *const u8, destination: *mut u8, bytes: usize) {
        // SAFETY: the caller says so.
        unsafe { self.copy_part(source, destination, bytes, Manner::of_download(bytes), || ()) }
    }

    /// Copies `bytes` of a transfer, and runs `meanwhile` as the helpers start on it.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy), and `meanwhile` touches neither range.
    pub(crate) unsafe fn copy_part<T>(
        &self,
        source: *const u8,
        destination: *mut u8,
        bytes: usize,
        manner: Manner,
        meanwhile: impl FnOnce() -> T,
    ) -> T {
        /// Ends the copy, even if `meanwhile` panics.
        struct Finish(Arc<Job>);
        impl Drop for Finish {
            fn drop(&mut self) {
                self.0.work();
                while self.0.copied.load(Acquire) < self.0.bytes {
                    std::thread::yield_now();
                }
            }
        }
        if !manner.is_shared || bytes <= PIECE_BYTES {
            let result = meanwhile();
            // SAFETY: the caller says so.
            unsafe { copy_piece(source, destination, bytes, manner.is_streaming) };
            return result;
        }
        let job = Finish(Arc::new(Job {
            source,
            destination,
            bytes,
            streaming: manner.is_streaming,
            taken: 0.into(),
            copied: 0.into(),
        }));
        self.post(Some(&job.0));
        meanwhile()
    }

    fn post(&self, job: Option<&Arc<Job>>) {
        let mut state = self.0.state.lock();
        if let Some(job) = job {
            state.job = Some(job.clone());
        }
        while state.helpers + 1 < self.size() {
            let board = self.0.clone();
            if process::spawn("gpu-copy", move || board.help()).is_err() {
                break;
            }
            state.helpers += 1;
        }
        self.0.posted.fetch_add(1, Release);
        drop(state);
        self.0.changed.notify_all();
    }
}

impl Board {
    fn help(&self) {
        let mut seen = 0;
        loop {
            let idle_since = Instant::now();
            while self.posted.load(Acquire) == seen && idle_since.elapsed() < ALERT {
                std::thread::yield_now();
            }
            let mut state = self.state.lock();
            let dismissed = |state: &State| state.helpers >= self.size.load(Relaxed);
            self.changed.wait_while(&mut state, |state| {
                self.posted.load(Acquire) == seen && !dismissed(state)
            });
            if dismissed(&state) {
                state.helpers -= 1;
                return;
            }
            seen = self.posted.load(Acquire);
            let job = state.job.clone();
            drop(state);
            job.inspect(|job| job.work());
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if !process::stopped() {
            self.set_size(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORTH_SHARING: usize = (1 << 20) + 1;

    #[test]
    fn helpers_start_on_need_sleep_when_idle_and_leave_with_the_crew() {
        let crew = Crew::default();
        crew.set_size(3);
        let (board, source, mut destination) =
            (crew.0.clone(), vec![1; WORTH_SHARING], vec![0; WORTH_SHARING]);
        for (bytes, helpers) in [(WORTH_SHARING - 1, 0), (WORTH_SHARING, 2)] {
            // SAFETY: both hold `bytes`.
            unsafe { crew.copy(source.as_ptr(), destination.as_mut_ptr(), bytes) };
            assert_eq!(board.state.lock().helpers, helpers);
        }
        let eventually = |condition: &dyn Fn() -> bool| {
            (0..1000)
                .inspect(|_| std::thread::sleep(Duration::from_millis(10)))
                .any(|_| condition())
        };
        // Notifying counts the threads that were asleep.
        assert!(eventually(&|| board.changed.notify_all() == 2));
        drop(crew);
        assert!(eventually(&|| board.state.lock().helpers == 0));
    }

    #[test]
    fn copies_from_several_threads_at_once_are_exact() {
        let crew = Crew::default();
        crew.set_size(3);
        std::thread::scope(|scope| {
            for seed in 0..3 {
                let crew = &crew;
                scope.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(seed);
                    let mut source = vec![0; 3 << 20];
                    random.fill(&mut source);
                    for _ in 0..20 {
                        let bytes = random.usize(..source.len());
                        let mut destination = vec![0; bytes + 1];
                        // SAFETY: both hold `bytes`.
                        unsafe { crew.copy(source.as_ptr(), destination.as_mut_ptr(), bytes) };
                        assert_eq!(destination.pop(), Some(0));
                        assert!(destination == source[..bytes]);
                    }
                });
            }
        });
    }
}
