use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};

/// How long to poll without sleeping. Most short kernels finish within it, and a sleep costs
/// about half as much in lateness.
pub(super) const SPIN: Duration = Duration::from_micros(150);

/// How long to sleep before polling again something that has been pending for `age`: lateness stays
/// a small share of the wait, and a long wait costs almost no processor time.
pub(super) fn pause(age: Duration) -> Option<Duration> {
    (age >= SPIN).then(|| (age / 16).min(Duration::from_millis(2)))
}

/// Polls `ready` until it says yes, fails, or `timeout` passes.
pub(crate) fn poll_until(
    timeout: Option<Duration>,
    mut ready: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !ready()? {
        let age = start.elapsed();
        if let Some(timeout) = timeout.filter(|&timeout| age >= timeout) {
            return Err(Error::new(ErrorKind::Timeout, format!("not complete after {timeout:?}")));
        }
        pause(age).map_or_else(std::thread::yield_now, std::thread::sleep);
    }
    Ok(())
}
