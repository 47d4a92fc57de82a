use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpu_core::{Error, ErrorKind, Operation, Result};
use parking_lot::Mutex;

use crate::context::Context;
use crate::memory::Access;
use crate::order::{Cost, Pace, Stamp, Stamps, Timeline, Work};
use crate::pool::Cache;
use crate::process::{self, Mode};
use crate::transfer::Staging;
use crate::{Completion, Device, Kernel, Pool, graph};

/// A queue of work on a device. Work on one stream runs in order; streams run side by side.
///
/// Enqueueing returns at once. Work that shares a buffer is ordered across streams automatically:
/// `&` reads, `&mut` writes. Clones are the same stream, and dropping the last lets its work finish.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let (producer, consumer) = (device.stream()?, device.stream()?);
/// let sevens = producer.alloc_filled(4, 7u32)?;
/// assert_eq!(consumer.download(&sevens)?.wait()?, [7; 4]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<Handle>);

/// A queue together with the pool that it allocates from.
struct Handle {
    device: Device,
    cache: Arc<Cache>,
    queue: Arc<Queue>,
}

/// Closes its timeline when the last handle goes.
struct Queue {
    timeline: Arc<Timeline>,
    /// Whether its owner may destroy the raw stream once we have let go.
    borrowed: bool,
    staging: Staging,
}

impl Stream {
    pub(crate) fn new(
        device: &Device,
        raw: Box<dyn gpu_core::Stream>,
        borrowed: bool,
    ) -> Result<Self> {
        let timeline = Timeline::new(device.context(), raw);
        let queue = Arc::new(Queue { timeline, borrowed, staging: Staging::default() });
        Ok(Self::on(queue, &device.primary_pool()?))
    }

    fn on(queue: Arc<Queue>, pool: &Pool) -> Self {
        let cache = Cache::new(pool.state(), &queue.timeline);
        Self(Arc::new(Handle { device: pool.device().clone(), cache, queue }))
    }

    /// The same stream, allocating from `pool`. Keep the result: it has a cache of its own.
    pub fn with_pool(&self, pool: &Pool) -> Result<Self> {
        self.context().run("use a pool", || {
            self.device().check_owns("pool", pool.device())?;
            Ok(Self::on(self.0.queue.clone(), pool))
        })
    }

    /// Its device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// A number that names this stream in tracing, and is never reused.
    pub fn id(&self) -> u64 {
        self.timeline().id
    }

    /// Blocks until all work enqueued so far has finished.
    pub fn synchronize(&self) -> Result<()> {
        let context = self.context();
        context.run_now("synchronize", || {
            self.cache().pool().at_synchronization(|| self.timeline().synchronize())?;
            context.profiler.report(context);
            Ok(())
        })
    }

    /// A future for all work enqueued so far.
    pub fn completion(&self) -> Result<Completion> {
        self.context().run_now("completion", || self.timeline().mark_now().map(Completion::at))
    }

    /// Runs `function` on another thread once earlier work has finished. Later work waits for it.
    ///
    /// It may drop handles, but any other use of a device gives
    /// [`InvalidOperation`](ErrorKind::InvalidOperation). A panic becomes the completion's error.
    /// Drivers share threads between streams' functions, so one must never wait for another, nor
    /// for a [`download`](Self::download).
    pub fn host_function<T: Send + 'static>(
        &self,
        function: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Completion<T>> {
        self.context().run_now("host function", || {
            let outcome = Arc::new(Mutex::new(None));
            let slot = outcome.clone();
            self.call_host(&[], move || {
                let result = catch_unwind(AssertUnwindSafe(function)).map_err(|panic| {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    let text =
                        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                    Error::new(
                        ErrorKind::HostFunctionPanicked,
                        format!("the host function panicked: {text}"),
                    )
                });
                *slot.lock() = Some(result);
            })?;
            let skipped =
                || Error::new(ErrorKind::DeviceLost, "the driver skipped a host function");
            Ok(self.completion()?.then(move || outcome.lock().take().ok_or_else(skipped)?))
        })
    }

