//! Runs one block of a kernel on one host thread.
//!
//! Threads run back to back on one fiber. When one waits it keeps that fiber, and the rest move to
//! another. Each warp is taken as far as it can go before the next, so only a block-wide barrier
//! needs a fiber for every thread. A thread that has exited is never waited for.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpu_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::abi::{EntryPoint, Reason, Run, Wait};
use crate::fiber::{Fiber, Stop};
use crate::grid::cores;

/// Fibers are dear to make, so schedulers are kept for any thread to use.
static SPARE: Mutex<Vec<Scheduler>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(crate) struct Scheduler {
    fibers: Vec<Fiber>,
    idle: Vec<usize>,
    /// By thread. Empty until a thread waits.
    waiting: Vec<Option<Waiter>>,
    /// What each lane brought to its warp's latest meeting.
    exchanged: Vec<u64>,
}

// SAFETY: it changes threads only between blocks, when no fiber is inside a kernel.
unsafe impl Send for Scheduler {}

#[derive(Clone, Copy)]
struct Waiter {
    fiber: usize,
    request: NonNull<Wait>,
    reason: Reason,
    mask: u64,
    value: u64,
}

impl Scheduler {
    /// Lends a scheduler to `work`. After an error its fibers are mid-kernel, so it is dropped.
    pub(crate) fn with<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut scheduler = SPARE.lock().pop().unwrap_or_default();
        let outcome = work(&mut scheduler)?;
        let mut spare = SPARE.lock();
        if spare.len() < 2 * cores() {
            spare.push(scheduler);
        }
        Ok(outcome)
    }

    /// Runs whole blocks from `run.index` on, through `run.last_block` or the first in which a thread
    /// waits, and leaves `run.index` at that one. Paused threads give up once `is_cancelled`.
    ///
    /// # Safety
    ///
    /// The kernel is sound with `run`'s arguments and extents, and was compiled for `warp_size`.
    pub(crate) unsafe fn run(
        &mut self,
        entry_point: EntryPoint,
        run: &mut Run,
        warp_size: usize,
        is_cancelled: &AtomicBool,
    ) -> Result<()> {
        let threads = run.block.volume() as usize;
        let run = &raw mut *run;
        self.waiting.clear();
        let (mut next, mut end) = (0, threads);
        while next < threads {
            let fiber = self.idle_fiber()?;
            // SAFETY: fibers read `run` only while this thread lets them run, and the loops below
            // end with all of them idle, unless an error has them dropped.
            let stop = unsafe {
                ((*run).first, (*run).end) = (next as u32, end as u32);
                self.fibers[fiber].start(entry_point, run)
            };
            if stop.is_some() {
                self.waiting.resize(threads, None);
                // SAFETY: every fiber is suspended.
                unsafe { (*run).last_block = (*run).index.x };
            }
            next = self.note(fiber, stop)?.map_or(end, |thread| thread + 1);
            let warp = (next - 1) / warp_size * warp_size;
            end = threads.min(warp + warp_size);
            if next == end {
                self.advance_warp(warp..end.min(self.waiting.len()))?;
                end = threads;
            }
        }
        while self.release_block(is_cancelled)? {
            for warp in (0..threads).step_by(warp_size) {
                self.advance_warp(warp..threads.min(warp + warp_size))?;
            }
        }
        Ok(())
    }

    fn idle_fiber(&mut self) -> Result<usize> {
        loop {
            if let Some(fiber) = self.idle.pop() {
                return Ok(fiber);
            }
            let made = self.fibers.len();
            self.fibers.extend(Fiber::batch()?);
            self.idle.extend((made..self.fibers.len()).rev());
        }
    }

    /// Files a fiber that has stopped, and tells which thread it holds.
    fn note(&mut self, fiber: usize, stop: Stop) -> Result<Option<usize>> {
        let Some(request) = stop else {
            self.idle.push(fiber);
            return Ok(None);
        };
        // SAFETY: the request is on the stack of a suspended fiber.
        let Wait { reason, thread, mask, value, data } = unsafe { request.read() };
        if reason == Reason::Fault {
            // SAFETY: a fault comes with a C string.
            let cause = unsafe { CStr::from_ptr(data.cast()) }.to_string_lossy();
            return Err(Error::new(ErrorKind::DeviceLost, format!("thread {thread}: {cause}")));
        }
        let changed = || Error::new(ErrorKind::DeviceLost, "a thread changed its `threadIdx`");
        *self.waiting.get_mut(thread as usize).ok_or_else(changed)? =
            Some(Waiter { fiber, request, reason, mask, value });
        Ok(Some(thread as usize))
    }

    fn resume(&mut self, thread: usize, mask: u64, value: u64) -> Result<()> {
        let Some(Waiter { fiber, mut request, .. }) = self.waiting[thread].take() else {
            return Ok(());
        };
        // SAFETY: the request is on the stack of a suspended fiber.
        let answer = unsafe { request.as_mut() };
        (answer.mask, answer.value, answer.data) = (mask, value, self.exchanged.as_ptr().cast());
        let stop = self.fibers[fiber].resume();
        self.note(fiber, stop).map(drop)
    }

    /// Holds the warp's meetings until each lane has exited, paused or reached the block's barrier.
    fn advance_warp(&mut self, threads: std::ops::Range<usize>) -> Result<()> {
        while let Some(present) = self.waiting.get(threads.clone()).and_then(next_meeting) {
            let lanes = self.waiting[threads.clone()].iter();
            self.exchanged.clear();
            self.exchanged.extend(lanes.map(|lane| lane.map_or(0, |lane| lane.value)));
            for lane in (0..threads.len()).filter(|lane| present >> lane & 1 == 1) {
                self.resume(threads.start + lane, present, 0)?;
            }
        }
        Ok(())
    }

    /// Resumes the paused threads, or else those at the barrier. `false` if all have exited.
    fn release_block(&mut self, is_cancelled: &AtomicBool) -> Result<bool> {
        let (mut reason, mut votes) = (None, 0);
        for waiter in self.waiting.iter().flatten() {
            reason = if reason == Some(Reason::Pause) { reason } else { Some(waiter.reason) };
            votes += u64::from(waiter.value == 1);
        }
        if reason == Some(Reason::Pause) {
            if is_cancelled.load(Relaxed) {
                return Err(Error::new(ErrorKind::DeviceLost, "another block faulted"));
            }
            std::thread::yield_now();
        }
        for thread in 0..self.waiting.len() {
            if self.waiting[thread].is_some_and(|waiter| Some(waiter.reason) == reason) {
                self.resume(thread, 0, votes)?;
            }
        }
        Ok(reason.is_some())
    }
}

