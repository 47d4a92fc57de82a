//! Choosing the moment for releases that stall the device.
//!
//! Freeing pinned, managed or exportable memory makes a driver wait for all work in flight, and it
//! keeps every other thread from launching until then. On an idle device that costs nothing, but a
//! server's device is never idle. So we time how long the work in flight takes to drain, which is
//! about how long a stall would last, and release everything at once when that is a small share of
//! the time that the releases have waited. A long kernel is therefore never stalled behind.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::helper::{Helper, Round, Urgency};
use super::janitor::Release;
use super::{Context, Stamps, poll_until};
use crate::sync::{AtomicBool, AtomicU64, Instant, Mutex, rank};

/// Releases wait this many times as long as the stall that they are expected to cause.
const PATIENCE: u32 = 10;
/// With this much memory waiting, they go as soon as the work in flight has drained once.
const URGENT_BYTES: usize = 256 << 20;
/// How long a new wait for another process is held back for the sake of releases.
const LONGEST_GAP: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Reclaimer {
    pile: Mutex<rank::Leaf, Pile>,
    /// How many releases are in the pile or running.
    outstanding: AtomicU64,
    /// Whether releases were due, but a stream was waiting for another process.
    is_held_up: AtomicBool,
    pub(super) running: Mutex<rank::Reclaiming, ()>,
    thread: Helper,
}

#[derive(Default)]
struct Pile {
    releases: Vec<Release>,
    bytes: usize,
    since: Option<Instant>,
}

impl Pile {
    /// Whether to go now that the work which was in flight at `start` has drained.
    fn is_due(&self, start: Instant) -> bool {
        // A drain that began before the pile did says nothing of the work that came with the pile.
        self.since.filter(|&since| since <= start).is_some_and(|since| {
            self.bytes >= URGENT_BYTES || since.elapsed() >= start.elapsed() * PATIENCE
        })
    }
}

impl Context {
    /// Takes over a release whose own work has finished.
    pub(super) fn reclaim_later(self: &Arc<Self>, bytes: usize, release: Release) {
        let Reclaimer { pile, outstanding, thread, .. } = &self.reclaimer;
        outstanding.fetch_add(1, SeqCst);
        let mut pile = pile.lock();
        pile.releases.push(release);
        pile.bytes = pile.bytes.saturating_add(bytes);
        pile.since.get_or_insert_with(Instant::now);
        drop(pile);
        if let Err(error) = thread.call("gpu-reclaim", Urgency::Soon, self, Self::run_reclaimer) {
            tracing::warn!(%error, "freeing is delayed");
        }
    }

    /// Runs the waiting releases now, whatever that stalls.
    pub(crate) fn reclaim(&self) {
        // The driver would wait for ever if the other process died.
        let is_held_up = self.peer_waits.any();
        self.reclaimer.is_held_up.store(is_held_up, SeqCst);
        if is_held_up || self.is_lost() {
            return;
        }
        let _running = self.reclaimer.running.lock();
        let Pile { releases, .. } = std::mem::take(&mut *self.reclaimer.pile.lock());
        for release in releases {
            release.run();
            self.reclaimer.outstanding.fetch_sub(1, SeqCst);
        }
    }

    /// Call before a stream waits for another process. A consumer may always have such a wait pending,
    /// so when releases are due, it lets the present ones end and runs the releases itself.
    pub(crate) fn make_way_for_releases(&self) {
        if self.reclaimer.is_held_up.swap(false, SeqCst)
            && poll_until(Some(LONGEST_GAP), || Ok(self.peer_waits.have_ended())).is_ok()
        {
            self.reclaim();
        }
    }

    /// Says whether it did.
    pub(super) fn reclaim_if_idle(&self) -> bool {
        let is_due = self.reclaimer.outstanding.load(SeqCst) > 0 && self.all_work().poll();
        is_due.then(|| self.reclaim()).is_some()
    }

    fn run_reclaimer(self: &Arc<Self>) {
        let Reclaimer { pile, outstanding, thread, .. } = &self.reclaimer;
        let mut draining: Option<(Stamps, Instant)> = None;
        thread.repeat(|| {
            let (work, start) = draining.get_or_insert_with(|| (self.all_work(), Instant::now()));
            let has_drained = work.poll();
            if has_drained {
                let is_due = pile.lock().is_due(*start);
                if is_due {
                    self.reclaim();
                } else {
                    self.reclaim_if_idle();
                }
            }
            let has_more = outstanding.load(SeqCst) > 0 && !self.is_lost();
            if has_drained || !has_more || work.is_abandoned() {
                draining = None;
            }
            Round { did_some: false, has_more }
        });
    }
}
