use std::cell::RefCell;
use std::sync::Arc;

use gpu_runtime::{Error, ErrorKind, Graph, OpenCapture, Stream};

use super::pointer::Use;
use super::{CudaStream, Result, sys};
use crate::error::Coded;

struct Capture {
    open: OpenCapture,
    stream: u64,
    addressed: Vec<Use>,
    has_raw_work: bool,
}

thread_local! {
    static CAPTURE: RefCell<Option<Capture>> = const { RefCell::new(None) };
}

/// Notes that the graph being captured may reach this memory by its address.
pub(super) fn hold(addressed: Use) {
    CAPTURE.with_borrow_mut(|capture| capture.as_mut().map(|it| it.addressed.push(addressed)));
}

/// Fails any capture on `stream`, since work through its handle would run at once and not be replayed.
pub(super) fn refuse_raw_work(stream: &Stream) {
    if stream.is_capturing() {
        CAPTURE.with_borrow_mut(|capture| capture.as_mut().map(|it| it.has_raw_work = true));
    }
}

/// Captured work. It keeps its slices' memory alive.
#[derive(Debug)]
pub struct CudaGraph {
    graph: Graph,
    addressed: Vec<Use>,
    stream: Arc<CudaStream>,
}

impl CudaStream {
    /// Starts to capture what this thread enqueues on any of the device's streams. Other threads are
    /// not affected, whatever the mode.
    pub fn begin_capture(&self, _mode: sys::CUstreamCaptureMode) -> Result<()> {
        let stream = self.ready().coded()?;
        let (open, stream) = (stream.device().begin_capture().coded()?, stream.id());
        CAPTURE.set(Some(Capture { open, stream, addressed: Vec::new(), has_raw_work: false }));
        Ok(())
    }

    /// Ends the capture that this thread began on this stream. The flags change nothing, and the
    /// result is never `None`.
    pub fn end_capture(
        self: &Arc<Self>,
        _flags: sys::CUgraphInstantiate_flags,
    ) -> Result<Option<CudaGraph>> {
        let id = self.runtime_stream().id();
        let Some(capture) = CAPTURE.with_borrow_mut(|it| it.take_if(|it| it.stream == id)) else {
            let message = "this thread has not begun a capture on this stream";
            return Err(Error::new(ErrorKind::InvalidOperation, message)).coded();
        };
        if capture.has_raw_work {
            let message = "`cu_stream` was called in the capture, and a graph cannot hold the work \
                           that goes through that handle";
            return Err(Error::new(ErrorKind::NotCapturable, message)).coded();
        }
        let (graph, mut addressed) = (capture.open.finish().coded()?, capture.addressed);
        addressed.sort_by_key(|it| (Arc::as_ptr(&it.memory), !it.writes));
        addressed.dedup_by_key(|it| Arc::as_ptr(&it.memory));
        Ok(Some(CudaGraph { graph, addressed, stream: self.clone() }))
    }

    /// Whether what this thread gives it now is captured.
    pub fn capture_status(&self) -> Result<sys::CUstreamCaptureStatus> {
        Ok(match self.runtime_stream().is_capturing() {
            true => sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE,
            false => sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE,
        })
    }
}

impl CudaGraph {
    /// Runs it on the stream that it was captured on.
    pub fn launch(&self) -> Result<()> {
        let stream = self.stream.ready().coded()?;
        let declare = || self.addressed.iter().try_for_each(|it| it.declare(stream));
        declare().coded()?;
        stream.replay(&self.graph).and(declare()).coded()
    }

    /// Does nothing: the first launch uploads it.
    pub fn upload(&self) -> Result<()> {
        self.stream.context().check_err()
    }
}
