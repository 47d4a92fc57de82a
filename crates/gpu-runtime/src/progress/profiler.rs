use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpu_core::{Event, EventKind, Priority, Result, Stream};
use tracing::Level;

use super::{Context, get_or_try_init};
use crate::process::Raw;
use crate::sync::{Mutex, rank};

const TARGET: &str = "gpu_runtime::timeline";
/// With this many operations unreported, enqueueing reports those that have finished.
const BACKLOG: usize = 1024;

type Timer = Raw<Box<dyn Event>>;

/// Times each operation on the device, while a subscriber wants [`TARGET`].
#[derive(Default)]
pub(crate) struct Profiler {
    epoch: OnceLock<Timer>,
    unreported: Mutex<rank::Leaf, VecDeque<Span>>,
    is_behind: AtomicBool,
}

struct Span {
    name: String,
    stream: u64,
    start: Timer,
    end: Timer,
}

fn record(context: &Context, stream: &dyn Stream) -> Result<Timer> {
    let event = Raw::new(context.raw.create_event(EventKind::Timing)?);
    stream.record(&**event).map(|()| event)
}

/// The event that all times are counted from. It has a stream to itself, so no work delays it.
fn epoch(context: &Context) -> Result<Timer> {
    let stream = context.raw.create_stream(Priority::Normal)?;
    record(context, &*stream).and_then(|event| event.synchronize().map(|()| event))
}

impl Profiler {
    /// One load, which says yes whenever anything is traced at the profiler's level.
    #[inline(always)]
    pub(crate) fn may_be_on() -> bool {
        tracing::level_enabled!(Level::TRACE)
    }

    pub(crate) fn is_on() -> bool {
        tracing::event_enabled!(target: TARGET, Level::TRACE)
    }

    /// Times what `enqueue` gives to `raw`, which is the stream that users know as `stream`.
    pub(crate) fn measure(
        &self,
        context: &Context,
        (stream, raw): (u64, &dyn Stream),
        name: &str,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        get_or_try_init(&self.epoch, || epoch(context))?;
        let start = record(context, raw)?;
        enqueue()?;
        // The work is enqueued, so failing to time it is not its failure.
        if let Ok(end) = record(context, raw) {
            let mut unreported = self.unreported.lock();
            unreported.push_back(Span { name: name.to_owned(), stream, start, end });
            self.is_behind.fetch_or(unreported.len().is_multiple_of(BACKLOG), Relaxed);
        }
        Ok(())
    }

    /// Reports if much is unreported. A subscriber may panic or enqueue, so the caller has stamped
    /// its work and holds no stream.
    #[inline]
    pub(super) fn catch_up(&self, context: &Context) {
        if self.is_behind.load(Relaxed) && self.is_behind.swap(false, Relaxed) {
            self.report(context);
        }
    }

    /// Emits a tracing event for each timed operation that has finished.
    pub(crate) fn report(&self, context: &Context) {
        let Some(epoch) = self.epoch.get() else { return };
        let mut spans = std::mem::take(&mut *self.unreported.lock());
        spans.retain(|Span { name, stream, start, end }| {
            let Ok(complete) = end.is_complete() else { return false };
            if complete && let (Ok(at), Ok(took)) = (start.elapsed_since(&***epoch), end.elapsed_since(&***start)) {
                let (start_ns, duration_ns) = (at.as_nanos() as u64, took.as_nanos() as u64);
                tracing::trace!(target: TARGET, device = %context.info, stream, name, start_ns, duration_ns);
            }
            !complete
        });
        self.unreported.lock().extend(spans);
    }
}
