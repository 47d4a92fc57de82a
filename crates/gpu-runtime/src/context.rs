use std::sync::{Arc, OnceLock, Weak};

use gpu_core::{Capability, DeviceInfo, Error, ErrorKind, Priority, Result};
use parking_lot::Mutex;

use crate::ipc::PeerWaits;
use crate::order::{Janitor, Monitor, Profiler, Stamps, Timeline};
use crate::process::{self, Mode, Raw};

/// What everything on one device shares: the backend's device, its health and its helper threads.
pub(crate) struct Context {
    timelines: Mutex<Vec<Weak<Timeline>>>,
    service: OnceLock<Raw<Box<dyn gpu_core::Stream>>>,
    /// The first fault. Once set, nothing is enqueued or freed again.
    lost: OnceLock<Error>,
    pub(crate) monitor: Monitor,
    pub(crate) janitor: Janitor,
    pub(crate) profiler: Profiler,
    pub(crate) peer_waits: PeerWaits,
    pub(crate) info: DeviceInfo,
    pub(crate) raw: Raw<Arc<dyn gpu_core::Device>>,
}

impl Context {
    pub(crate) fn new(raw: Arc<dyn gpu_core::Device>) -> Arc<Self> {
        Arc::new(Self {
            timelines: Mutex::default(),
            service: OnceLock::new(),
            lost: OnceLock::new(),
            monitor: Monitor::default(),
            janitor: Janitor::default(),
            profiler: Profiler::default(),
            peer_waits: PeerWaits::default(),
            info: raw.info().clone(),
            raw: Raw::new(raw),
        })
    }

    #[inline]
    pub(crate) fn has(&self, capability: Capability) -> bool {
        self.info.capabilities.has(capability)
    }

    pub(crate) fn require(&self, capability: Capability) -> Result<()> {
        if self.has(capability) { Ok(()) } else { Err(Error::unsupported(capability)) }
    }

    #[inline]
    pub(crate) fn is_lost(&self) -> bool {
        self.lost.get().is_some()
    }

    /// Whether the driver may be called for this device from this thread.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        process::check()?;
        if let Some(cause) = self.lost.get() {
            return Err(cause.clone());
        }
        if Mode::current() == Mode::Callback {
            let message = "a device cannot be used inside a host function or a foreign scope";
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }
        Ok(())
    }

    /// The frame of every public operation: checks health before it, and labels its failure.
    #[inline]
    pub(crate) fn run<T>(
        &self,
        operation: &'static str,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let _span = tracing::trace_span!("gpu", operation, device = %self.info).entered();
        let output =
            self.check().and_then(|()| body()).map_err(|error| self.report(operation, error))?;
        self.profiler.catch_up(self);
        Ok(output)
    }

    /// [`run`](Self::run), for an operation that a graph cannot hold.
    #[inline]
    pub(crate) fn run_now<T>(
        &self,
        operation: &'static str,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.run(operation, || match Mode::current() {
            Mode::Capturing => Err(Error::new(
                ErrorKind::NotCapturable,
                "a graph cannot hold what involves the host or another graph. Do it outside the capture",
            )),
            _ => body(),
        })
    }

    #[cold]
    pub(crate) fn report(&self, operation: &'static str, error: Error) -> Error {
        let error = error.during(operation).on(&self.info);
        // A peer's failure passes through here too, under the peer's name.
        let ours = error.device() == Some(&self.info.to_string());
        if error.kind() == ErrorKind::DeviceLost && ours && !process::stopped() {
            return self.lose(error);
        }
        error
    }

    /// Gives the device up, because nothing proves any more that its work has stopped. Returns the
    /// first cause, which every later call repeats.
    #[cold]
    pub(crate) fn lose(&self, cause: Error) -> Error {
        let first = self.lost.get_or_init(|| {
            tracing::error!(device = %self.info, %cause, "device lost");
            match cause.kind() {
                ErrorKind::DeviceLost | ErrorKind::PeerLost => cause,
                _ => Error::new(ErrorKind::DeviceLost, format!("a wait failed: {cause}")),
            }
        });
        first.clone().on(&self.info)
    }

    /// Runs `work` on a stream that never holds users' work, and waits for it.
    pub(crate) fn on_service_stream<T>(
        &self,
        work: impl FnOnce(&dyn gpu_core::Stream) -> Result<T>,
    ) -> Result<T> {
        let stream = get_or_try_init(&self.service, || {
            self.raw.create_stream(Priority::Normal).map(Raw::new)
        })?;
        let result = work(&***stream);
        stream.synchronize().map_err(|error| self.lose(error))?;
        result
    }

    pub(crate) fn add_timeline(&self, timeline: &Arc<Timeline>) {
        push_weak(&mut self.timelines.lock(), timeline);
    }

    pub(crate) fn timelines(&self) -> Vec<Arc<Timeline>> {
        self.timelines.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// All work enqueued on the device so far.
    pub(crate) fn all_work(&self) -> Stamps {
        self.timelines().iter().map(Timeline::now).collect()
    }
}

/// Adds to a list of weak references, clearing out dead ones before the list would grow.
pub(crate) fn push_weak<T>(list: &mut Vec<Weak<T>>, item: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|item| item.strong_count() > 0);
    }
    list.push(Arc::downgrade(item));
}

/// Fills `cell` unless `make` fails. Racing threads may each make a value; one is kept.
pub(crate) fn get_or_try_init<T>(
    cell: &OnceLock<T>,
    make: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
