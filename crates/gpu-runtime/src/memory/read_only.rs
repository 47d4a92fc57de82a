use std::fmt;
use std::ops::Deref;

use bytemuck::Pod;
use gpu_core::Result;

use super::{Buffer, View};

/// Another process's memory that this one may only read, such as a model's weights. It comes from
/// [`Device::import_memory_read_only`](crate::Device::import_memory_read_only) and its relatives.
///
/// It goes wherever `&Buffer<T>` does, and dereferences to one. Any number of streams read it at once.
///
/// ```
/// # use gpu_runtime::*;
/// fn last_layer(stream: &Stream, weights: &mut ReadOnlyBuffer<f32>) -> Result<Vec<f32>> {
///     let layer = weights.split_off(weights.len() - 4096)?;
///     stream.download(&layer)?.wait()
/// }
/// ```
///
/// It never gives a `&mut Buffer<T>`, so a write does not compile:
///
/// ```compile_fail,E0596
/// # use gpu_runtime::*;
/// fn clear(stream: &Stream, weights: &mut ReadOnlyBuffer<f32>) -> Result<()> {
///     stream.fill(weights.view_mut(), 0.0)
/// }
/// ```
pub struct ReadOnlyBuffer<T>(Buffer<T>);

impl<T: Pod> ReadOnlyBuffer<T> {
    pub(crate) fn new(buffer: Buffer<T>) -> Self {
        Self(buffer)
    }

    /// Cuts the elements from `at` on off into a buffer of their own, without copying. The memory
    /// stays mapped until every piece is dropped.
    pub fn split_off(&mut self, at: usize) -> Result<Self> {
        // Reads never wait for each other, so ordering the pieces separately would gain nothing.
        self.device().clone().context().run("split", || self.0.split_off_alias(at).map(Self))
    }
}

impl<T> Deref for ReadOnlyBuffer<T> {
    type Target = Buffer<T>;

    #[inline]
    fn deref(&self) -> &Buffer<T> {
        &self.0
    }
}

impl<'a, T: Pod> From<&'a ReadOnlyBuffer<T>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a ReadOnlyBuffer<T>) -> Self {
        buffer.view()
    }
}

impl<T> fmt::Debug for ReadOnlyBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ReadOnly{:?}", self.0)
    }
}
