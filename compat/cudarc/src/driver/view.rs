//! Borrowed parts of a slice. As in cudarc, a range that does not fit panics, and each such method
//! has a `try_` form that does not.

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use gpu_runtime::{Pod, View};

use super::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, sys};
use crate::memory::{Memory, Span};

/// Part of a [`CudaSlice`](super::CudaSlice), to read.
#[derive(Debug)]
pub struct CudaView<'a, T> {
    pub(super) memory: &'a Arc<Memory>,
    /// In bytes.
    pub(super) offset: usize,
    len: usize,
    stream: &'a Arc<CudaStream>,
    elements: PhantomData<fn() -> T>,
}

/// Part of a [`CudaSlice`](super::CudaSlice), to write.
#[derive(Debug)]
pub struct CudaViewMut<'a, T>(pub(super) CudaView<'a, T>);

#[track_caller]
fn within<V>(part: Option<V>, len: usize) -> V {
    match part {
        Some(part) => part,
        None => panic!("the range does not lie within {len} elements"),
    }
}

impl<'a, T> CudaView<'a, T> {
    #[inline]
    pub(super) fn new(
        memory: &'a Arc<Memory>,
        offset: usize,
        len: usize,
        stream: &'a Arc<CudaStream>,
    ) -> Self {
        Self { memory, offset, len, stream, elements: PhantomData }
    }

    #[inline]
    fn part<U>(&self, start: usize, len: usize) -> CudaView<'a, U> {
        CudaView::new(self.memory, self.offset + start * size_of::<T>(), len, self.stream)
    }

    /// The same bytes as the runtime has them.
    #[inline]
    pub(crate) fn runtime_view<U: Pod>(&self) -> gpu_runtime::Result<View<'a, U>> {
        self.memory.view(self.offset, self.num_bytes())
    }

    pub(crate) fn span(&self) -> Span {
        Span { memory: self.memory.clone(), offset: self.offset, bytes: self.num_bytes() }
    }

    #[inline]
    pub(super) fn lend(self, stream: &'a CudaStream, writes: bool) -> (u64, SyncOnDrop<'a>) {
        (self.memory.publish() + self.offset as u64, SyncOnDrop::begin(stream, self.memory, writes))
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// As [`DevicePtr::device_ptr`], with a guard that outlives the view.
    pub fn view_ptr(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.lend(stream, false)
    }

    /// Some of its elements.
    #[track_caller]
    pub fn slice(&self, bounds: impl RangeBounds<usize>) -> Self {
        within(self.try_slice(bounds), self.len)
    }

    /// Some of its elements, if it has them.
    #[inline]
    pub fn try_slice(&self, bounds: impl RangeBounds<usize>) -> Option<Self> {
        use std::ops::Bound::*;
        let start = match bounds.start_bound() {
            Included(&at) => at,
            Excluded(&at) => at.checked_add(1)?,
            Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Included(&at) => at.checked_add(1)?,
            Excluded(&at) => at,
            Unbounded => self.len,
        };
        (start <= end && end <= self.len).then(|| self.part(start, end - start))
    }

    /// The elements before `mid`, and the rest.
    #[track_caller]
    pub fn split_at(&self, mid: usize) -> (Self, Self) {
        within(self.try_split_at(mid), self.len)
    }

    /// The elements before `mid` and the rest, if it has that many.
    pub fn try_split_at(&self, mid: usize) -> Option<(Self, Self)> {
        self.try_slice(..mid).zip(self.try_slice(mid..))
    }

    /// Its parts of `size` elements. It panics unless they make up the whole.
    #[track_caller]
    pub fn chunks_exact(&self, size: usize) -> impl Iterator<Item = Self> + use<'a, T> {
        assert!(self.len.checked_rem(size) == Some(0), "{size} does not divide {}", self.len);
        let whole = self.slice(..);
        (0..self.len).step_by(size).map(move |start| whole.part(start, size))
    }

    /// Its first bytes as `len` elements of `S`, if it has enough.
    ///
    /// # Safety
    ///
    /// Those bytes are valid as `S`.
    pub unsafe fn transmute<S>(&self, len: usize) -> Option<CudaView<'a, S>> {
        (len.checked_mul(size_of::<S>())? <= self.num_bytes()).then(|| self.part(0, len))
    }
}

