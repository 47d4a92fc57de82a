use std::ops::{Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

use bytemuck::Pod;
use gpu_core::{Advice, Attachment, Capability, Error, ErrorKind, Location, Result};

use super::{Allocation, Backing, Buffer, Region, View, bytes_of, kind};
use crate::order::{Pace, Timeline, Work};
use crate::process::Raw;
use crate::{Completion, Device, Stream};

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

// No stream has either id.
const HOST: u64 = 0;
const GLOBAL: u64 = u64::MAX;

pub(crate) struct Managed {
    raw: Raw<Box<dyn gpu_core::ManagedBuffer>>,
    /// Whether only what it is attached to may touch it.
    exclusive: bool,
    /// The id of the stream that it is attached to, [`HOST`] or [`GLOBAL`].
    attached: AtomicU64,
}

impl Managed {
    pub(super) fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    /// Attaches it so that `timeline` may use it. With concurrent access that is a formality, which
    /// the vendors' checkers insist on, and it is done once for all streams.
    pub(super) fn prepare_for(&self, timeline: &Timeline) -> Result<()> {
        if self.exclusive {
            return self.attach_to(timeline);
        }
        if ![GLOBAL, timeline.id].contains(&self.attached.load(Acquire)) {
            // SAFETY: the operation's stamp keeps the buffer alive, and any access is then allowed.
            unsafe { self.raw.attach(&**timeline.raw, Attachment::Global)? };
            self.attached.store(GLOBAL, Release);
        }
        Ok(())
    }

    /// Part of an operation that is ordered after every other use, and stamps the buffer.
    fn attach_to(&self, timeline: &Timeline) -> Result<()> {
        if self.attached.load(Acquire) != timeline.id {
            let stream = &**timeline.raw;
            // SAFETY: the operation's stamp keeps the buffer alive, and others away.
            unsafe { self.raw.attach(stream, Attachment::Stream(stream))? };
            self.attached.store(timeline.id, Release);
        }
        Ok(())
    }
}

/// The managed memory that `region` is in, and which of its bytes it covers.
fn managed<'a>(region: Region<'a>) -> Result<(&'a Managed, Range<usize>)> {
    match &region.allocation.backing {
        Backing::Managed(managed) => Ok((managed, region.offset()..region.offset() + region.bytes)),
        _ => Err(Error::new(ErrorKind::InvalidArgument, "the buffer is not managed memory")),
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
    pub fn write(&mut self) -> Result<&mut [T]> {
        self.wait_for_host(true)?;
        let (context, (managed, _)) = (self.device().context(), managed(self.region())?);
        if managed.exclusive && managed.attached.load(Acquire) != HOST {
            context.run("host access", || {
                // SAFETY: no work uses the buffer, and the service stream is waited for.
                context
                    .on_service_stream(|raw| unsafe { managed.raw.attach(raw, Attachment::Host) })
            })?;
            managed.attached.store(HOST, Release);
        }
        // SAFETY: no work is in flight, and none can be enqueued while `self` is borrowed.
        Ok(unsafe { &mut *self.host_slice() })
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
            let (attachment, attached) = if exclusive || options.host { (Attachment::Host, HOST) } else { (Attachment::Global, GLOBAL) };
            let raw = self.with_relief(bytes, || {
                if !options.oversubscribe && bytes as u64 > context.raw.memory_info()?.free {
                    let message = "more managed memory than the device has free needs `ManagedOptions::oversubscribe`";
                    return Err(Error::new(ErrorKind::OutOfMemory, message));
                }
                context.raw.allocate_managed(bytes, attachment).map(Raw::new)
            })?;
            let address = raw.address();
            let backing = Backing::Managed(Managed { raw, exclusive, attached: AtomicU64::new(attached) });
            let mut allocation = Allocation::new(self, address, bytes, backing);
            allocation.host = Some(address);
            if exclusive {
                allocation.usage.add_alias();
            }
            Ok(Buffer::new(Arc::new(allocation), len))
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
        self.context().run_now("prefetch", || {
            let (managed, bytes) = managed(region)?;
            self.submit(Work::new("prefetch", Pace::Plain, &[region.read()]), |raw| {
                if bytes.is_empty() {
                    Ok(())
                } else {
                    // SAFETY: the stamp keeps the buffer alive.
                    unsafe { managed.raw.prefetch(raw, bytes, to) }
                }
            })
            .map(drop)
        })
    }

    /// Attaches `buffer` to this stream, which tells the driver who will use it. Using it anywhere
    /// else remains correct.
    pub fn attach<T: Pod>(&self, buffer: &mut ManagedBuffer<T>) -> Result<()> {
        let region = buffer.region();
        self.context().run_now("attach", || {
            let (managed, _) = managed(region)?;
            self.submit(Work::unnamed(Pace::Plain, &[region.write()]), |_| {
                managed.attach_to(self.timeline())
            })
            .map(drop)
        })
    }
}
