use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use gpu_core::{Error, ErrorKind, Event, EventKind, RawHandle, Result, downcast};

use crate::device::Health;

/// A point in a stream's work. Its stream sets the time on reaching it.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) time: Arc<OnceLock<Instant>>,
    pub(crate) health: Health,
}

impl Point {
    pub(crate) fn wait(&self) -> Result<()> {
        self.time.wait();
        self.health.check()
    }
}

/// Each recording is a new point, so a wait keeps the one that it saw.
pub(crate) struct ToyEvent {
    kind: EventKind,
    latest: Mutex<Option<Point>>,
}

impl ToyEvent {
    pub(crate) fn new(kind: EventKind) -> Self {
        Self { kind, latest: Mutex::new(None) }
    }

    pub(crate) fn latest(&self) -> Option<Point> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn set(&self, point: Point) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(point);
    }

    fn time(&self) -> Result<Instant> {
        let point = self.latest().filter(|_| self.kind == EventKind::Timing);
        point.and_then(|point| point.time.get().copied()).ok_or_else(|| {
            Error::new(ErrorKind::InvalidArgument, "elapsed time needs two complete timing events")
        })
    }
}

// SAFETY: the time is set after the earlier work, and `OnceLock` publishes that work's writes.
unsafe impl Event for ToyEvent {
    fn is_complete(&self) -> Result<bool> {
        let Some(point) = self.latest() else { return Ok(true) };
        let is_reached = point.time.get().is_some();
        point.health.check().map(|()| is_reached)
    }

    fn synchronize(&self) -> Result<()> {
        self.latest().map_or(Ok(()), |point| point.wait())
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        Ok(self.time()?.saturating_duration_since(downcast::<Self>(start)?.time()?))
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}