/// The lanes that meet next.
///
/// A meeting is due once every lane that it names has come or exited. If none is due and no lane is
/// merely paused, the missing lanes can never come, and as on a GPU those present go on.
fn next_meeting(lanes: &[Option<Waiter>]) -> Option<u64> {
    let lanes_where = |test: &dyn Fn(&Waiter) -> bool| {
        let lanes = lanes.iter().enumerate();
        lanes.fold(0, |mask, (at, lane)| mask | u64::from(lane.as_ref().is_some_and(test)) << at)
    };
    let mut unseen = lanes_where(&|lane| matches!(lane.reason, Reason::Warp | Reason::Converge));
    let (mut converged, mut incomplete) = (None, None);
    while let Some(first) = lanes.get(unseen.trailing_zeros() as usize).copied().flatten() {
        let present = lanes_where(&|lane| lane.reason == first.reason && lane.mask == first.mask);
        unseen &= !present;
        if first.reason == Reason::Converge {
            // The earliest line goes first, so that lanes in a branch catch up with those after it.
            converged = Some(converged.unwrap_or((u64::MAX, 0)).min((first.mask, present)));
        } else if first.mask & !present == 0 || first.mask & !present & lanes_where(&|_| true) == 0
        {
            return Some(present);
        } else {
            incomplete.get_or_insert(present);
        }
    }
    let is_stuck = |_: &u64| lanes_where(&|lane| lane.reason == Reason::Pause) == 0;
    converged.map(|(_, present)| present).or(incomplete.filter(is_stuck))
}
