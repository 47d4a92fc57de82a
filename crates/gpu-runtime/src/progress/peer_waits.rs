use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Result};

use super::{Context, Stamp, Timeline, poll_until};
use crate::sync::{Mutex, rank};

/// How long a wait may stay pending after its peer's exit: a last signal may be on its way.
const GRACE: Duration = Duration::from_millis(250);

/// Fails once another process has exited.
pub(crate) type Liveness = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// The waits that a device's streams have for other processes' events.
///
/// A backend may end such a wait with an error when the other process dies, which costs only that
/// stream. CUDA leaves the stream waiting for ever, and with it every call that waits for the whole
/// device. So while there are any waits, the host polls in place of blocking, and gives the device
/// up when one of them can no longer end.
#[derive(Default)]
pub(crate) struct PeerWaits {
    /// False only when `waits` is empty.
    may_be_any: AtomicBool,
    waits: Mutex<rank::Leaf, Vec<Arc<Wait>>>,
}

struct Wait {
    timeline: Weak<Timeline>,
    count: u64,
    peer: Liveness,
    stuck_since: OnceLock<Instant>,
}

impl PeerWaits {
    /// Notes that the operation at `stamp` is a wait for `peer`.
    pub(crate) fn add(&self, Stamp { timeline, count }: &Stamp, peer: Liveness) {
        let (timeline, stuck_since) = (Arc::downgrade(timeline), OnceLock::new());
        let mut waits = self.waits.lock();
        waits.push(Arc::new(Wait { timeline, count: *count, peer, stuck_since }));
        self.may_be_any.store(true, Relaxed);
    }

    /// One load, which may say yes a while after the last wait has ended.
    #[inline]
    pub(crate) fn may_be_any(&self) -> bool {
        self.may_be_any.load(Relaxed)
    }

    /// Whether any wait is not known to have ended.
    pub(crate) fn any(&self) -> bool {
        self.may_be_any() && !self.pending().is_empty()
    }

    /// The opposite of [`any`](Self::any), asking the driver where that is not known.
    pub(super) fn have_ended(&self) -> bool {
        let has_ended = |wait: &Arc<Wait>| {
            wait.timeline.upgrade().is_none_or(|it| it.query(wait.count).unwrap_or(true))
        };
        self.pending().iter().all(has_ended)
    }

    fn pending(&self) -> Vec<Arc<Wait>> {
        let mut waits = self.waits.lock();
        waits.retain(|wait| {
            let is_open =
                |it: Arc<Timeline>| !it.is_known_finished(wait.count) && !it.is_abandoned();
            wait.timeline.upgrade().is_some_and(is_open)
        });
        self.may_be_any.store(!waits.is_empty(), Relaxed);
        waits.clone()
    }

    /// Fails if a stream is stuck at a wait for a process that has gone.
    pub(super) fn check(&self, context: &Context) -> Result<()> {
        if !self.may_be_any() {
            return Ok(());
        }
        for wait in self.pending() {
            let (Err(gone), Some(timeline)) = ((wait.peer)(), wait.timeline.upgrade()) else {
                continue;
            };
            // A stream that answers with an error is not stuck, and its own users get that error.
            let answers = [wait.count - 1, wait.count].map(|count| timeline.query(count).ok());
            let is_stuck = answers == [Some(true), Some(false)];
            if is_stuck && wait.stuck_since.get_or_init(Instant::now).elapsed() >= GRACE {
                let message = format!("{gone}, and a stream will wait for its event for ever");
                return Err(context.lose(Error::new(ErrorKind::PeerLost, message)));
            }
        }
        Ok(())
    }

    /// Waits for the present waits to end. Call it before a driver's call that waits for the whole
    /// device, since that would not notice a peer's death.
    pub(crate) fn outlast(&self, context: &Context) -> Result<()> {
        if context.info.is_host {
            return Ok(());
        }
        self.pending().iter().try_for_each(|wait| {
            let Some(timeline) = wait.timeline.upgrade() else { return Ok(()) };
            poll_until(None, || {
                self.check(context)?;
                Ok(timeline.query(wait.count).unwrap_or(true))
            })
        })
    }
}
