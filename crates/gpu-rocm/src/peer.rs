//! The process that records an imported event.

use std::os::fd::OwnedFd;

use gpu_core::{Error, ErrorKind, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};

/// The default, and any peer on a kernel that cannot watch processes, is never seen to exit.
#[derive(Default)]
pub(crate) struct Peer(Option<OwnedFd>);

impl Peer {
    /// Watches a process that must still be running.
    pub(crate) fn watch(process: Pid) -> Result<Self> {
        match rustix::process::pidfd_open(process, PidfdFlags::empty()) {
            Err(Errno::SRCH) => Err(lost()),
            opened => Some(Self(opened.ok())).filter(|peer| !peer.has_exited()).ok_or_else(lost),
        }
    }

    /// The answer of `is_complete`, or an error once it can never become yes.
    pub(crate) fn completes(&self, is_complete: impl Fn() -> Result<bool>) -> Result<bool> {
        if is_complete()? {
            return Ok(true);
        }
        if !self.has_exited() {
            return Ok(false);
        }
        // It may have completed just before the process went.
        if is_complete()? { Ok(true) } else { Err(lost()) }
    }

    fn has_exited(&self) -> bool {
        self.0.as_ref().is_some_and(|process| {
            let mut watched = [PollFd::new(process, PollFlags::IN)];
            rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
        })
    }
}

fn lost() -> Error {
    Error::new(ErrorKind::PeerLost, "the process that records the event has exited")
}
