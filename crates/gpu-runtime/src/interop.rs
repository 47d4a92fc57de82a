//! Sharing streams and memory with other libraries in the same process.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{Capability, DevicePtr, Error, ErrorKind, RawHandle, Result};
use smallvec::SmallVec;

use crate::launch::{ArgumentType, Bound};
use crate::memory::{Allocation, Backing, Region, bytes_of};
use crate::order::{Cost, Pace, UsersValue, Work};
use crate::process::Mode;
use crate::{Arguments, Buffer, Device, Rejected, Stream, View, graph};

/// What [`Stream::foreign`] hands to another library.
#[derive(Debug)]
pub struct Foreign {
    stream: RawHandle,
    addresses: SmallVec<[DevicePtr; 8]>,
}

impl Foreign {
    /// The vendor's stream to enqueue on.
    pub fn stream(&self) -> RawHandle {
        self.stream
    }

    /// The addresses of the declared buffers and [`DevicePtr`]s, in order. `None` gives null, and an
    /// [`Indirect`](crate::Indirect) buffer is left out.
    pub fn addresses(&self) -> &[DevicePtr] {
        &self.addresses
    }
}

/// # Other libraries
impl Stream {
    /// The vendor's handle, good while this stream lives. Work enqueued through it is ordered with
    /// other streams, and keeps its buffers alive, only inside [`foreign`](Self::foreign).
    pub fn raw(&self) -> RawHandle {
        self.timeline().raw.raw()
    }

    /// Lets another library, such as cuBLAS or NCCL, enqueue work on this stream. `buffers` declares
    /// what that work reads (`&`) and writes (`&mut`), and it is ordered as a launch would be.
    ///
    /// In a [capture](Device::capture) the work joins the graph, given
    /// [`Capability::ForeignCapture`]. Inside `enqueue`, using a device through this crate gives
    /// [`ErrorKind::InvalidOperation`].
    ///
    /// # Safety
    ///
    /// The work goes to this stream, and uses this crate's memory only as declared.
    /// [In a capture](Self::is_capturing) it is sound to replay any number of times, and whatever else
    /// it uses, such as a library's handle, outlives the graph's last replay.
    pub unsafe fn foreign<'a, R>(
        &self,
        buffers: impl Arguments<'a>,
        enqueue: impl FnOnce(&Foreign) -> R,
    ) -> Result<R> {
        let mut enqueue = Some(enqueue);
        let mut outcome = None;
        let result = buffers.with_bound(|bound| {
            let scope = Foreign { stream: self.raw(), addresses: addresses(&bound) };
            // A panic waits until the work that came before it has been stamped.
            self.enqueue_foreign(&bound, &mut || {
                outcome = enqueue.take().map(|it| {
                    catch_unwind(AssertUnwindSafe(|| Mode::Callback.scope(|| it(&scope))))
                });
            })
        });
        let output = outcome.transpose().unwrap_or_else(|panic| resume_unwind(panic));
        result?;
        output.ok_or_else(|| {
            Error::new(ErrorKind::Driver, "the backend did not run the foreign work")
        })
    }

    fn enqueue_foreign(&self, bound: &Bound<'_>, enqueue: &mut dyn FnMut()) -> Result<()> {
        self.context().run("foreign work", || {
            if Mode::current() != Mode::Capturing {
                let work = Work::new("foreign work", Pace::Blocking, bound.accesses);
                return self
                    .submit(work, |_| {
                        enqueue();
                        Ok(())
                    })
                    .map(drop);
            }
            self.check_owns(bound.accesses)?;
            if !self.device().has(Capability::ForeignCapture) {
                return Err(Error::new(
                    ErrorKind::NotCapturable,
                    "this device cannot capture foreign work",
                ));
            }
            let (mut recording, _alone) = (None, self.timeline().recording.write());
            self.submit(Work::unnamed(Pace::Blocking, &[]), |raw| {
                // SAFETY: the stream's lock is held, and `enqueue` catches panics.
                unsafe { raw.capture_foreign(enqueue) }.map(|it| recording = Some(it))
            })?;
            recording
                .map_or(Ok(()), |recording| graph::record_foreign(self, bound.accesses, recording))
        })
    }

    /// Wraps device memory that another library allocated, ready as of this point of the stream.
    ///
    /// `owner` is dropped on another thread, once the buffer has been and its work has finished. To
    /// own the memory, pass what frees it; to borrow it, pass `()`.
    ///
    /// # Errors
    ///
    /// The error comes with `owner`.
    ///
    /// # Safety
    ///
    /// `address` is `len` initialised elements on this device, valid until `owner` is dropped.
    /// Until then others use them only as [`foreign`](Self::foreign) work.
    pub unsafe fn adopt<T: Pod, O: Any + Send + Sync>(
        &self,
        address: DevicePtr,
        len: usize,
        owner: O,
    ) -> Result<Buffer<T>, Rejected<O>> {
        match self.context().run_now("adopt memory", || self.unowned::<T>(address, len)) {
            Ok(memory) => Ok(owned_by(&memory, len, owner)),
            Err(error) => Err(Rejected { error, value: owner }),
        }
    }

    /// Tracks foreign memory that is ready as of this point of the stream.
    pub(crate) fn unowned<T: Pod>(
        &self,
        address: DevicePtr,
        len: usize,
    ) -> Result<Arc<Allocation>> {
        let allocation =
            Arc::new(Allocation::new(self.device(), address, bytes_of::<T>(len)?, Backing::None));
        let region = View::<T>::of(Region::whole(&allocation))?.region();
        self.submit(Work::unnamed(Pace::Plain, &[region.write()]), |_| Ok(()))?;
        Ok(allocation)
    }
}

