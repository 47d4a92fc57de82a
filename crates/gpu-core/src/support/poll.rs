//! Waiting by asking again and again.

use std::time::{Duration, Instant};

use crate::Result;

/// How long to poll without sleeping. Most short kernels finish within it, and a sleep costs
/// about half as much in lateness.
pub const SPIN: Duration = Duration::from_micros(150);

/// How long to sleep before polling again something that has been pending for `age`: lateness stays
/// a small share of the wait, and a long wait costs almost no processor time.
pub fn pause(age: Duration) -> Option<Duration> {
    (age >= SPIN).then(|| (age / 16).min(Duration::from_millis(2)))
}

/// Asks `is_done` until it says yes, or for about `limit`. Gives its last answer.
pub fn within(limit: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        let age = start.elapsed();
        if age >= limit {
            return Ok(false);
        }
        pause(age).map_or_else(std::thread::yield_now, std::thread::sleep);
    }
    Ok(true)
}

/// Asks `is_done` until it says yes.
pub fn until(is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    within(Duration::MAX, is_done).map(drop)
}
