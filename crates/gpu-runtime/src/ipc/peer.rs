use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result, support};
use parking_lot::Mutex;

use crate::context::Context;
use crate::order::{Stamp, Timeline};

/// How long a wait may stay pending after its peer's exit: a last signal may be on its way.
const GRACE: Duration = Duration::from_millis(250);

/// A process, told apart from a later one with the same id. Unknown fields are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Process {
    pub(super) id: u32,
    pub(super) started: u64,
    /// The process id namespace, outside which `id` means nothing.
    pub(super) namespace: u64,
}

impl Process {
    pub(super) fn current() -> Self {
        // Reading it takes a file descriptor, so a success is kept for moments without any.
        static STARTED: OnceLock<u64> = OnceLock::new();
        let id = std::process::id();
        let read = || support::Peer::start_time(id).map(|at| *STARTED.get_or_init(|| at));
        let started = STARTED.get().copied().or_else(read).unwrap_or(0);
        Self { id, started, namespace: own_namespace() }
    }

    /// The process that has `id` now.
    pub(super) fn with_id(id: u32) -> Self {
        Self { id, started: support::Peer::start_time(id).unwrap_or(0), namespace: own_namespace() }
    }

    /// Whether it is this process, as far as both start times are known.
    pub(super) fn is_current(self) -> bool {
        let Self { id, started, namespace } = Self::current();
        (self.id, self.namespace) == (id, namespace)
            && (self.started == started || self.started == 0 || started == 0)
    }
}

fn own_namespace() -> u64 {
    std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino())
}

/// The process that exported something. It is `None` if it cannot be seen from here, as in another
/// container, and then never counts as gone.
pub(super) struct Peer(Option<support::Peer>);

impl Peer {
    /// Fails if `process` has exited.
    pub(super) fn new(process: Process) -> Result<Self> {
        let is_visible = process.namespace != 0 && process.namespace == own_namespace();
        let started = Some(process.started).filter(|&at| at != 0);
        is_visible.then(|| support::Peer::watch(process.id, started)).transpose().map(Self)
    }

    /// Fails once it has exited.
    pub(super) fn check(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), support::Peer::check)
    }
}

/// The waits that a device's streams have for other processes' events.
///
/// A driver leaves a stream waiting for ever if the other process dies. So while there are any, the
/// host polls in place of blocking, and gives the device up when one can no longer end.
#[derive(Default)]
pub(crate) struct PeerWaits {
    any: AtomicBool,
    waits: Mutex<Vec<Wait>>,
}

struct Wait {
    timeline: Weak<Timeline>,
    count: u64,
    peer: Arc<Peer>,
    stuck_since: Option<Instant>,
}

impl PeerWaits {
    /// Notes that the operation at `stamp` is a wait for `peer`.
    pub(super) fn add(&self, stamp: &Stamp, peer: Arc<Peer>) {
        let mut waits = self.pending();
        waits.push(Wait {
            timeline: Arc::downgrade(&stamp.timeline),
            count: stamp.count,
            peer,
            stuck_since: None,
        });
        self.any.store(true, Relaxed);
    }

    fn pending(&self) -> parking_lot::MutexGuard<'_, Vec<Wait>> {
        let mut waits = self.waits.lock();
        waits.retain(|wait| wait.timeline.upgrade().is_some_and(|it| !it.has_passed(wait.count)));
        self.any.store(!waits.is_empty(), Relaxed);
        waits
    }

    pub(crate) fn any(&self) -> bool {
        self.any.load(Relaxed) && !self.pending().is_empty()
    }

    pub(crate) fn check(&self, context: &Context) -> Result<()> {
        if !self.any.load(Relaxed) {
            return Ok(());
        }
        for wait in self.pending().iter_mut() {
            let (Err(gone), Some(timeline)) = (wait.peer.check(), wait.timeline.upgrade()) else {
                continue;
            };
            let stuck = timeline.is_reached(wait.count - 1)? && !timeline.is_reached(wait.count)?;
            if stuck && wait.stuck_since.get_or_insert_with(Instant::now).elapsed() >= GRACE {
                let message = format!("{gone}, and a stream will wait for its event for ever");
                return Err(context.lose(Error::new(ErrorKind::PeerLost, message)));
            }
        }
        Ok(())
    }
}
