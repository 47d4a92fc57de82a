//! The 64-byte packets of HSA's queues (AQL), and the signals that they wait on and complete.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use anyhow::{Result, bail};
use gpu_core::Dim3;

use crate::event;

const VENDOR: u8 = 0;
pub(crate) const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
/// AMD's packet that waits for a signal's value to meet a condition.
const VENDOR_BARRIER_VALUE: u8 = 2;

/// The clock of the GPU and the system alike, in nanoseconds.
pub(crate) fn clock() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// `amd_signal_t`.
#[repr(C)]
struct Signal {
    _kind: u64,
    value: AtomicI64,
    mailbox: u64,
    event: u32,
    started: AtomicU64,
    ended: AtomicU64,
}

/// A copy of a packet whose signals are alive.
pub(crate) struct Packet([u8; 64]);

/// A kernel's launch.
pub(crate) struct Dispatch {
    pub(crate) block: Dim3,
    /// Threads, not blocks, on each axis.
    pub(crate) threads: Dim3,
    /// Static and dynamic together.
    pub(crate) shared_memory: u32,
    /// The address of the kernel's descriptor.
    pub(crate) kernel: u64,
    pub(crate) arguments: *const u8,
}

impl Packet {
    /// # Safety
    ///
    /// The signals that the packet names outlive it.
    pub(crate) unsafe fn new(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }

    fn number(&self, at: usize, width: usize) -> u64 {
        self.0[at..at + width].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    }

    fn signal(&self, at: usize) -> Option<&Signal> {
        // SAFETY: a signal's handle is its address or null, and `new`'s caller keeps it alive.
        unsafe { (self.number(at, 8) as *const Signal).as_ref() }
    }

    /// Whether what it waits for has happened.
    pub(crate) fn is_unblocked(&self) -> bool {
        let value = |at| self.signal(at).map(|signal| signal.value.load(Ordering::Acquire));
        let mut dependencies = (8..48).step_by(8).filter_map(value);
        match (self.0[0], self.0[2]) {
            (BARRIER_AND, _) => dependencies.all(|value| value == 0),
            (BARRIER_OR, _) => dependencies.any(|value| value == 0),
            (VENDOR, VENDOR_BARRIER_VALUE) => value(8).is_none_or(|value| {
                let (value, other) = (value & self.number(24, 8) as i64, self.number(16, 8) as i64);
                match self.number(32, 4) {
                    0 => value == other,
                    1 => value != other,
                    2 => value < other,
                    _ => value >= other,
                }
            }),
            _ => true,
        }
    }

    /// The launch that it asks for. Barriers and AMD's cache operations ask for none.
    pub(crate) fn dispatch(&self) -> Result<Option<Dispatch>> {
        let extent = |at, width| {
            let [x, y, z] = [0, 1, 2].map(|axis| self.number(at + axis * width, width) as u32);
            Dim3::new(x, y, z)
        };
        match self.0[0] {
            DISPATCH => Ok(Some(Dispatch {
                block: extent(4, 2),
                threads: extent(12, 4),
                shared_memory: self.number(28, 4) as u32,
                kernel: self.number(32, 8),
                arguments: self.number(40, 8) as *const u8,
            })),
            VENDOR | BARRIER_AND | BARRIER_OR => Ok(None),
            kind => bail!("a packet has the unknown type {kind}"),
        }
    }

    /// Stamps and decrements the completion signal, and wakes those who wait for it.
    pub(crate) fn complete(self, started: u64) {
        let Some(signal) = self.signal(56) else { return };
        // The runtime may reuse the signal as soon as its value changes.
        let interrupt = (signal.mailbox != 0).then_some(signal.event);
        signal.started.store(started, Ordering::Relaxed);
        signal.ended.store(clock(), Ordering::Relaxed);
        signal.value.fetch_sub(1, Ordering::SeqCst);
        if let Some(id) = interrupt {
            event::set(id);
        }
    }
}
