//! Waiting by asking again and again.

use std::time::{Duration, Instant};

use gpu_core::Result;

/// Short waits keep their latency; longer ones give up the core.
const SPIN: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// Asks `is_done` until it says yes, or for about `limit`. Gives its last answer.
pub(crate) fn within(limit: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        match start.elapsed() {
            waited if waited >= limit => return Ok(false),
            waited if waited < SPIN => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 16).min(LONGEST_SLEEP)),
        }
    }
    Ok(true)
}

/// Asks `is_done` until it says yes.
pub(crate) fn until(is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    within(Duration::MAX, is_done).map(drop)
}