    pub(crate) fn call_host(
        &self,
        accesses: &[Access<'_>],
        function: impl FnOnce() + Send + 'static,
    ) -> Result<Stamp> {
        // Nothing may unwind into a driver, not even the drop of an unclaimed result.
        let function =
            Box::new(|| _ = catch_unwind(AssertUnwindSafe(|| Mode::Callback.scope(function))));
        let work = Work::new("host function", Pace::Blocking, accesses);
        // A backend that refuses the function drops it, under the stream's lock.
        self.submit(work, |raw| Mode::Callback.scope(|| raw.host_function(function)))
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        self.cache().timeline()
    }

    #[inline]
    pub(crate) fn cache(&self) -> &Arc<Cache> {
        &self.0.cache
    }

    pub(crate) fn staging(&self) -> &Staging {
        &self.0.queue.staging
    }

    #[inline]
    pub(crate) fn context(&self) -> &Arc<Context> {
        self.0.device.context()
    }

    #[inline]
    pub(crate) fn check_owns(&self, accesses: &[Access<'_>]) -> Result<()> {
        accesses
            .iter()
            .try_for_each(|access| self.device().check_owns("buffer", &access.allocation.device))
    }

    /// Enqueues `work` now, after checking whose buffers it uses.
    pub(crate) fn submit(
        &self,
        work: Work<'_>,
        enqueue: impl FnOnce(&dyn gpu_core::Stream) -> Result<()>,
    ) -> Result<Stamp> {
        self.check_owns(work.accesses)?;
        let count = self.timeline().submit(work, enqueue)?;
        Ok(Stamp { timeline: self.timeline().clone(), count })
    }

    /// Enqueues `operation`, or adds it to the graph that this thread is capturing. A launch comes
    /// with its `kernel`.
    ///
    /// # Safety
    ///
    /// The operation is sound, and touches only what `work` declares.
    #[inline]
    pub(crate) unsafe fn enqueue(
        &self,
        work: Work<'_>,
        operation: &Operation<'_>,
        kernel: Option<&Kernel>,
    ) -> Result<()> {
        self.check_owns(work.accesses)?;
        if Mode::current() == Mode::Capturing {
            return graph::record_operation(self, work.accesses, operation, kernel);
        }
        // SAFETY: the caller vouches for the operation, and submitting orders its memory.
        self.timeline().submit(work, |raw| unsafe { issue(raw, operation) }).map(drop)
    }
}

/// Gives `operation` to a backend's stream.
///
/// # Safety
///
/// As for the stream's method of the same name.
#[inline]
pub(crate) unsafe fn issue(raw: &dyn gpu_core::Stream, operation: &Operation<'_>) -> Result<()> {
    // SAFETY: the caller says so.
    unsafe {
        match operation {
            Operation::Launch(launch) => raw.launch(launch),
            Operation::Copy(transfer) => raw.copy(*transfer),
            Operation::Copy2d(transfer) => raw.copy_2d(*transfer),
            Operation::Fill(fill) => raw.fill(*fill),
            _ => Err(Error::unsupported(gpu_core::Capability::NativeGraphs)),
        }
    }
}

impl Queue {
    /// Whether this thread must not enqueue the frees and the event that closing takes.
    fn must_close_later(&self) -> bool {
        Mode::current() == Mode::Callback || !self.borrowed && self.timeline.may_be_full()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if process::stopped() {
            return;
        }
        if self.queue.must_close_later() {
            let cache = self.cache.clone();
            self.device
                .context()
                .defer(self.queue.timeline.now().into(), Cost::Free, move || cache.close());
        } else {
            self.cache.close();
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if process::stopped() {
            return;
        }
        let context = &self.timeline.context;
        // A stream of our own may stay open: it lasts as long as its timeline.
        if !self.must_close_later()
            && let Err(error) = self.timeline.close()
            && self.borrowed
        {
            context.lose(error);
        }
        // Buffers take a timeline that is gone to have finished, so it must last until it has.
        let work = Stamps::from(self.timeline.now());
        if !work.have_passed() {
            context.retire(work, Cost::Free, ());
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("id", &self.id()).field("device", self.device()).finish()
    }
}
