use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::Duration;

use gpu_runtime::Channel;

use crate::case::Outcome;
use crate::child;

/// How long one process waits for the other, which may be starting a driver on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Another process, running the current case's peer function. Dropping this kills it.
pub(crate) struct Peer {
    process: Child,
    pub(crate) channel: Channel,
}

impl Peer {
    pub(crate) fn start() -> Outcome<Self> {
        Self::start_with(&[])
    }

    pub(crate) fn start_with(environment: &[(&str, &std::ffi::OsStr)]) -> Outcome<Self> {
        let (near, far) = UnixStream::pair()?;
        let process = child::again()?
            .env(child::PEER, "1")
            .envs(environment.iter().copied())
            .stdin(OwnedFd::from(far))
            .spawn()?;
        Ok(Self { process, channel: Channel::new(near, PATIENCE)? })
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits for it to end, which it must do with success.
    pub(crate) fn finish(mut self) -> Outcome {
        let status = self.process.wait()?;
        if status.success() { Ok(()) } else { Err(format!("a peer ended with {status}").into()) }
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}
