//! What slices and views have in common, and the guard that comes with an address.

use std::sync::Arc;

use gpu_runtime::Stream;

use super::{CudaStream, CudaView, graph, sys};
use crate::error::Coded;
use crate::memory::{Memory, writable};

/// Elements on a device.
pub trait DeviceSlice<T> {
    /// How many there are.
    fn len(&self) -> usize;

    /// Their size in bytes.
    fn num_bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    /// Whether there are none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stream that allocated them.
    fn stream(&self) -> &Arc<CudaStream>;
}

/// Elements that can be read. To implement it for a type of your own, provide `as_cuda_view`.
pub trait DevicePtr<T>: DeviceSlice<T> {
    /// All of them. cudarc has no such method.
    fn as_cuda_view(&self) -> CudaView<'_, T>;

    /// Their address, once `stream` is ordered after their writes. The work that `stream` gets until
    /// the guard is dropped counts as reading them.
    ///
    /// A launch or a product that is given the address is ordered with them even after that.
    #[inline]
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.as_cuda_view().lend(stream, false)
    }
}

/// Elements that can be written.
pub trait DevicePtrMut<T>: DevicePtr<T> {
    /// As [`device_ptr`](DevicePtr::device_ptr), for work that writes them.
    #[inline]
    fn device_ptr_mut<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        DevicePtr::as_cuda_view(&*self).lend(stream, true)
    }
}

/// Memory that work reaches by its address.
#[derive(Debug)]
pub(super) struct Use {
    pub(super) memory: Arc<Memory>,
    pub(super) writes: bool,
}

impl Use {
    pub(super) fn declare(&self, stream: &Stream) -> gpu_runtime::Result<()> {
        declare(stream, &self.memory, self.writes)
    }
}

fn declare(stream: &Stream, memory: &Memory, writes: bool) -> gpu_runtime::Result<()> {
    let view = memory.view::<u8>(0, 0)?;
    if writes { stream.declare((writable(view),)) } else { stream.declare((view,)) }
}

/// Ends the use of an address when it is dropped, so that other streams wait for the work so far.
#[derive(Debug)]
#[must_use]
pub struct SyncOnDrop<'a>(Option<(&'a CudaStream, &'a Memory, bool)>);

impl<'a> SyncOnDrop<'a> {
    pub(super) const NOTHING: Self = Self(None);

    pub(super) fn begin(stream: &'a CudaStream, memory: &'a Arc<Memory>, writes: bool) -> Self {
        match declare(stream.runtime_stream(), memory, writes) {
            Ok(()) => return Self(Some((stream, memory, writes))),
            Err(_) if stream.runtime_stream().is_capturing() => {
                graph::hold(Use { memory: memory.clone(), writes });
            }
            Err(error) => stream.context().record_err::<()>(Err(error).coded()),
        }
        Self::NOTHING
    }
}

impl Drop for SyncOnDrop<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((stream, memory, writes)) = self.0
            && let Err(error) = declare(stream.runtime_stream(), memory, writes)
            && !stream.runtime_stream().is_capturing()
        {
            stream.context().record_err::<()>(Err(error).coded());
        }
    }
}
