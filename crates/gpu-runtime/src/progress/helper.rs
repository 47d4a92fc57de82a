use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gpu_core::Result;

use crate::process;
use crate::sync::{AtomicU64, Condvar, Mutex, rank};

/// How long a thread outlives its last piece of work.
const LINGER: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// One of a device's threads, which exists only while it has work.
///
/// Whoever has work for it first stores the work and then [calls](Self::call). The thread reads the
/// [number of calls](Self::calls), looks for work, and sleeps only if that number has not changed.
#[derive(Default)]
pub(crate) struct Helper {
    state: Mutex<rank::Leaf, State>,
    called: Condvar,
    calls: AtomicU64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Absent,
    Working,
    Lingering,
}

/// Whether a call cuts a working thread's pause short. Waking a thread costs the caller microseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    Now,
    Soon,
}

/// What a thread found in one look for work.
pub(super) struct Round {
    pub(super) did_some: bool,
    pub(super) has_more: bool,
}

impl Helper {
    /// Has the thread look for work, starting it with `body` if need be.
    pub(crate) fn call<T: Send + Sync + 'static>(
        &self,
        name: &str,
        urgency: Urgency,
        owner: &Arc<T>,
        body: fn(&Arc<T>),
    ) -> Result<()> {
        let mut state = self.state.lock();
        self.calls.fetch_add(1, SeqCst);
        if *state == State::Absent {
            spawn(name, owner.clone(), body)?;
        }
        let was_lingering = std::mem::replace(&mut *state, State::Working) == State::Lingering;
        drop(state);
        if was_lingering || urgency == Urgency::Now {
            self.called.notify_one();
        }
        Ok(())
    }

    pub(crate) fn calls(&self) -> u64 {
        self.calls.load(SeqCst)
    }

    /// Sleeps for up to `duration`, unless there have been more calls than `seen`.
    pub(super) fn pause(&self, seen: u64, duration: Duration) {
        let mut state = self.state.lock();
        if self.calls() == seen {
            self.called.wait_for(&mut state.plain, duration);
        }
    }

    /// Waits a while for more calls than `seen`. If none comes, the thread must end.
    pub(crate) fn linger(&self, seen: u64) -> bool {
        let mut state = self.state.lock();
        if self.calls() == seen {
            *state = State::Lingering;
            self.called.wait_for(&mut state.plain, LINGER);
        }
        let is_called = self.calls() != seen;
        *state = if is_called { State::Working } else { State::Absent };
        is_called
    }

    /// The body of a thread that is in no hurry: it runs `round` until there is no more work or the
    /// process exits, and pauses for longer each time that nothing was due.
    pub(super) fn repeat(&self, mut round: impl FnMut() -> Round) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let seen = self.calls();
            let Some(Round { did_some, has_more }) = process::in_background(&mut round) else {
                return;
            };
            let is_quiet = has_more && !did_some;
            pause = if is_quiet { (pause * 2).min(LONGEST_PAUSE) } else { SHORTEST_PAUSE };
            if has_more {
                self.pause(self.calls(), pause);
            } else if !self.linger(seen) {
                return;
            }
        }
    }
}

#[cfg(not(all(test, shuttle)))]
use process::spawn_with as spawn;

#[cfg(all(test, shuttle))]
fn spawn<T: Send + 'static>(_: &str, owner: T, body: fn(&T)) -> Result<()> {
    shuttle::thread::spawn(move || body(&owner));
    Ok(())
}
