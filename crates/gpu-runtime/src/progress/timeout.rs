use std::time::Duration;

use gpu_core::support::poll;
use gpu_core::{Error, ErrorKind, Result};

/// Polls `ready` until it says yes, fails, or `timeout` passes.
pub(crate) fn poll_until(
    timeout: Option<Duration>,
    ready: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let timeout = timeout.unwrap_or(Duration::MAX);
    let late = || Error::new(ErrorKind::Timeout, format!("not complete after {timeout:?}"));
    poll::within(timeout, ready)?.then_some(()).ok_or_else(late)
}
