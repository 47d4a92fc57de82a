use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gpu_core::{Error, ErrorKind, EventKind, RawHandle, Result};

use crate::graph::{self, CapturedPoint};
use crate::order::{Pace, Progress, SharedEvent, Stamp, Work};
use crate::process::{Mode, Raw};
use crate::{Completion, Stream};

/// A fixed point in a stream's work, from [`Stream::record`] or [`Stream::record_timed`].
///
/// Buffers order themselves, so events are for timing, and for order that no buffer implies.
///
/// ```
/// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
/// let start = stream.record_timed()?;
/// let zeroes = stream.alloc_filled(1 << 20, 0.0f32)?;
/// let took = stream.record_timed()?.elapsed_since(&start)?;
/// # assert!(!took.is_zero());
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Event(Point);

#[derive(Clone)]
enum Point {
    Recorded { stamp: Stamp, raw: SharedEvent, kind: EventKind },
    Captured(CapturedPoint),
}

impl Event {
    fn recorded(&self) -> Result<(&Stamp, &SharedEvent, EventKind)> {
        match &self.0 {
            Point::Recorded { stamp, raw, kind } => Ok((stamp, raw, *kind)),
            Point::Captured(_) => Err(Error::new(
                ErrorKind::InvalidOperation,
                "an event recorded in a capture only orders the streams of that capture",
            )),
        }
    }

    /// A future for reaching the point.
    pub fn completion(&self) -> Result<Completion> {
        Ok(Completion::at(self.recorded()?.0.clone()))
    }

    /// Whether the point has been reached. Never blocks.
    pub fn is_complete(&self) -> Result<bool> {
        self.completion()?.is_complete()
    }

    /// Blocks until the point is reached.
    pub fn synchronize(&self) -> Result<()> {
        self.completion()?.wait()
    }

    /// Waits for both events, and gives the device's time from `start` to this one; zero if this
    /// one came first. Both come from [`Stream::record_timed`] on one device.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let ((end, end_raw, end_kind), (start, start_raw, start_kind)) =
            (self.recorded()?, start.recorded()?);
        let context = &end.timeline.context;
        context.run_now("elapsed time", || {
            if !Arc::ptr_eq(context, &start.timeline.context) {
                return Err(wrong_device(start));
            }
            if (start_kind, end_kind) != (EventKind::Timing, EventKind::Timing) {
                let message = "only events from `record_timed` keep time";
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            [start, end].iter().try_for_each(|stamp| stamp.timeline.block(stamp.count))?;
            end_raw.elapsed_since(&****start_raw)
        })
    }

    /// The vendor's handle, good while this event lives. Do not record it again.
    pub fn raw(&self) -> Result<RawHandle> {
        Ok(self.recorded()?.1.raw())
    }
}

fn wrong_device(stamp: &Stamp) -> Error {
    let message = format!("the event belongs to {}", stamp.timeline.context.info);
    Error::new(ErrorKind::WrongDevice, message)
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").finish_non_exhaustive()
    }
}

/// # Events
impl Stream {
    /// Marks all work enqueued so far.
    pub fn record(&self) -> Result<Event> {
        self.context().run("record", || match Mode::current() {
            Mode::Capturing => graph::record_point(self).map(|point| Event(Point::Captured(point))),
            _ => self.record_as(EventKind::Ordering),
        })
    }

    /// [`record`](Self::record), keeping the device's time for [`Event::elapsed_since`].
    pub fn record_timed(&self) -> Result<Event> {
        self.context().run_now("record", || self.record_as(EventKind::Timing))
    }

    fn record_as(&self, kind: EventKind) -> Result<Event> {
        let raw = Arc::new(Raw::new(self.context().raw.create_event(kind)?));
        let stamp =
            self.submit(Work::unnamed(Pace::Awaited, &[]), |stream| stream.record(&***raw))?;
        Ok(Event(Point::Recorded { stamp, raw, kind }))
    }

    /// Makes later work on this stream wait for `event`, without blocking the host. The event is
    /// of this device, or of a peer on the same backend.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        let context = self.context();
        context.run("wait for an event", || match (&event.0, Mode::current()) {
            (Point::Captured(point), Mode::Capturing) => graph::wait_for_point(self, point),
            (_, Mode::Capturing) => Err(Error::new(
                ErrorKind::NotCapturable,
                "a graph cannot wait for an event from outside its capture",
            )),
            _ => {
                let stamp = event.recorded()?.0;
                let theirs = &stamp.timeline.context;
                if !Arc::ptr_eq(context, theirs) && !context.raw.connect_peer(&**theirs.raw)? {
                    return Err(wrong_device(stamp));
                }
                let work =
                    Work { after: std::slice::from_ref(stamp), ..Work::unnamed(Pace::Plain, &[]) };
                self.timeline().submit(work, |_| Ok(())).map(drop)
            }
        })
    }
}
