use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{Advice, Attachment, Capability, Error, ErrorKind, Location, MemoryKind, Result};

use crate::device::Device;
use crate::gate::{Command, Gate, Gates, Holder, Operation};
use crate::memory::{Allocation, Attachable, Buffer, Region, View, bytes_of, kind};
use crate::process::{Mode, Raw};
use crate::progress::Completion;
use crate::stream::Stream;

/// Memory that both the host and the device use in place, with pages moving as they are touched.
///
/// The host's access waits for the device's work on the buffer. That holds on devices without
/// [`Capability::ConcurrentManagedAccess`] too, where the runtime attaches the buffer to each user
/// in turn. Where pages do not [migrate](Capability::ManagedPageMigration), every access by a
/// discrete GPU crosses the bus.
///
/// ```
/// # use gpu_runtime::ManagedOptions;
/// # let device = gpu_runtime::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let mut managed = device.alloc_managed::<u32>(4, ManagedOptions::global())?;
/// managed.write()?.copy_from_slice(&[1, 2, 3, 4]);
/// stream.fill(managed.slice_mut(2..)?, 0)?;
/// assert_eq!(managed.read()?, [1, 2, 0, 0]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub type ManagedBuffer<T> = Buffer<T, kind::Managed>;

/// How to allocate a [`ManagedBuffer`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ManagedOptions {
    host: bool,
    oversubscribe: bool,
}

impl ManagedOptions {
    /// Attached to every stream from the start, where the device allows that.
    pub fn global() -> Self {
        Self::default()
    }

    /// Attached to the host from the start.
    pub fn host() -> Self {
        Self { host: true, oversubscribe: false }
    }

    /// Allows more than the device has free. Pages are then evicted as others arrive, which is
    /// slow, and has hung some drivers.
    #[must_use]
    pub fn oversubscribe(self) -> Self {
        Self { oversubscribe: true, ..self }
    }
}

/// The managed memory that `region` is in, and which of its bytes it covers.
fn managed<'a>(region: Region<'a>) -> Result<(&'a Attachable, Range<usize>)> {
    match region.allocation.attachable() {
        Some(managed) => Ok((managed, region.offset()..region.offset() + region.bytes)),
        None => Err(Error::new(ErrorKind::InvalidArgument, "the buffer is not managed memory")),
    }
}

impl<T: Pod> ManagedBuffer<T> {
    /// Waits for the device's work on it, and gives its elements.
    ///
    /// The borrow is exclusive because some devices may not even read alongside the host.
    pub fn read(&mut self) -> Result<&[T]> {
        self.write().map(|slice| &*slice)
    }

    /// Waits for the device's work on it, and gives its elements to change.
    ///
    /// # Errors
    ///
    /// This and [`read`](Self::read) give [`ErrorKind::InvalidOperation`] while a graph holds the
    /// buffer. Use [`with_read`](Self::with_read) and [`with_write`](Self::with_write) then.
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.wait_for_slice(true)?;
        if let Some(gate) = self.attach_to_host()? {
            self.wait_for_attachment(&gate)?;
        }
        // SAFETY: no work is in flight, and none can be enqueued while `self` is borrowed.
        Ok(unsafe { &mut *self.host_slice() })
    }

    /// Waits for the device's work on it, and lends its elements to `body`. Unlike
    /// [`read`](Self::read), this works while a graph holds the buffer: a replay on another thread
    /// waits until `body` returns. Inside `body`, using a device gives [`ErrorKind::InvalidOperation`].
    pub fn with_read<R>(&mut self, body: impl FnOnce(&[T]) -> R) -> Result<R> {
        self.with_write(|elements| body(elements))
    }

    /// [`with_read`](Self::with_read), for a `body` that changes the elements.
    pub fn with_write<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        // The long wait holds up nobody.
        self.wait_for_host(true)?;
        let (managed, _) = managed(self.region())?;
        let mut body = Some(body);
        // A replay may take the attachment back before we have the lock.
        loop {
            let gate = self.attach_to_host()?;
            let output = self.lock_for_host(true, || {
                let Some(body) = body.take_if(|_| managed.is_open_to_the_host()) else {
                    return Ok(None);
                };
                self.wait_for_host(true)?;
                gate.as_ref().map_or(Ok(()), |gate| self.wait_for_attachment(gate))?;
                // SAFETY: no work is in flight, and the borrow and the lock keep new work away.
                let elements = unsafe { &mut *self.host_slice() };
                Ok::<_, Error>(Some(Mode::callback(|| body(elements))))
            })?;
            if let Some(output) = output {
                return Ok(output);
            }
        }
    }

    /// Enqueues its attachment to the host, if it needs one, and gives the gate that has it.
    fn attach_to_host(&self) -> Result<Option<Arc<Gate>>> {
        let (device, (managed, _)) = (self.device(), managed(self.region())?);
        if managed.is_open_to_the_host() {
            return Ok(None);
        }
        device.context().run("host access", || {
            let (gate, access) = (device.part::<Arc<Gates>>().service()?, [self.region().write()]);
            // SAFETY: it is ordered as a write.
            unsafe {
                gate.submit(Operation::new(Command::Attach(managed, Holder::Host), &access))?
            };
            Ok(Some(gate.clone()))
        })
    }

    fn wait_for_attachment(&self, gate: &Gate) -> Result<()> {
        self.device().context().run("host access", || gate.timeline().synchronize())
    }

    /// [`read`](Self::read), as a future.
    pub async fn read_async(&mut self) -> Result<&[T]> {
        self.write_async().await.map(|slice| &*slice)
    }

    /// [`write`](Self::write), as a future.
    pub async fn write_async(&mut self) -> Result<&mut [T]> {
        Completion::all(self.before_host(true)?).await?;
        self.write()
    }

    /// Hints at how some elements will be used. A hint that the device cannot follow does nothing.
    pub fn advise(&self, range: impl RangeBounds<usize>, advice: Advice) -> Result<()> {
        self.device().context().run("advise", || match managed(self.slice(range)?.region())? {
            (_, bytes) if bytes.is_empty() => Ok(()),
            (managed, bytes) => managed.raw.advise(bytes, advice),
        })
    }
}

