use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use gpu_core::{Capability, Error, ErrorKind, RawHandle, Result};

use super::EventHandle;
use super::envelope::{Envelope, Kind};
use super::peer::Process;
use crate::device::Device;
use crate::gate::Command;
use crate::process;
use crate::progress::{Completion, Context, Cost, Liveness, Progress, poll_until, unique_id};
use crate::stream::Stream;

/// An event that other processes can wait for. It keeps no time.
///
/// Its maker [records](Stream::record_ipc) it, any number of times. A wait, in any process, is for
/// the latest recording, so tell the other process when one has been made, and record again only
/// once it has begun its wait on a stream, or ended it on the host.
///
/// When the maker dies, the host's waits give [`ErrorKind::PeerLost`]. A stream's wait cannot be
/// withdrawn, so one that is left pending fails its stream for good. On NVIDIA the stream stays stuck
/// in the driver, where it would hold up others, so there the whole device gives that error.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let ready = device.create_ipc_event()?;
/// device.stream()?.record_ipc(&ready)?;
/// let bytes = ready.export()?.to_bytes(); // for `Device::import_event` in another process
/// assert_eq!(gpu_runtime::EventHandle::from_bytes(&bytes)?.backend(), "cpu");
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct IpcEvent(Arc<Shared>);

struct Shared {
    id: u64,
    raw: ManuallyDrop<Box<dyn gpu_core::IpcEvent>>,
    /// The maker, if that is another process.
    exporter: Option<Liveness>,
    device: Device,
}

impl IpcEvent {
    fn new(device: &Device, raw: Box<dyn gpu_core::IpcEvent>, exporter: Option<Liveness>) -> Self {
        Self(Arc::new(Shared {
            id: unique_id(),
            raw: ManuallyDrop::new(raw),
            exporter,
            device: device.clone(),
        }))
    }

    /// A handle for [`Device::import_event`], good while this event lives.
    pub fn export(&self) -> Result<EventHandle> {
        self.0.context().run("export an event", || {
            self.check_is_ours("export")?;
            Envelope::new(Kind::Event, &self.0.device, Process::current(), self.0.raw.export()?)
                .map(EventHandle)
        })
    }

    fn check_is_ours(&self, action: &str) -> Result<()> {
        match self.0.exporter {
            None => Ok(()),
            Some(_) => Err(Error::new(
                ErrorKind::InvalidOperation,
                format!("only its maker can {action} an event"),
            )),
        }
    }

    /// A future for its latest recording, which can also be waited for with a time-out.
    pub fn completion(&self) -> Result<Completion> {
        self.0.context().run_outside_capture("completion", || Ok(Completion::of(self.0.clone(), 0)))
    }

    /// Whether its latest recording has been reached. Never blocks.
    pub fn is_complete(&self) -> Result<bool> {
        self.completion()?.is_complete()
    }

    /// Blocks until its latest recording is reached.
    pub fn synchronize(&self) -> Result<()> {
        self.completion()?.wait()
    }

    /// The vendor's handle, good while this event lives.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] where the vendor has no object for it, as for an import of the
    /// ROCm backend's own kind of event.
    pub fn raw(&self) -> Result<RawHandle> {
        let missing = || Error::new(ErrorKind::Unsupported, "the event has no vendor's handle");
        Some(self.0.raw.raw()).filter(|raw| !raw.as_ptr().is_null()).ok_or_else(missing)
    }
}

impl Progress for Shared {
    fn id(&self) -> u64 {
        self.id
    }

    fn context(&self) -> &Arc<Context> {
        self.device.context()
    }

    fn poll(&self, _: u64) -> Result<bool> {
        self.context().check()?;
        // Looked for first, so that a signal sent just before its exit still counts.
        let exporter = self.exporter.as_ref().map_or(Ok(()), |is_alive| is_alive());
        Ok(self.raw.is_complete()? || exporter.map(|()| false)?)
    }

    fn block(&self, count: u64) -> Result<()> {
        poll_until(None, || self.poll(count))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if !process::stopped() {
            // SAFETY: taken once, here.
            let raw = unsafe { ManuallyDrop::take(&mut self.raw) };
            // Some drivers wait for every stream when one is destroyed.
            self.context().retire(self.context().all_work(), Cost::Stalls(0), raw);
        }
    }
}

impl fmt::Debug for IpcEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IpcEvent").field("imported", &self.0.exporter.is_some()).finish()
    }
}

/// # Other processes
impl Device {
    /// Makes an event to share. Needs [`Capability::IpcEvents`].
    pub fn create_ipc_event(&self) -> Result<IpcEvent> {
        let context = self.context();
        context.run("create an IPC event", || {
            context.require(Capability::IpcEvents)?;
            let raw = self.retry_when_out_of_memory(0, || context.raw.create_ipc_event())?;
            Ok(IpcEvent::new(self, raw, None))
        })
    }

    /// Opens another process's event. Needs [`Capability::IpcEvents`].
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidHandle`] for another backend's handle or this process's own, and
    /// [`ErrorKind::PeerLost`] when the exporter has exited.
    ///
    /// # Safety
    ///
    /// The handle comes from a trusted process, which keeps its event while this one is used.
    pub unsafe fn import_event(&self, handle: &EventHandle) -> Result<IpcEvent> {
        let context = self.context();
        context.run("import an event", || {
            context.require(Capability::IpcEvents)?;
            let (owner, vendor) = (Arc::downgrade(context), handle.0.vendor.clone());
            let clean_up = move |error: &Error| {
                if let (ErrorKind::PeerLost, Some(context)) = (error.kind(), owner.upgrade()) {
                    context.raw.clean_up_event(&vendor);
                }
            };
            let peer = handle.0.admit(self).inspect_err(&clean_up)?;
            let exporter: Liveness = Arc::new(move || peer.check().inspect_err(&clean_up));
            // SAFETY: the caller trusts the handle, which is this backend's.
            Ok(IpcEvent::new(
                self,
                unsafe { context.raw.import_event(&handle.0.vendor)? },
                Some(exporter),
            ))
        })
    }
}

/// # Other processes
impl Stream {
    /// Makes `event`, which this process made, stand for all work enqueued so far.
    pub fn record_ipc(&self, event: &IpcEvent) -> Result<()> {
        self.context().run_outside_capture("record an IPC event", || {
            self.device().check_owns("event", &event.0.device)?;
            event.check_is_ours("record")?;
            // SAFETY: recording touches no memory.
            unsafe { self.submit(Command::Record(&**event.0.raw), &[]) }
        })
    }

    /// Makes later work on this stream wait for `event`'s latest recording. On ROCm the host
    /// waits too. Elsewhere it waits only once about 500 launches, or 30 transfers, are queued behind.
    pub fn wait_ipc(&self, event: &IpcEvent) -> Result<()> {
        let context = self.context();
        context.run_outside_capture("wait for an IPC event", || {
            self.device().check_owns("event", &event.0.device)?;
            if event.0.poll(0)? {
                return Ok(());
            }
            context.make_way_for_releases();
            let command = Command::WaitForProcess(&**event.0.raw, event.0.exporter.as_ref());
            // SAFETY: waiting touches no memory.
            unsafe { self.submit(command, &[]) }
        })
    }
}
