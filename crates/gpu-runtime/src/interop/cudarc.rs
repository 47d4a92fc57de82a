//! Exchanging streams and memory with cudarc, which works in the same primary context.

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, CudaViewMut, DevicePtrMut, DriverError};
use gpu_core::{DevicePtr, Error, ErrorKind, RawHandle, Result};

use crate::device::Device;
use crate::memory::{Buffer, ViewMut};
use crate::rejected::Rejected;
use crate::stream::Stream;

fn from_cudarc(error: DriverError) -> Error {
    let name = format!("{:?}", error.0);
    Error::new(ErrorKind::Driver, "a call to cudarc failed").with_vendor_code(error.0 as i64, name)
}

/// # cudarc
impl Device {
    /// cudarc's context for this device. Needs the feature `cudarc`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] unless the device is of the `cuda` backend.
    pub fn cudarc_context(&self) -> Result<Arc<CudaContext>> {
        if self.info().backend != "cuda" {
            return Err(Error::new(ErrorKind::Unsupported, "cudarc needs a CUDA device").on(self));
        }
        // cudarc leaves its context current, and this puts back the one that was.
        self.while_current(|| CudaContext::new(self.info().index))?.map_err(from_cudarc)
    }

    /// [Borrows](Self::borrow_stream) a stream of cudarc's. Needs the feature `cudarc`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::WrongDevice`] for a stream of another context.
    ///
    /// # Safety
    ///
    /// `stream` lives as long as [`borrow_stream`](Self::borrow_stream) asks.
    pub unsafe fn borrow_cudarc_stream(&self, stream: &CudaStream) -> Result<Stream> {
        self.check_cudarc("stream", stream.context())?;
        // SAFETY: it is a stream of this device, and the caller keeps it alive.
        unsafe { self.borrow_stream(RawHandle::from_ptr(stream.cu_stream())) }
    }

    fn check_cudarc(&self, thing: &str, context: &CudaContext) -> Result<()> {
        if self.info().backend == "cuda" && self.raw() == RawHandle::from_ptr(context.cu_ctx()) {
            return Ok(());
        }
        let message =
            format!("the {thing} belongs to another context, on cuda:{}", context.ordinal());
        Err(Error::new(ErrorKind::WrongDevice, message).on(self))
    }
}

/// # cudarc
impl Stream {
    /// Takes over a slice of cudarc's without copying. The buffer follows the work that the slice has
    /// had, and cudarc frees the memory in the end. Needs the feature `cudarc`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::WrongDevice`] for a slice of another context. The error comes with the slice.
    pub fn adopt_cudarc<T: Pod>(
        &self,
        mut slice: CudaSlice<T>,
    ) -> Result<Buffer<T>, Rejected<CudaSlice<T>>> {
        let (theirs, len) = (slice.stream().clone(), slice.len());
        let mut follow = || {
            self.device().check_cudarc("slice", theirs.context())?;
            // This makes the slice's own stream wait for its uses on cudarc's other streams.
            let address = slice.device_ptr_mut(&theirs).0;
            let join = |ours: &Arc<CudaStream>| ours.join(&theirs).map_err(from_cudarc);
            // SAFETY: it enqueues only a wait.
            unsafe {
                self.lend_to_cudarc(theirs.context(), (), join)??;
            }
            Ok(DevicePtr(address))
        };
        match follow() {
            // SAFETY: the slice has `len` elements, and nothing else can use them now.
            Ok(address) => unsafe { self.adopt(address, len, slice) },
            Err(error) => Err(Rejected { error, value: slice }),
        }
    }

    /// Lends this stream and `buffer` to cudarc, as [foreign work](Self::foreign) that writes the
    /// buffer. Needs the feature `cudarc`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::WrongDevice`] unless `context` is [this device's](Device::cudarc_context).
    ///
    /// # Safety
    ///
    /// As for [`foreign`](Self::foreign), and `enqueue` keeps no clone of the stream.
    pub unsafe fn with_cudarc<'a, T: Pod, R>(
        &self,
        context: &Arc<CudaContext>,
        buffer: impl Into<ViewMut<'a, T>>,
        enqueue: impl FnOnce(&Arc<CudaStream>, CudaViewMut<'_, T>) -> R,
    ) -> Result<R> {
        /// Keeps cudarc from freeing our memory, even in a panic.
        struct Lent<T>(Option<CudaSlice<T>>);
        impl<T> Drop for Lent<T> {
            fn drop(&mut self) {
                self.0.take().map(CudaSlice::leak);
            }
        }
        self.device().check_cudarc("context", context)?;
        let buffer = buffer.into();
        let (address, len) = (buffer.address().0, buffer.len());
        // SAFETY: the slice is the declared buffer, and the caller vouches for the work.
        unsafe {
            self.lend_to_cudarc(context, (buffer,), |stream| {
                let mut lent = Lent(None);
                enqueue(
                    stream,
                    lent.0.insert(stream.upgrade_device_ptr(address, len)).as_view_mut(),
                )
            })
        }
    }

    /// # Safety
    ///
    /// As for [`with_cudarc`](Self::with_cudarc).
    unsafe fn lend_to_cudarc<'a, R>(
        &self,
        context: &Arc<CudaContext>,
        buffers: impl crate::launch::Arguments<'a>,
        enqueue: impl FnOnce(&Arc<CudaStream>) -> R,
    ) -> Result<R> {
        // SAFETY: the caller says so, and the stream outlives the call.
        unsafe {
            self.foreign(buffers, |scope| {
                let stream = context.wrap_borrowed_stream(scope.stream().as_ptr().cast());
                self.device().while_current(|| enqueue(&stream))
            })?
        }
    }
}
