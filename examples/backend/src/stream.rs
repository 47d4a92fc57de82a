use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Instant;

use gpu_core::{
    Error, ErrorKind, Event, Fill, HostFunction, Launch, Pattern, RawHandle, Result, Stream,
    Transfer, downcast,
};

use crate::device::Health;
use crate::event::{Point, ToyEvent};
use crate::module::{Call, ToyKernel};

/// Enqueueing waits beyond this, so that a fast producer cannot use up the host's memory.
const MAX_PENDING: usize = 1024;

/// A thread that runs closures in order. Once the stream is dropped, it finishes them and ends.
pub(crate) struct ToyStream {
    queue: SyncSender<HostFunction>,
    health: Health,
}

impl ToyStream {
    pub(crate) fn new(health: Health) -> Result<Self> {
        let (queue, pending) = sync_channel::<HostFunction>(MAX_PENDING);
        let thread =
            std::thread::Builder::new().spawn(|| pending.into_iter().for_each(|work| work()));
        thread.map(|_| Self { queue, health }).map_err(|cause| Error::io("start a thread", cause))
    }

    fn enqueue(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let sent = self.queue.send(Box::new(work));
        sent.map_err(|_| Error::new(ErrorKind::DeviceLost, "the stream's thread has panicked"))
    }

    fn mark(&self) -> Result<Point> {
        let point = Point { time: Default::default(), health: self.health.clone() };
        let time = point.time.clone();
        self.enqueue(move || _ = time.set(Instant::now())).map(|()| point)
    }
}

// SAFETY: one thread runs the work in order, and a point is set only by that thread.
unsafe impl Stream for ToyStream {
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()> {
        let (kernel, health) = (downcast::<ToyKernel>(launch.kernel)?.0, self.health.clone());
        let arguments = launch.arguments.iter().map(|bytes| bytes.to_vec()).collect();
        let call = Call { grid: launch.grid, block: launch.block, arguments };
        self.enqueue(move || {
            // SAFETY: the caller vouched for the kernel and its arguments.
            if let Err(cause) = unsafe { (kernel.run)(&call) } {
                health.lose(format!("kernel `{}` faulted: {cause}", kernel.name));
            }
        })
    }

    unsafe fn copy(&self, Transfer { source, destination, bytes, .. }: Transfer) -> Result<()> {
        // SAFETY: the caller keeps both ranges alive, apart and free of races.
        self.enqueue(move || unsafe {
            destination.as_ptr::<u8>().copy_from(source.as_ptr(), bytes)
        })
    }

    unsafe fn fill(&self, Fill { destination, pattern, count, .. }: Fill) -> Result<()> {
        use std::slice::from_raw_parts_mut as slice;
        // SAFETY: the caller keeps the range alive, aligned and free of races.
        self.enqueue(move || unsafe {
            match pattern {
                Pattern::U8(value) => slice(destination.as_ptr(), count).fill(value),
                Pattern::U16(value) => slice(destination.as_ptr(), count).fill(value),
                Pattern::U32(value) => slice(destination.as_ptr(), count).fill(value),
            }
        })
    }

    fn record(&self, event: &dyn Event) -> Result<()> {
        let event = downcast::<ToyEvent>(event)?;
        self.mark().map(|point| event.set(point))
    }

    fn wait(&self, event: &dyn Event) -> Result<()> {
        let point = downcast::<ToyEvent>(event)?.latest();
        point.map_or(Ok(()), |point| self.enqueue(move || _ = point.time.wait()))
    }

    fn host_function(&self, function: HostFunction) -> Result<()> {
        self.enqueue(function)
    }

    fn synchronize(&self) -> Result<()> {
        self.mark()?.wait()
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}
