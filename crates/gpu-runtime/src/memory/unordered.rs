use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{DevicePtr, Result};

use super::{Allocation, Backing, Buffer, Hold, Region, Resizable, kind};
use crate::progress::Stamps;

/// A kernel argument that keeps a buffer's memory alive and orders nothing, for kernels that find
/// their pages through a table. It comes from [`Buffer::unordered`].
///
/// Pass it as `&`, for a `T*` or a `const T*`, on any streams and threads, and in graphs. Such a
/// launch waits for no other use of the buffer, and none waits for it. It costs what a buffer that is
/// only read does, whatever the size. Once this handle and the graphs that hold it are gone, its
/// launches count as writes of the buffer. So the memory is not freed or reused until they finish.
///
/// ```
/// # use gpu_runtime::Grid;
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let (prefill, decode) = (device.stream()?, device.stream()?);
/// let mark = device.compile("__global__ void mark(int* pages, int at) { pages[at] = at + 1; }")?;
/// let (mark, cache) = (mark.kernel("mark")?, prefill.alloc_filled(2, 0)?);
/// // SAFETY: the launches write different elements, and both finish before the download.
/// unsafe {
///     let pages = cache.unordered()?;
///     prefill.launch(&mark, Grid::new(1, 1), (&pages, 0))?;
///     decode.launch(&mark, Grid::new(1, 1), (&pages, 1))?;
/// }
/// decode.wait_event(&prefill.record()?)?;
/// assert_eq!(decode.download(&cache)?.wait()?, [1, 2]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub struct Unordered<T>(
    /// A second allocation over the same bytes, which every launch counts as reading. Reads never
    /// wait for each other.
    Buffer<T>,
);

/// Keeps the buffer's own allocation alive.
struct Tether(Hold);

impl Backing for Tether {
    fn release(self: Box<Self>, allocation: &Allocation) {
        // The launches may write, so even a read by the memory's next owner must wait for them. The
        // buffer may be in use meanwhile, and absorbing only ever adds to its record.
        let history = self.0.allocation().usage.fork();
        for launch in allocation.usage.pending(true).iter() {
            history.note_write(&launch.timeline, launch.count, &Stamps::default());
        }
        self.0.allocation().usage.absorb(&history);
    }

    fn whole(&self) -> Option<&Arc<Allocation>> {
        Some(self.0.allocation())
    }

    fn is_unordered(&self) -> bool {
        true
    }

    fn resizable(&self) -> Option<&Arc<Resizable>> {
        self.0.resizable()
    }
}

// The host can borrow the other kinds, and would not wait for these launches.
macro_rules! on_the_device {
    ($($kind:ident),*) => {$(
        impl<T: Pod> Buffer<T, kind::$kind> {
            /// Makes an [`Unordered`] argument for it. Launches with that follow the work that the
            /// buffer has had so far, and none that it has later.
            ///
            /// While the result or a graph that holds it lives, the buffer cannot be split or
            /// divided, and shrinking it waits for all the device's work. It is made outside a capture.
            ///
            /// # Safety
            ///
            /// Where work that is given the result writes an element, no other work uses that
            /// element at the same time, and where it reads one, no other work writes it. That covers
            /// safe uses of the buffer too, and lasts until the work has finished. Keep them apart by
            /// one stream's order, by [events](crate::Stream::record), or by waiting on the host.
            ///
            /// No launch uses an element that the buffer has given back, or is giving back. A replay
            /// checks that itself only for the elements that the buffer had in the capture.
            pub unsafe fn unordered(&self) -> Result<Unordered<T>> {
                Unordered::new(self.region(), self.len())
            }
        }
    )*};
}

on_the_device!(OnDevice, Growable);

impl<T: Pod> Unordered<T> {
    fn new(region: Region<'_>, len: usize) -> Result<Self> {
        let Region { allocation: whole, address, bytes } = region;
        whole.device.context().run_outside_capture("make an unordered argument", || {
            let second = Allocation::new(&whole.device, whole.kind, address, bytes);
            // That includes the allocation itself, and an earlier owner's use of the memory.
            // A replay stamps only the token of a result's arena.
            for history in [whole].into_iter().chain(&whole.arena) {
                second.usage.assume_written_by(&history.usage.pending(true));
            }
            Ok(Self(Buffer::new(second.backed_by(Tether(Hold::unordered(whole))), len)))
        })
    }

    /// Where the device finds the buffer.
    pub fn address(&self) -> DevicePtr {
        self.0.address()
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_> {
        self.0.region()
    }
}

impl<T> fmt::Debug for Unordered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Unordered").field(&self.0).finish()
    }
}
