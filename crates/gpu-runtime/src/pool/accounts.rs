//! A pool's limit, and the count of what it has given out.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gpu_core::{Error, ErrorKind, Result};

use crate::sync::AtomicU64;

/// How the error for a reached limit begins.
pub(super) const LIMIT_REACHED: &str = "the pool's limit of";

/// Written on a cache's misses only, and kept off the memory that every free reads.
#[repr(align(128))]
pub(super) struct Accounts {
    limit: AtomicU64,
    /// Live, cached and retiring bytes together.
    held: AtomicU64,
    /// The bytes of blocks that wait with the janitor for their work to finish.
    retiring: AtomicU64,
    /// How many [moves](Self::moving) have begun, and how many have ended.
    moves: [AtomicU64; 2],
    /// The bytes that graphs have mapped for their scratch, which are held but are in no heap.
    mapped: AtomicU64,
    /// The most that was reserved, as of each time that they mapped more.
    peak_with_mapped: AtomicU64,
}

impl Accounts {
    pub(super) fn new() -> Self {
        Self {
            limit: u64::MAX.into(),
            held: 0.into(),
            retiring: 0.into(),
            moves: [0.into(), 0.into()],
            mapped: 0.into(),
            peak_with_mapped: 0.into(),
        }
    }

    pub(super) fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&bytes| bytes != u64::MAX)
    }

    pub(super) fn set_limit(&self, bytes: Option<u64>) {
        self.limit.store(bytes.unwrap_or(u64::MAX), Relaxed);
    }

    #[inline]
    pub(super) fn held(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub(super) fn retiring(&self) -> u64 {
        self.retiring.load(Relaxed)
    }

    /// Keep the result while blocks are on their way between a cache and the pool. They are then held
    /// and not cached, so they look live, and a limit must not be judged by that.
    #[inline]
    pub(super) fn moving(&self) -> impl Sized + '_ {
        struct Move<'a>(&'a AtomicU64);
        impl Drop for Move<'_> {
            fn drop(&mut self) {
                self.0.fetch_add(1, SeqCst);
            }
        }
        let [begun, ended] = &self.moves;
        self.limit().map(|_| (begun.fetch_add(1, SeqCst), Move(ended)).1)
    }

    /// What `read` gives, if no block was [moving](Self::moving) meanwhile.
    pub(super) fn at_rest<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let ended = self.moves[1].load(SeqCst);
        Some(read()).filter(|_| self.moves[0].load(SeqCst) == ended)
    }

    /// Counts a new block against the limit.
    pub(super) fn charge(&self, bytes: u64) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        let within = |held: u64| held.checked_add(bytes).filter(|&held| held <= limit);
        self.held.fetch_update(Relaxed, Relaxed, within).map(drop).map_err(|_| {
            let message = format!("{LIMIT_REACHED} {limit} bytes is reached");
            Error::new(ErrorKind::OutOfMemory, message)
        })
    }

    pub(super) fn refund(&self, bytes: u64) {
        self.held.fetch_sub(bytes, Relaxed);
    }

    pub(super) fn mapped(&self) -> u64 {
        self.mapped.load(Relaxed)
    }

    pub(super) fn peak_with_mapped(&self) -> u64 {
        self.peak_with_mapped.load(Relaxed)
    }

    /// Notes that charged `bytes` were mapped for scratch, when the pool had `reserved` in all.
    pub(super) fn add_mapped(&self, bytes: u64, reserved: u64) {
        self.mapped.fetch_add(bytes, Relaxed);
        self.peak_with_mapped.fetch_max(reserved + bytes, Relaxed);
    }

    pub(super) fn remove_mapped(&self, bytes: u64) {
        self.mapped.fetch_sub(bytes, Relaxed);
        self.refund(bytes);
    }

    pub(super) fn begin_retiring(&self, bytes: u64) {
        self.retiring.fetch_add(bytes, Relaxed);
    }

    pub(super) fn end_retiring(&self, bytes: u64) {
        self.refund(bytes);
        self.retiring.fetch_sub(bytes, Relaxed);
    }
}
