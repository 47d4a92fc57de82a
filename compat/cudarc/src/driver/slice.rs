use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use super::repr::size_of_many;
use super::view::parts;
use super::{
    CudaContext, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceRepr,
    DeviceSlice, DriverError, Result, ValidAsZeroBits, sys,
};
use crate::error::{Coded, invalid};
use crate::memory::{Memory, Span};

/// An owned array on a device. Dropping it never blocks.
#[derive(Debug)]
pub struct CudaSlice<T> {
    memory: Arc<Memory>,
    /// In bytes. It is 0 unless the slice was made from an address within another.
    offset: usize,
    len: usize,
    /// Whether it stands for the allocation itself, and not for part of another slice.
    is_owner: bool,
    stream: Arc<CudaStream>,
    elements: PhantomData<fn() -> T>,
}

impl CudaStream {
    #[inline]
    fn own<T>(self: &Arc<Self>, memory: Arc<Memory>, len: usize) -> CudaSlice<T> {
        CudaSlice {
            memory,
            offset: 0,
            len,
            is_owner: true,
            stream: self.clone(),
            elements: PhantomData,
        }
    }

    /// A slice with no elements, which a kernel gets as null.
    pub fn null<T>(self: &Arc<Self>) -> Result<CudaSlice<T>> {
        Ok(self.own(Memory::new(self.ready().coded()?.alloc(0).coded()?), 0))
    }

    /// Allocates `len` elements in stream order.
    ///
    /// # Safety
    ///
    /// They are written before they are read as `T`.
    #[inline]
    pub unsafe fn alloc<T: DeviceRepr>(self: &Arc<Self>, len: usize) -> Result<CudaSlice<T>> {
        Ok(self.own(
            Memory::new(self.ready().coded()?.alloc(size_of_many::<T>(len).coded()?).coded()?),
            len,
        ))
    }

    /// Allocates `len` zeroes.
    pub fn alloc_zeros<T: DeviceRepr + ValidAsZeroBits>(
        self: &Arc<Self>,
        len: usize,
    ) -> Result<CudaSlice<T>> {
        // SAFETY: it is written next.
        let mut slice = unsafe { self.alloc(len)? };
        self.memset_zeros(&mut slice).map(|()| slice)
    }

    /// The slice at an address. One from [`CudaSlice::leak`] is owned again, and one within a live
    /// slice is ordered with that. Memory that another library allocated is never freed.
    ///
    /// If the address cannot be used, every use of the slice gives the reason.
    ///
    /// # Safety
    ///
    /// The address has `len` valid elements on this device, for as long as they are used.
    pub unsafe fn upgrade_device_ptr<T>(
        self: &Arc<Self>,
        address: sys::CUdeviceptr,
        len: usize,
    ) -> CudaSlice<T> {
        let bytes = len.saturating_mul(size_of::<T>());
        if let Some(Span { memory, offset, .. }) = Span::at(address).filter(|it| it.bytes >= bytes)
        {
            let is_owner = offset == 0 && memory.reclaim();
            return CudaSlice { offset, is_owner, ..self.own(memory, len) };
        }
        if address == 0 && bytes > 0 {
            return self.own(Memory::failed(invalid("a slice was made from a null address")), len);
        }
        // SAFETY: the caller says so.
        let adopted =
            unsafe { self.runtime_stream().adopt(gpu_runtime::DevicePtr(address), bytes, ()) };
        let memory = adopted.map_or_else(|it| Memory::failed(it.error), Memory::new);
        CudaSlice { is_owner: false, ..self.own(memory, len) }
    }
}

impl<T> CudaSlice<T> {
    parts!();

    /// All of it, to read.
    #[inline]
    pub fn as_view(&self) -> CudaView<'_, T> {
        CudaView::new(&self.memory, self.offset, self.len, &self.stream)
    }

    /// All of it, to write.
    #[inline]
    pub fn as_view_mut(&mut self) -> CudaViewMut<'_, T> {
        CudaViewMut(self.as_view())
    }

    /// The elements before `mid`, and the rest.
    #[track_caller]
    pub fn split_at(&self, mid: usize) -> (CudaView<'_, T>, CudaView<'_, T>) {
        self.as_view().split_at(mid)
    }

    /// The elements before `mid` and the rest, if it has that many.
    pub fn try_split_at(&self, mid: usize) -> Option<(CudaView<'_, T>, CudaView<'_, T>)> {
        self.as_view().try_split_at(mid)
    }

    /// Its size in bytes.
    pub fn num_bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// Its device's ordinal.
    pub fn ordinal(&self) -> usize {
        self.context().ordinal()
    }

    /// Its context.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// The stream that allocated it.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Gives its address, and keeps the memory until [`CudaStream::upgrade_device_ptr`] owns it again.
    pub fn leak(self) -> sys::CUdeviceptr {
        let address = self.as_view().lend(&self.stream, true).0;
        if self.is_owner {
            self.memory.leak();
        }
        address
    }
}

impl<T: DeviceRepr> CudaSlice<T> {
    /// Copies it, on its own stream.
    pub fn try_clone(&self) -> Result<Self> {
        self.stream.clone_dtod(self)
    }
}

/// If the copy fails, every use of the result gives the reason.
impl<T: DeviceRepr> Clone for CudaSlice<T> {
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| self.stream.own(Memory::failed(error.1), self.len))
    }
}

impl<T: DeviceRepr> TryFrom<CudaSlice<T>> for Vec<T> {
    type Error = DriverError;

    fn try_from(slice: CudaSlice<T>) -> Result<Self> {
        slice.stream.clone_dtoh(&slice)
    }
}

impl<T> DeviceSlice<T> for CudaSlice<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }
}

impl<T> DevicePtr<T> for CudaSlice<T> {
    #[inline]
    fn as_cuda_view(&self) -> CudaView<'_, T> {
        self.as_view()
    }
}

impl<T> DevicePtrMut<T> for CudaSlice<T> {}
