use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Acquire, fence};

use bytemuck::Pod;
use gpu_core::{Capability, DevicePtr, Error, ErrorKind, MemoryKind, Result};

use crate::device::Device;
use crate::memory::{Allocation, Buffer, Owner, bytes_of, kind};
use crate::process::{Mode, Raw};
use crate::progress::{Completion, Cost, Stamps, UsersValue};
use crate::rejected::Rejected;
use crate::staging::pinned_allocation;
use crate::sync::rank::{self, Held};

/// Host memory that a device copies from and to asynchronously, at the link's full speed.
///
/// Use it with [`Stream::copy`](crate::Stream::copy) as any other buffer. The host's access waits
/// for the copies and kernels that conflict with it.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let mut pinned = device.alloc_pinned::<u32>(4)?;
/// stream.copy(&stream.alloc_filled(4, 9)?, &mut pinned)?;
/// assert_eq!(pinned.read()?, [9; 4]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub type PinnedBuffer<T> = Buffer<T, kind::Pinned>;

impl<T: Pod, K> Buffer<T, K> {
    /// The work that the host must wait for before it reads, or writes.
    pub(super) fn before_host(&self, write: bool) -> Result<Stamps> {
        self.device()
            .context()
            .run_outside_capture("host access", || Ok(self.allocation().usage.pending(write)))
    }

    pub(super) fn wait_for_host(&self, write: bool) -> Result<()> {
        self.device()
            .context()
            .run_outside_capture("host access", || self.allocation().usage.pending(write).block())
    }

    /// Waits until the host may have a plain slice to read, or `write`, for as long as `self` is
    /// borrowed to match. Meanwhile no graph that conflicts with the slice can be captured.
    pub(super) fn wait_for_slice(&self, write: bool) -> Result<()> {
        self.device().context().run_outside_capture("host access", || {
            let allocation = self.allocation();
            let usage = &allocation.usage;
            let may_conflict = if write { usage.is_aliased() } else { usage.steady_contents().is_none() };
            if may_conflict && Arc::strong_count(allocation) > 1 {
                let message = "a graph holds the buffer, and could be replayed while the slice is in \
                               use. Use `with_read` or `with_write`, or drop the graph";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
            // The last replay of a graph that has just gone must show in the stamps.
            fence(Acquire);
            usage.pending(write).block()
        })
    }

    /// Runs `body` while no operation that conflicts with the host's read, or `write`, can be enqueued.
    pub(super) fn lock_for_host<R>(&self, write: bool, body: impl FnOnce() -> R) -> R {
        let (borrow, _held) = (&self.allocation().usage.borrow, Held::in_order::<rank::Borrows>());
        let _locked = (write.then(|| borrow.write()), (!write).then(|| borrow.read()));
        body()
    }

    /// Waits for the work that conflicts with the host's read, or `write`, and keeps more away while
    /// the user's `body` runs.
    fn lend_to_host<R>(&self, write: bool, body: impl FnOnce() -> R) -> Result<R> {
        // The long wait holds up nobody. The second is for a replay that came in between.
        self.wait_for_host(write)?;
        self.lock_for_host(write, || self.wait_for_host(write).map(|()| Mode::callback(body)))
    }

    /// Its elements where the host finds them, for a kind that has a host address.
    pub(super) fn host_slice(&self) -> *mut [T] {
        match self.allocation().host() {
            Some(host) => std::ptr::slice_from_raw_parts_mut(host.as_ptr(), self.len()),
            None => &mut [],
        }
    }
}

impl<T: Pod> PinnedBuffer<T> {
    /// Waits for the device's writes to it, and gives its elements.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidOperation`] while a graph that writes it exists. Use
    /// [`with_read`](Self::with_read) then.
    pub fn read(&self) -> Result<&[T]> {
        // SAFETY: no write is in flight, and none can be enqueued while `self` is borrowed.
        self.wait_for_slice(false).map(|()| unsafe { &*self.host_slice() })
    }

    /// Waits for all the device's work on it, and gives its elements to change.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidOperation`] while a graph holds it. Use [`with_write`](Self::with_write) then.
    pub fn write(&mut self) -> Result<&mut [T]> {
        // SAFETY: no work is in flight, and none can be enqueued while `self` is borrowed.
        self.wait_for_slice(true).map(|()| unsafe { &mut *self.host_slice() })
    }

