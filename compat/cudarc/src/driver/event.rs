use std::sync::Arc;

use gpu_runtime::{Error, ErrorKind, Event};
use parking_lot::Mutex;

use super::{CudaContext, CudaStream, Result, sys};
use crate::error::{Coded, invalid};

/// A point in a stream's work. Until it is recorded, it counts as reached.
#[derive(Debug)]
pub struct CudaEvent {
    latest: Mutex<Option<Event>>,
    keeps_time: bool,
    context: Arc<CudaContext>,
}

impl CudaContext {
    /// Makes an event. It keeps time unless `flags` is `None` or `CU_EVENT_DISABLE_TIMING`.
    pub fn new_event(self: &Arc<Self>, flags: Option<sys::CUevent_flags>) -> Result<CudaEvent> {
        let keeps_time = flags.is_some_and(|it| it != sys::CUevent_flags::CU_EVENT_DISABLE_TIMING);
        Ok(CudaEvent { latest: Mutex::default(), keeps_time, context: self.clone() })
    }
}

impl CudaEvent {
    pub(super) fn latest(&self) -> Option<Event> {
        self.latest.lock().clone()
    }

    /// Its context.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// Makes it stand for `stream`'s work so far.
    pub fn record(&self, stream: &CudaStream) -> Result<()> {
        if self.context != *stream.context() {
            let message = format!("the event belongs to {}", self.context.device());
            return Err(Error::new(ErrorKind::WrongDevice, message)).coded();
        }
        let stream = stream.ready().coded()?;
        let keeps_time = self.keeps_time && !stream.is_capturing();
        let event = if keeps_time { stream.record_timed() } else { stream.record() }.coded()?;
        *self.latest.lock() = Some(event);
        Ok(())
    }

    /// Blocks until it is reached.
    pub fn synchronize(&self) -> Result<()> {
        self.context.check_err()?;
        self.latest().map_or(Ok(()), |it| it.synchronize()).coded()
    }

    /// Waits for both, and gives the milliseconds from this one to `end`.
    pub fn elapsed_ms(&self, end: &Self) -> Result<f32> {
        if !(self.keeps_time && end.keeps_time) {
            return Err(invalid(
                "only events that were made with `Some(CU_EVENT_DEFAULT)` keep time",
            ))
            .coded();
        }
        let both = self.latest().zip(end.latest());
        let (start, end) = both.ok_or_else(|| invalid("an event has not been recorded")).coded()?;
        let (forward, back) =
            (end.elapsed_since(&start).coded()?, start.elapsed_since(&end).coded()?);
        Ok((forward.as_secs_f32() - back.as_secs_f32()) * 1e3)
    }

    /// Whether it is reached. An error counts as no.
    pub fn is_complete(&self) -> bool {
        self.try_is_complete().unwrap_or(false)
    }

    /// Whether it is reached.
    pub fn try_is_complete(&self) -> Result<bool> {
        self.latest().map_or(Ok(true), |it| it.is_complete()).coded()
    }
}
