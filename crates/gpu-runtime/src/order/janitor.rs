use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, ReentrantMutex};

use super::Stamps;
use crate::context::Context;
use crate::process;

/// Frees that stall the device wait for it to be idle, until this much has piled up.
const STALLING_BYTES: usize = 256 << 20;
/// Each time this many chores have come, the thread's pause is cut short.
const BATCH: usize = 32;
const LINGER: Duration = Duration::from_secs(1);

/// What releasing something does to the device's other work.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    Free,
    /// The driver waits for the whole device, as it does in `cuMemFree`. Holds the bytes at stake.
    Stalls(usize),
}

/// Releases things once the device has finished with them, so that `Drop` never blocks.
#[derive(Default)]
pub(crate) struct Janitor {
    state: Mutex<State>,
    arrived: Condvar,
    /// Held for a whole sweep, so that one who sweeps also waits for a sweep in progress.
    sweeping: ReentrantMutex<()>,
}

#[derive(Default)]
struct State {
    chores: Vec<Chore>,
    /// Values of [`UsersValue`]s that have been dropped.
    users_values: Vec<Box<dyn Send>>,
    running: bool,
    idle: bool,
}

struct Chore {
    after: Stamps,
    /// What it counts for among the frees that stall the device; 0 for any other.
    stalling_bytes: usize,
    /// Leaked unless it runs: what it holds may be in use.
    release: ManuallyDrop<Box<dyn FnOnce() + Send>>,
}

/// A user's value, which only the janitor's thread drops, and outside any sweep. Its destructor may
/// need a lock, such as Python's, that a thread holds while it sweeps or waits for a sweep.
pub(crate) struct UsersValue(Option<(Box<dyn Send + Sync>, Arc<Context>)>);

impl UsersValue {
    pub(crate) fn new<T: Send + Sync + 'static>(context: &Arc<Context>, value: T) -> Self {
        Self(std::mem::needs_drop::<T>().then(|| (Box::new(value) as _, context.clone())))
    }
}

impl Drop for UsersValue {
    fn drop(&mut self) {
        if let Some((value, context)) = self.0.take() {
            let mut state = context.janitor.state.lock();
            state.users_values.push(value);
            context.call_janitor(&mut state);
        }
    }
}

impl Context {
    /// Calls `release`, on another thread, once `after` is reached. On a lost device, never.
    pub(crate) fn defer(
        self: &Arc<Self>,
        after: Stamps,
        cost: Cost,
        release: impl FnOnce() + Send + 'static,
    ) {
        let stalling_bytes = if let Cost::Stalls(bytes) = cost { bytes.max(1 << 20) } else { 0 };
        let chore = Chore { after, stalling_bytes, release: ManuallyDrop::new(Box::new(release)) };
        if process::stopped() || self.is_lost() {
            return std::mem::forget(chore);
        }
        let mut state = self.janitor.state.lock();
        state.chores.push(chore);
        if state.idle || !state.running || state.chores.len().is_multiple_of(BATCH) {
            self.call_janitor(&mut state);
        }
    }

    fn call_janitor(self: &Arc<Self>, state: &mut State) {
        if state.running {
            self.janitor.arrived.notify_one();
        } else {
            // Without a thread the chore waits for the next one, or for a sweep.
            state.running =
                process::spawn_with("gpu-janitor", self.clone(), |context| context.run_janitor())
                    .inspect_err(|error| tracing::warn!(%error, "freeing is delayed"))
                    .is_ok();
        }
    }

    /// Drops `object` as [`defer`](Self::defer) would call a function.
    pub(crate) fn retire(self: &Arc<Self>, after: Stamps, cost: Cost, object: impl Send + 'static) {
        self.defer(after, cost, move || drop(object));
    }

    /// Does every chore that is due, and says whether there was one.
    pub(crate) fn sweep(&self) -> bool {
        let _sweeping = self.janitor.sweeping.lock();
        let mut any = false;
        // One release can retire something else.
        while self.sweep_once() {
            any = true;
        }
        any
    }

    /// Runs `body` while no other thread is releasing anything.
    pub(crate) fn between_sweeps<T>(&self, body: impl FnOnce() -> T) -> T {
        let _sweeping = self.janitor.sweeping.lock();
        body()
    }

    fn sweep_once(&self) -> bool {
        let chores = std::mem::take(&mut self.janitor.state.lock().chores);
        if self.is_lost() {
            std::mem::forget(chores);
            return false;
        }
        // Chores come roughly in order, so one query that says no answers for a stream's later ones.
        let mut busy = Vec::new();
        let (mut due, mut later): (Vec<_>, Vec<_>) = chores.into_iter().partition(|chore| {
            let blocked = chore.after.iter().any(|stamp| busy.contains(&stamp.timeline.id));
            let due = chore.after.have_passed() || !blocked && chore.after.are_reached();
            if let (false, false, [only]) = (due, blocked, chore.after.iter().as_slice()) {
                busy.push(only.timeline.id);
            }
            due
        });
        let at_stake = due.iter().map(|chore| chore.stalling_bytes).fold(0, usize::saturating_add);
        if (1..STALLING_BYTES).contains(&at_stake) && !self.all_work().are_reached() {
            later.extend(due.extract_if(.., |chore| chore.stalling_bytes > 0));
        }
        self.janitor.state.lock().chores.splice(..0, later);
        let any = !due.is_empty();
        for chore in due {
            // A backend's panic must not end the cleaning.
            let _ = catch_unwind(AssertUnwindSafe(ManuallyDrop::into_inner(chore.release)));
        }
        any
    }

    /// Says whether there was one.
    fn drop_users_values(&self) -> bool {
        let values = std::mem::take(&mut self.janitor.state.lock().users_values);
        let any = !values.is_empty();
        values.into_iter().for_each(|value| _ = catch_unwind(AssertUnwindSafe(|| drop(value))));
        any
    }

    fn run_janitor(&self) {
        let shortest = Duration::from_micros(200);
        let mut pause = shortest;
        while let Some(any) = process::in_background(|| self.sweep() | self.drop_users_values()) {
            pause = if any { shortest } else { (pause * 2).min(Duration::from_millis(20)) };
            let mut state = self.janitor.state.lock();
            if !state.users_values.is_empty() {
                continue;
            }
            state.idle = state.chores.is_empty();
            let wait = if state.idle { LINGER } else { pause };
            self.janitor.arrived.wait_for(&mut state, wait);
            let is_done = state.chores.is_empty() && state.users_values.is_empty();
            if std::mem::take(&mut state.idle) && is_done {
                // Another thread's sweep may hold chores that it will put back.
                if self.janitor.sweeping.try_lock().is_some() {
                    state.running = false;
                    return;
                }
            }
        }
    }
}
