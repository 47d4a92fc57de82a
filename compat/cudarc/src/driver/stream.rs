use std::panic::Location;
use std::sync::Arc;

use gpu_runtime::{Device, Priority, Stream, StreamOptions};

use super::{CudaContext, CudaEvent, Result, graph, sys};
use crate::error::Coded;
use crate::{candle, devices};

/// A queue of work. Slices order themselves across streams.
#[derive(Debug)]
pub struct CudaStream {
    stream: Stream,
    context: Arc<CudaContext>,
}

impl PartialEq for CudaStream {
    fn eq(&self, other: &Self) -> bool {
        self.stream.id() == other.stream.id()
    }
}

impl Eq for CudaStream {}

/// Batching has been timed only on NVIDIA, so elsewhere it takes `GPU_BATCH=1`.
pub(super) fn open_stream(device: &Device, priority: Priority) -> gpu_runtime::Result<Stream> {
    let options = StreamOptions::new().priority(priority);
    device.stream_with(if devices::is_nvidia(device.info()) { options.batching() } else { options })
}

impl CudaStream {
    pub(super) fn new(context: &Arc<CudaContext>, stream: Stream) -> Arc<Self> {
        Arc::new(Self { stream, context: context.clone() })
    }

    pub(crate) fn share(&self) -> Arc<Self> {
        Self::new(&self.context, self.stream.clone())
    }

    /// The runtime's stream, unless an earlier call has left an error to report.
    #[inline]
    pub(crate) fn ready(&self) -> gpu_runtime::Result<&Stream> {
        self.context.check().map(|()| &self.stream)
    }

    /// The stream as gpu-runtime has it. cudarc has no such method.
    #[inline]
    pub fn runtime_stream(&self) -> &Stream {
        &self.stream
    }

    /// Its context.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// The vendor's handle, which is a CUDA stream only on NVIDIA. Work that is enqueued through it
    /// cannot be captured.
    #[track_caller]
    pub fn cu_stream(&self) -> sys::CUstream {
        if candle::calls_only_our_launchers(Location::caller()) {
            return candle::stand_in_for(self).cast();
        }
        graph::refuse_raw_work(&self.stream);
        self.stream.raw().as_ptr().cast()
    }

    /// Makes a stream that starts after this one's work so far.
    pub fn fork(&self) -> Result<Arc<Self>> {
        let stream = self.context.new_stream()?;
        stream.join(self).map(|()| stream)
    }

    /// Makes later work wait for `other`'s work so far.
    pub fn join(&self, other: &Self) -> Result<()> {
        self.wait(&other.record_event(None)?)
    }

    /// Blocks until its work has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.ready().coded()?.synchronize().coded()
    }

    /// Makes an event, as [`CudaContext::new_event`] does, and records it.
    pub fn record_event(&self, flags: Option<sys::CUevent_flags>) -> Result<CudaEvent> {
        let event = self.context.new_event(flags)?;
        event.record(self).map(|()| event)
    }

    /// Makes later work wait for `event`.
    pub fn wait(&self, event: &CudaEvent) -> Result<()> {
        let stream = self.ready().coded()?;
        event.latest().map_or(Ok(()), |it| stream.wait_event(&it)).coded()
    }
}