/// A buffer of [unowned](Stream::unowned) memory, which `owner` keeps alive.
pub(crate) fn owned_by<T: Pod>(
    memory: &Allocation,
    len: usize,
    owner: impl Any + Send + Sync,
) -> Buffer<T> {
    let owner = UsersValue::new(memory.device.context(), owner);
    let backing = Backing::Owner(Box::new(owner), Cost::Stalls(memory.bytes));
    Buffer::new(memory.part(0, memory.bytes, backing), len)
}

fn addresses(bound: &Bound<'_>) -> SmallVec<[DevicePtr; 8]> {
    let passed =
        bound.types.iter().filter(|it| !matches!(it, ArgumentType::Indirect)).zip(bound.values);
    let pointers =
        passed.filter(|(it, _)| matches!(it, ArgumentType::Buffer { .. } | ArgumentType::Address));
    pointers.map(|(_, bytes)| DevicePtr(bytemuck::pod_read_unaligned(bytes))).collect()
}

/// # Other libraries
impl Device {
    /// Wraps a stream that another library owns, such as PyTorch's current one.
    ///
    /// Needs [`Capability::ForeignStreams`].
    ///
    /// # Safety
    ///
    /// `stream` is a stream of this device. It outlives the result, its clones, what
    /// [`with_pool`](Stream::with_pool) makes of them, the DLPack tensors that they export, and the
    /// work given to them. The last of those is not dropped in a host function or a foreign scope.
    pub unsafe fn borrow_stream(&self, stream: RawHandle) -> Result<Stream> {
        // SAFETY: the caller says so.
        self.wrap_stream(true, |raw| unsafe { raw.borrow_stream(stream) })
    }

    /// Takes over a stream that another library made, and destroys it in the end.
    ///
    /// Needs [`Capability::ForeignStreams`].
    ///
    /// # Safety
    ///
    /// `stream` is a stream of this device that nothing else will destroy.
    pub unsafe fn adopt_stream(&self, stream: RawHandle) -> Result<Stream> {
        // SAFETY: the caller says so.
        self.wrap_stream(false, |raw| unsafe { raw.adopt_stream(stream) })
    }

    fn wrap_stream(
        &self,
        borrowed: bool,
        wrap: impl FnOnce(&dyn gpu_core::Device) -> Result<Box<dyn gpu_core::Stream>>,
    ) -> Result<Stream> {
        let context = self.context();
        context.run("wrap a stream", || {
            context.require(Capability::ForeignStreams)?;
            Stream::new(self, wrap(&**context.raw)?, borrowed)
        })
    }
}