/// The methods of whatever can be written and has `as_view`.
macro_rules! parts {
    () => {
        /// Some of its elements.
        #[track_caller]
        pub fn slice(&self, bounds: impl RangeBounds<usize>) -> CudaView<'_, T> {
            self.as_view().slice(bounds)
        }

        /// Some of its elements, if it has them.
        pub fn try_slice(&self, bounds: impl RangeBounds<usize>) -> Option<CudaView<'_, T>> {
            self.as_view().try_slice(bounds)
        }

        /// Some of its elements, to write.
        #[track_caller]
        pub fn slice_mut(&mut self, bounds: impl RangeBounds<usize>) -> CudaViewMut<'_, T> {
            CudaViewMut(self.slice(bounds))
        }

        /// Some of its elements, to write, if it has them.
        pub fn try_slice_mut(
            &mut self,
            bounds: impl RangeBounds<usize>,
        ) -> Option<CudaViewMut<'_, T>> {
            self.try_slice(bounds).map(CudaViewMut)
        }

        /// The elements before `mid` and the rest, to write.
        #[track_caller]
        pub fn split_at_mut(&mut self, mid: usize) -> (CudaViewMut<'_, T>, CudaViewMut<'_, T>) {
            let (front, back) = self.as_view().split_at(mid);
            (CudaViewMut(front), CudaViewMut(back))
        }

        /// The elements before `mid` and the rest, to write, if it has that many.
        pub fn try_split_at_mut(
            &mut self,
            mid: usize,
        ) -> Option<(CudaViewMut<'_, T>, CudaViewMut<'_, T>)> {
            let (front, back) = self.as_view().try_split_at(mid)?;
            Some((CudaViewMut(front), CudaViewMut(back)))
        }

        /// As [`CudaView::transmute`].
        ///
        /// # Safety
        ///
        /// Those bytes are valid as `S`.
        pub unsafe fn transmute<S>(&self, len: usize) -> Option<CudaView<'_, S>> {
            // SAFETY: the caller says so.
            unsafe { self.as_view().transmute(len) }
        }

        /// As [`CudaView::transmute`], to write.
        ///
        /// # Safety
        ///
        /// Those bytes are valid as `S`, and what is written is valid as `T`.
        pub unsafe fn transmute_mut<S>(&mut self, len: usize) -> Option<CudaViewMut<'_, S>> {
            // SAFETY: the caller says so.
            unsafe { self.transmute(len) }.map(CudaViewMut)
        }

        /// How many elements it has.
        pub fn len(&self) -> usize {
            self.as_view().len()
        }

        /// Whether it has none.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }
    };
}

pub(super) use parts;

impl<'a, T> CudaViewMut<'a, T> {
    parts!();

    /// All of it, to read.
    #[inline]
    pub fn as_view(&self) -> CudaView<'_, T> {
        self.0.part(0, self.0.len)
    }

    /// All of it, to read for the rest of its life.
    pub fn into_view(self) -> CudaView<'a, T> {
        self.0
    }

    /// As [`DevicePtr::device_ptr`], with a guard that outlives the view.
    pub fn view_ptr(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.0.lend(stream, false)
    }

    /// As [`DevicePtrMut::device_ptr_mut`], with a guard that outlives the view.
    pub fn view_ptr_mut(self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.0.lend(stream, true)
    }

    /// As [`CudaView::chunks_exact`], to write.
    #[track_caller]
    pub fn chunks_exact_mut(self, size: usize) -> impl Iterator<Item = Self> {
        self.0.chunks_exact(size).map(Self)
    }
}

impl<T> DeviceSlice<T> for CudaView<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl<T> DeviceSlice<T> for CudaViewMut<'_, T> {
    fn len(&self) -> usize {
        self.0.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.0.stream
    }
}

impl<T> DevicePtr<T> for CudaView<'_, T> {
    #[inline]
    fn as_cuda_view(&self) -> CudaView<'_, T> {
        self.part(0, self.len)
    }
}

impl<T> DevicePtr<T> for CudaViewMut<'_, T> {
    #[inline]
    fn as_cuda_view(&self) -> CudaView<'_, T> {
        self.as_view()
    }
}

impl<T> DevicePtrMut<T> for CudaViewMut<'_, T> {}
