//! Waiting by asking again and again.

use std::time::{Duration, Instant};

use crate::Result;

/// How long to poll without sleeping. Most short kernels finish within it, and a sleep costs
/// about half as much in lateness.
pub const SPIN: Duration = Duration::from_micros(150);

/// How long to sleep before polling again something that has been pending for `age`. Lateness stays
/// near what a sleep costs in any case, and a long wait takes almost no processor time.
pub fn pause(age: Duration) -> Option<Duration> {
    let usual = (age / 256).clamp(Duration::from_micros(40), Duration::from_millis(2));
    (age >= SPIN).then(|| usual.min(age / 16))
}

/// Asks `is_done` until it says yes, or for about `limit`. Gives its last answer.
pub fn within(limit: Duration, is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    spinning_for(SPIN, limit, is_done)
}

/// As [`within`], but it does not sleep until `spin` has passed.
#[doc(hidden)]
pub fn spinning_for(
    spin: Duration,
    limit: Duration,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        let age = start.elapsed();
        if age >= limit {
            return Ok(false);
        }
        match pause(age) {
            // Yielding is a system call, which would be a large part of so short a wait.
            None if spin > SPIN => std::hint::spin_loop(),
            Some(pause) if age >= spin => std::thread::sleep(pause),
            _ => std::thread::yield_now(),
        }
    }
    Ok(true)
}

/// Asks `is_done` until it says yes.
pub fn until(is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    within(Duration::MAX, is_done).map(drop)
}
