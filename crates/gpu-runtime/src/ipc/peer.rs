use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

/// How often a peer is looked for, at most.
const INTERVAL: Duration = Duration::from_millis(10);

/// A process, told apart from a later one with the same id. Unknown fields are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Process {
    pub(super) id: u32,
    pub(super) started: u64,
    /// The process id namespace, outside which `id` means nothing.
    pub(super) namespace: u64,
}

/// When the process `id` started, if it is running.
fn start_time(id: impl std::fmt::Display) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    // The command's name, in brackets, may hold anything.
    let fields = &status[status.iter().rposition(|&byte| byte == b')')? + 1..];
    let mut fields = std::str::from_utf8(fields).ok()?.split_whitespace();
    fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
    fields.nth(18)?.parse().ok()
}

impl Process {
    pub(super) fn current() -> Self {
        static NAMESPACE: LazyLock<u64> =
            LazyLock::new(|| std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino()));
        Self {
            id: std::process::id(),
            started: start_time("self").unwrap_or(0),
            namespace: *NAMESPACE,
        }
    }

    /// The process that has `id` now.
    pub(super) fn with_id(id: u32) -> Self {
        Self { id, started: start_time(id).unwrap_or(0), ..Self::current() }
    }
}

/// The process that exported something.
pub(super) struct Peer {
    process: Process,
    /// `None` for one that cannot be seen from here, as in another container.
    last_seen: Option<Mutex<Instant>>,
}

impl Peer {
    /// Fails if `process` has exited.
    pub(super) fn new(process: Process) -> Result<Self> {
        let visible =
            process.namespace == Process::current().namespace && start_time("self").is_some();
        let peer = Self { process, last_seen: visible.then(|| Mutex::new(Instant::now())) };
        if visible {
            peer.look()?;
        }
        Ok(peer)
    }

    fn look(&self) -> Result<()> {
        if start_time(self.process.id) == Some(self.process.started) {
            return Ok(());
        }
        let message = format!("the exporting process, {}, has exited", self.process.id);
        Err(Error::new(ErrorKind::PeerLost, message))
    }

    /// Fails once it has been gone for a while.
    pub(super) fn check(&self) -> Result<()> {
        let Some(mut last_seen) = self.last_seen.as_ref().map(Mutex::lock) else { return Ok(()) };
        if last_seen.elapsed() >= INTERVAL {
            self.look()?;
            *last_seen = Instant::now();
        }
        Ok(())
    }
}
