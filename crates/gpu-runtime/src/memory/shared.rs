use bytemuck::Pod;

use super::{Buffer, ViewMut, kind};

/// Device memory that can be written through a shared reference, from [`Buffer::into_shared`].
///
/// A lock takes the place of the borrow while each operation is enqueued, so its uses are ordered
/// as any buffer's are, from any number of threads. That makes enqueueing a little slower. One
/// launch may have it as both input and output.
///
/// ```
/// # use gpu_runtime::Grid;
/// # let device = gpu_runtime::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let negate = device.compile("__global__ void negate(const int* x, int* y) { *y = -*x; }")?;
/// let x = std::sync::Arc::new(stream.alloc::<i32>(1)?.into_shared());
/// stream.fill(x.writable(), 3)?;
/// unsafe { stream.launch(&negate.kernel("negate")?, Grid::new(1, 1), (&*x, x.writable()))? };
/// assert_eq!(stream.download(&*x)?.wait()?, [-3]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub type SharedBuffer<T> = Buffer<T, kind::Shared>;

impl<T: Pod> Buffer<T> {
    /// Makes it a [`SharedBuffer`], without copying.
    pub fn into_shared(self) -> SharedBuffer<T> {
        // Owning it proves that no operation has begun to enqueue without the lock.
        self.allocation().usage.add_alias(true);
        Buffer::at(self.allocation().clone(), self.region().offset(), self.len())
    }
}

impl<T: Pod> SharedBuffer<T> {
    /// All of it, to write.
    #[inline]
    pub fn writable(&self) -> ViewMut<'_, T> {
        ViewMut::new(self.view())
    }
}
