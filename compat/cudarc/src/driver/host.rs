//! The host's side of a copy.

use std::marker::PhantomData;
use std::sync::Arc;

use gpu_runtime::PinnedBuffer;

use super::repr::size_of_many;
use super::{CudaContext, CudaStream, DeviceRepr, Result, SyncOnDrop, ValidAsZeroBits};
use crate::error::Coded;

/// Elements in the host's memory.
pub trait HostSlice<T> {
    /// How many there are.
    fn len(&self) -> usize;

    /// Whether there are none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, once the work that writes them has finished.
    ///
    /// # Safety
    ///
    /// They have been written, and no graph that writes them is launched while they are borrowed.
    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>);

    /// The elements, once all work on them has finished.
    ///
    /// # Safety
    ///
    /// They have been written, and no graph that uses them is launched while they are borrowed.
    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>);

    /// The memory, if a copy need not wait for it.
    #[doc(hidden)]
    fn pinned(&self) -> Option<&PinnedBuffer<u8>> {
        None
    }
}

macro_rules! ordinary {
    ($([$($generic:tt)*] $type:ty;)*) => {$(
        impl<T, $($generic)*> HostSlice<T> for $type {
            fn len(&self) -> usize {
                <[T]>::len(self)
            }

            unsafe fn stream_synced_slice<'a>(&'a self, _: &'a CudaStream) -> (&'a [T], SyncOnDrop<'a>) {
                (self, SyncOnDrop::NOTHING)
            }

            unsafe fn stream_synced_mut_slice<'a>(&'a mut self, _: &'a CudaStream) -> (&'a mut [T], SyncOnDrop<'a>) {
                (self, SyncOnDrop::NOTHING)
            }
        }
    )*};
}

ordinary! {
    [] [T];
    [] Vec<T>;
    [const N: usize] [T; N];
}

/// Page-locked memory. Copies to and from it do not block, and reading it waits for them.
#[derive(Debug)]
pub struct PinnedHostSlice<T> {
    buffer: PinnedBuffer<u8>,
    len: usize,
    context: Arc<CudaContext>,
    elements: PhantomData<T>,
}

impl CudaContext {
    /// Allocates `len` elements of page-locked memory.
    ///
    /// # Safety
    ///
    /// They are written before they are read as `T`.
    pub unsafe fn alloc_pinned<T: DeviceRepr>(
        self: &Arc<Self>,
        len: usize,
    ) -> Result<PinnedHostSlice<T>> {
        const { assert!(align_of::<T>() <= 256, "buffers are aligned to 256 bytes") };
        let buffer = self.device().alloc_pinned(size_of_many::<T>(len).coded()?).coded()?;
        Ok(PinnedHostSlice { buffer, len, context: self.clone(), elements: PhantomData })
    }

    /// As [`alloc_pinned`](Self::alloc_pinned). The flags change nothing.
    ///
    /// # Safety
    ///
    /// As for [`alloc_pinned`](Self::alloc_pinned).
    pub unsafe fn alloc_pinned_with_flags<T: DeviceRepr>(
        self: &Arc<Self>,
        len: usize,
        _flags: u32,
    ) -> Result<PinnedHostSlice<T>> {
        // SAFETY: the caller says so.
        unsafe { self.alloc_pinned(len) }
    }
}

impl<T> PinnedHostSlice<T> {
    /// Its context.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Its size in bytes.
    pub fn num_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn start(&self, bytes: *const u8) -> *mut T {
        if self.buffer.is_empty() { std::ptr::dangling_mut() } else { bytes.cast_mut().cast() }
    }

    fn elements(&self) -> Result<&[T]> {
        let start = self.start(self.buffer.with_read(<[u8]>::as_ptr).coded()?);
        // SAFETY: the copies to it have finished, and a new one needs `&mut`. As in cudarc, whoever
        // launches a graph that writes it must not hold the slice.
        Ok(unsafe { std::slice::from_raw_parts(start, self.len) })
    }

    fn elements_mut(&mut self) -> Result<&mut [T]> {
        let bytes = self.buffer.with_write(<[u8]>::as_mut_ptr).coded()?;
        // SAFETY: as in `elements`, for the copies from it too.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(bytes), self.len) })
    }
}

impl<T: ValidAsZeroBits> PinnedHostSlice<T> {
    /// Its elements, once the copies to it have finished.
    pub fn as_slice(&self) -> Result<&[T]> {
        self.elements()
    }

    /// Its elements, once all copies that use it have finished.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        self.elements_mut()
    }

    /// The start of [`as_slice`](Self::as_slice).
    pub fn as_ptr(&self) -> Result<*const T> {
        self.elements().map(<[T]>::as_ptr)
    }

    /// The start of [`as_mut_slice`](Self::as_mut_slice).
    pub fn as_mut_ptr(&mut self) -> Result<*mut T> {
        self.elements_mut().map(<[T]>::as_mut_ptr)
    }
}

/// If the wait fails, the slice is empty and the context's next call gives the error.
impl<T> HostSlice<T> for PinnedHostSlice<T> {
    fn len(&self) -> usize {
        self.len
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        let keep = |error| stream.context().record_err::<()>(Err(error));
        (self.elements().map_err(keep).unwrap_or_default(), SyncOnDrop::NOTHING)
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        let keep = |error| stream.context().record_err::<()>(Err(error));
        (self.elements_mut().map_err(keep).unwrap_or_default(), SyncOnDrop::NOTHING)
    }

    fn pinned(&self) -> Option<&PinnedBuffer<u8>> {
        Some(&self.buffer)
    }
}