    /// Waits for the device's writes to it, and lends its elements to `body`. Unlike
    /// [`read`](Self::read), this works while a graph holds the buffer: a replay on another thread
    /// waits until `body` returns. Inside `body`, using a device gives [`ErrorKind::InvalidOperation`].
    ///
    /// To wait as a future, await the replaying stream's [completion](crate::Stream::completion) first.
    ///
    /// ```
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// # let stream = device.stream()?;
    /// let (mut input, mut output) = (device.alloc_pinned(2)?, device.alloc_pinned(2)?);
    /// let (graph, ()) = device.capture(|| {
    ///     let mut on_device = stream.alloc::<u32>(2)?;
    ///     stream.copy(&input, &mut on_device)?;
    ///     stream.copy(&on_device, &mut output)
    /// })?;
    /// input.with_write(|tokens| tokens.copy_from_slice(&[3, 4]))?;
    /// stream.replay(&graph)?;
    /// assert_eq!(output.with_read(|tokens| tokens[1])?, 4);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    pub fn with_read<R>(&self, body: impl FnOnce(&[T]) -> R) -> Result<R> {
        // SAFETY: no write is in flight, and the borrow and the lock keep new ones away.
        self.lend_to_host(false, || body(unsafe { &*self.host_slice() }))
    }

    /// Waits for all the device's work on it, and lends its elements to `body` to change, as
    /// [`with_read`](Self::with_read) does.
    pub fn with_write<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        // SAFETY: no work is in flight, and the borrow and the lock keep new work away.
        self.lend_to_host(true, || body(unsafe { &mut *self.host_slice() }))
    }

    /// [`read`](Self::read), as a future.
    pub async fn read_async(&self) -> Result<&[T]> {
        Completion::all(self.before_host(false)?).await?;
        self.read()
    }

    /// [`write`](Self::write), as a future.
    pub async fn write_async(&mut self) -> Result<&mut [T]> {
        Completion::all(self.before_host(true)?).await?;
        self.write()
    }
}

/// # Pinned memory
impl Device {
    /// Allocates pinned host memory near the device. Pinning is slow, so blocks are kept for reuse
    /// within the [`TransferLimits`](crate::TransferLimits).
    pub fn alloc_pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        self.context().run("allocate pinned memory", || {
            Ok(Buffer::new(pinned_allocation(self, bytes_of::<T>(len)?, None)?, len))
        })
    }

    /// Pins host memory that exists already, such as a `Vec` or a writable memory map, without
    /// copying it. `memory` is dropped on another thread, after the result and its work. Unpinning
    /// stalls a GPU, so that also waits for a moment when no long kernel is running.
    ///
    /// Needs [`Capability::HostRegistration`].
    ///
    /// # Errors
    ///
    /// The error comes with `memory`, unchanged.
    pub fn register_host<T, M>(&self, memory: M) -> Result<PinnedBuffer<T>, Rejected<M>>
    where
        T: Pod,
        M: AsMut<[T]> + Send + Sync + 'static,
    {
        // On the heap first, and reached only through a raw pointer: `M` may hold its elements.
        let owner = Leaked(NonNull::from(Box::leak(Box::new(memory))));
        // SAFETY: nothing else uses the box until `owner` is dropped or taken back.
        let slice = NonNull::from(unsafe { &mut *owner.0.as_ptr() }.as_mut());
        let (start, bytes) = (slice.cast::<u8>(), slice.len() * size_of::<T>());
        let context = self.context();
        let registered = context.run("register host memory", || {
            context.require(Capability::HostRegistration)?;
            // SAFETY: the allocation drops the registration before the owner.
            (bytes > 0)
                .then(|| unsafe { context.raw.register_host(start, bytes) }.map(Raw::new))
                .transpose()
        });
        let registration = match registered {
            Ok(registration) => registration,
            Err(error) => return Err(Rejected { error, value: owner.into_inner() }),
        };
        let host = DevicePtr::from_ptr(start.as_ptr());
        let address = registration.as_ref().map_or(host, |memory| memory.address());
        let owner = UsersValue::new(context, owner);
        let kind = MemoryKind::Pinned { to_host: host.0.wrapping_sub(address.0) };
        let backing = Owner((registration, owner), Cost::Stalls(bytes));
        Ok(Buffer::new(Allocation::new(self, kind, address, bytes).backed_by(backing), slice.len()))
    }
}

/// A box that is not asserted to be unique when it moves.
struct Leaked<M>(NonNull<M>);

// SAFETY: it owns its value, as a box does.
unsafe impl<M: Send> Send for Leaked<M> {}
// SAFETY: a shared reference gives no access.
unsafe impl<M> Sync for Leaked<M> {}

impl<M> Leaked<M> {
    fn into_inner(self) -> M {
        // SAFETY: the pointer came from a box, which `Drop` will not free again.
        *unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<M> Drop for Leaked<M> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
