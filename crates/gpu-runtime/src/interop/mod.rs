//! Sharing streams and memory with other libraries in the same process.

#[cfg(feature = "cudarc")]
mod cudarc;
mod pointers;
mod scope;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{Capability, DevicePtr, Error, ErrorKind, MemoryKind, RawHandle, Result};
use smallvec::SmallVec;

pub use self::pointers::{ForeignArgument, ForeignArguments};
pub use self::scope::{ForeignGroup, ForeignScope};
use crate::device::Device;
use crate::gate::{Command, Origin};
use crate::launch::{ArgumentType, Arguments, Bound};
use crate::memory::{Allocation, Buffer, Owner, Region, View, bytes_of};
use crate::process::Mode;
use crate::progress::{Cost, UsersValue};
use crate::rejected::Rejected;
use crate::stream::Stream;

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
    /// other streams, and keeps its buffers alive, only inside [`foreign`](Self::foreign). A stream that
    /// [batches](crate::StreamOptions::batching) sends what is pending, and batches no more.
    pub fn raw(&self) -> RawHandle {
        self.gate().raw()
    }

    /// Lets another library, such as cuBLAS or NCCL, enqueue work on this stream. `buffers` declares
    /// what that work reads (`&`) and writes (`&mut`), and it is ordered as a launch would be.
    /// [`with_foreign`](Self::with_foreign) is the typed form. Unlike that, this leaves the thread's
    /// current device alone, and records an event before the work.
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
            // A panic waits until the gate has finished with the work that came before it.
            let mut enqueue = |stream| {
                // The library may keep the handle, or change the stream's attributes.
                self.gate().expose();
                let scope = Foreign { stream, addresses: addresses(&bound) };
                outcome = enqueue
                    .take()
                    .map(|it| catch_unwind(AssertUnwindSafe(|| Mode::callback(|| it(&scope)))));
            };
            // SAFETY: the caller vouches for the work, and the closure does not unwind.
            let submit = || unsafe { self.submit(Command::Foreign(&mut enqueue), bound.accesses) };
            self.context().run("foreign work", submit)
        });
        let output = outcome.transpose().unwrap_or_else(|panic| resume_unwind(panic));
        result?;
        output.ok_or_else(|| {
            Error::new(ErrorKind::Driver, "the backend did not run the foreign work")
        })
    }

    /// Orders the stream as if it had work here that reads (`&`) and writes (`&mut`) `buffers`.
    ///
    /// It is for work that reaches buffers by their addresses, where the call that enqueues the work
    /// cannot name them. Declare them before that work, so that it waits for other streams. Declare
    /// them again after it, so that other streams wait for it and the memory outlives it.
    ///
    /// ```
    /// # use gpu_runtime::Grid;
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// let (producer, consumer) = (device.stream()?, device.stream()?);
    /// let double = device.compile("__global__ void double_it(int* x) { *x *= 2; }")?;
    /// let mut x = producer.upload(&[21])?;
    /// consumer.declare((&mut x,))?;
    /// unsafe { consumer.launch(&double.kernel("double_it")?, Grid::new(1, 1), (x.address(),))? };
    /// consumer.declare((&mut x,))?;
    /// assert_eq!(producer.download(&x)?.wait()?, [42]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotCapturable`] in a capture, where [`Indirect`](crate::Indirect) does this.
    #[inline]
    pub fn declare<'a>(&self, buffers: impl Arguments<'a>) -> Result<()> {
        buffers.with_bound(|bound| {
            // SAFETY: it touches no memory.
            let submit = || unsafe { self.submit(Command::Declare, bound.accesses) };
            self.context().run_outside_capture("declare", submit)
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
        match self.context().run_outside_capture("adopt memory", || {
            unowned::<T>(self, address, MemoryKind::Unknown, len)
        }) {
            Ok(memory) => Ok(owned_by(&memory, len, owner)),
            Err(error) => Err(Rejected { error, value: owner }),
        }
    }
}

/// Tracks foreign memory that is ready as of this point of `stream`.
pub(crate) fn unowned<T: Pod>(
    stream: &Stream,
    address: DevicePtr,
    kind: MemoryKind,
    len: usize,
) -> Result<Arc<Allocation>> {
    let bytes = bytes_of::<T>(len)?;
    let allocation = Arc::new(Allocation::new(stream.device(), kind, address, bytes));
    let region = View::<T>::of(Region::whole(&allocation))?.region();
    stream.gate().order(&[region.write()])?;
    Ok(allocation)
}

/// A buffer of [`unowned`] memory, which `owner` keeps alive.
pub(crate) fn owned_by<T: Pod>(
    memory: &Allocation,
    len: usize,
    owner: impl Any + Send + Sync,
) -> Buffer<T> {
    let owner = Owner(UsersValue::new(memory.device.context(), owner), Cost::Free);
    Buffer::new(memory.part(0, memory.bytes).backed_by(owner), len)
}

fn addresses(bound: &Bound<'_>) -> SmallVec<[DevicePtr; 8]> {
    let passed = bound.types.iter().zip(bound.values);
    let pointers =
        passed.filter(|(it, _)| matches!(it, ArgumentType::Buffer { .. } | ArgumentType::Address));
    pointers.map(|(_, bytes)| DevicePtr(bytemuck::pod_read_unaligned(bytes))).collect()
}

/// # Other libraries
impl Device {
    /// Wraps a stream that another library owns, such as PyTorch's current one.
    ///
    /// Only your own calls touch the stream, and each operation records an event. Once the result
    /// is dropped and its work has finished, the owner may destroy the stream, whatever buffers,
    /// events and futures are left. While the owner captures the stream into a graph, launches,
    /// fills, copies within the device and foreign work join that graph, and other work gives
    /// [`ErrorKind::NotCapturable`]. Keep their buffers alive and ordered for that graph's replays.
    ///
    /// Needs [`Capability::ForeignStreams`].
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] for the per-thread stream, whose handle names a different
    /// stream on each thread.
    ///
    /// # Safety
    ///
    /// `stream` is a stream of this device. It outlives the result, its clones, what
    /// [`with_pool`](Stream::with_pool) makes of them, the DLPack tensors that they export, and the
    /// work given to them. The last of those is not dropped in a host function or a foreign scope.
    pub unsafe fn borrow_stream(&self, stream: RawHandle) -> Result<Stream> {
        // SAFETY: the caller says so.
        self.wrap_stream(Origin::Borrowed, |raw| unsafe { raw.borrow_stream(stream) })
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
        self.wrap_stream(Origin::Adopted, |raw| unsafe { raw.adopt_stream(stream) })
    }

    fn wrap_stream(
        &self,
        origin: Origin,
        wrap: impl FnOnce(&dyn gpu_core::Device) -> Result<Box<dyn gpu_core::Stream>>,
    ) -> Result<Stream> {
        let context = self.context();
        context.run("wrap a stream", || {
            context.require(Capability::ForeignStreams)?;
            Stream::new(self, |gates| Ok(gates.wrap(wrap(&**context.raw)?, origin)))
        })
    }
}