/// # Managed memory
impl Device {
    /// Allocates managed memory. Needs [`Capability::ManagedMemory`].
    ///
    /// # Errors
    ///
    /// [`ErrorKind::OutOfMemory`] for more than the device has free, unless `options`
    /// [allow it](ManagedOptions::oversubscribe).
    pub fn alloc_managed<T: Pod>(
        &self,
        len: usize,
        options: ManagedOptions,
    ) -> Result<ManagedBuffer<T>> {
        let context = self.context();
        context.run("allocate managed memory", || {
            context.require(Capability::ManagedMemory)?;
            let bytes = bytes_of::<T>(len)?.max(1);
            let exclusive = !context.has(Capability::ConcurrentManagedAccess);
            // There, any running kernel would make global memory fault the host.
            let attachment = if exclusive || options.host { Attachment::Host } else { Attachment::Global };
            let raw = self.retry_when_out_of_memory(bytes, || {
                if !options.oversubscribe && bytes as u64 > context.raw.memory_info()?.free {
                    let message = "more managed memory than the device has free needs `ManagedOptions::oversubscribe`";
                    return Err(Error::new(ErrorKind::OutOfMemory, message));
                }
                context.raw.allocate_managed(bytes, attachment).map(Raw::new)
            })?;
            let allocation = Allocation::new(self, MemoryKind::Managed, raw.address(), bytes);
            if exclusive {
                // Two readers that hold `&` would both move its attachment.
                allocation.usage.add_alias(true);
            }
            Ok(Buffer::new(allocation.backed_by(Attachable::new(raw, attachment, exclusive)), len))
        })
    }
}

/// # Managed memory
impl Stream {
    /// Hints that part of a [`ManagedBuffer`] should move `to` the host or the device, in stream
    /// order. Where pages do not move, it does nothing.
    pub fn prefetch<'a, T: Pod>(
        &self,
        elements: impl Into<View<'a, T>>,
        to: Location,
    ) -> Result<()> {
        let region = elements.into().region();
        self.context().run_outside_capture("prefetch", || {
            let (managed, bytes) = managed(region)?;
            let command = if bytes.is_empty() {
                Command::Order
            } else {
                Command::Prefetch(managed, bytes, to)
            };
            // SAFETY: the range is within the buffer, and moving pages changes no contents.
            unsafe { self.submit(command, &[region.read()]) }
        })
    }

    /// Attaches `buffer` to this stream, which tells the driver who will use it. Using it anywhere
    /// else remains correct.
    pub fn attach<T: Pod>(&self, buffer: &mut ManagedBuffer<T>) -> Result<()> {
        let region = buffer.region();
        self.context().run_outside_capture("attach", || {
            let (managed, _) = managed(region)?;
            // SAFETY: it is ordered as a write.
            unsafe { self.submit(Command::Attach(managed, Holder::ThisStream), &[region.write()]) }
        })
    }
}
