//! How often a stream can afford to record a mark that nobody has asked for yet.
//!
//! Suppose that a stream fills `x` and then starts a long kernel that does not touch `x`. Another
//! stream that reads `x` need not wait for that kernel, but it will unless a mark lies between the
//! two. A mark before every operation would cost a few percent of a launch on NVIDIA and more on AMD.
//! So a stream earns marks by pausing, when their cost is lost in the pause. Sparse work is then
//! marked exactly, and a dense burst is marked only at its start.

use std::time::Duration;

use crate::sync::Instant;

/// Each pause of this length between two operations earns one mark.
const PAUSE: Duration = Duration::from_micros(100);
/// The most marks that a stream can save up, and what it starts with.
const MOST: u32 = 8;

pub(super) struct MarkBudget {
    saved: u32,
    last_asked: Instant,
}

impl MarkBudget {
    pub(super) fn new() -> Self {
        Self { saved: MOST, last_asked: Instant::now() }
    }

    /// Spends one mark, if there is one.
    #[inline(always)]
    pub(super) fn try_spend(&mut self) -> bool {
        let now = Instant::now();
        let pause = now.duration_since(std::mem::replace(&mut self.last_asked, now));
        self.try_spend_after(pause)
    }

    #[inline(always)]
    fn try_spend_after(&mut self, pause: Duration) -> bool {
        if pause >= PAUSE {
            let earned = pause.min(PAUSE * MOST).as_micros() / PAUSE.as_micros();
            self.saved = MOST.min(self.saved + earned as u32);
        }
        self.saved.checked_sub(1).map(|left| self.saved = left).is_some()
    }
}

#[cfg(all(test, not(shuttle)))]
mod tests {
    use super::*;

    #[test]
    fn a_dense_burst_gets_a_few_marks_and_sparse_work_gets_them_all() {
        let mut budget = MarkBudget::new();
        let mut marks = |pause| (0..1000).filter(|_| budget.try_spend_after(pause)).count();
        assert_eq!([PAUSE / 2, PAUSE / 2, PAUSE].map(&mut marks), [MOST as usize, 0, 1000]);
        assert_eq!([Duration::MAX, Duration::ZERO].map(marks), [1000, MOST as usize - 1]);
    }
}
