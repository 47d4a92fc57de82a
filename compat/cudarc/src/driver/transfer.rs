//! Copies and fills. As in cudarc, a destination may be longer than its source.

use std::sync::Arc;

use gpu_runtime::{Error, ErrorKind, View, ViewMut};

use super::repr::{bytes_of, bytes_of_mut};
use super::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr, HostSlice, Result, ValidAsZeroBits,
};
use crate::error::Coded;
use crate::memory::writable;

fn check_room(source: usize, destination: usize) -> gpu_runtime::Result<()> {
    if source <= destination {
        return Ok(());
    }
    let message =
        format!("the source has {source} elements, and the destination only {destination}");
    Err(Error::new(ErrorKind::LengthMismatch, message))
}

/// The bytes of the first `len` elements of `destination`.
fn room<T>(destination: &impl DevicePtrMut<T>, len: usize) -> gpu_runtime::Result<ViewMut<'_, u8>> {
    let destination = destination.as_cuda_view();
    check_room(len, destination.len())?;
    destination.slice(..len).runtime_view().map(writable)
}

fn bytes<T>(source: &impl DevicePtr<T>) -> gpu_runtime::Result<View<'_, u8>> {
    source.as_cuda_view().runtime_view()
}

impl CudaStream {
    /// Sets every element to zero.
    pub fn memset_zeros<T: DeviceRepr + ValidAsZeroBits, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        dst: &mut Dst,
    ) -> Result<()> {
        self.ready().coded()?.fill(writable(bytes(dst).coded()?), 0).coded()
    }

    /// Copies from the host. Ordinary memory has been read when this returns.
    pub fn memcpy_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        let (stream, dst) = (self.ready().coded()?, room(dst, src.len()).coded()?);
        match src.pinned() {
            Some(pinned) => stream.copy(pinned, dst),
            // SAFETY: the elements are only copied, during this call.
            None => stream.write(bytes_of(unsafe { src.stream_synced_slice(self) }.0), dst),
        }
        .coded()
    }

    /// Copies to the host. For ordinary memory it blocks until the elements are there.
    pub fn memcpy_dtoh<T: DeviceRepr, Src: DevicePtr<T>, Dst: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        check_room(src.len(), dst.len()).coded()?;
        let (stream, len, src) = (self.ready().coded()?, src.len(), bytes(src).coded()?);
        if let Some(pinned) = dst.pinned() {
            return stream.copy(src, writable(pinned.slice(..src.len()).coded()?)).coded();
        }
        // SAFETY: the elements are only overwritten, during this call.
        let (dst, _guard) = unsafe { dst.stream_synced_mut_slice(self) };
        check_room(len, dst.len()).coded()?;
        stream.read(src, bytes_of_mut(&mut dst[..len])).coded()
    }

    /// Copies within the device, or from another device.
    pub fn memcpy_dtod<T, Src: DevicePtr<T>, Dst: DevicePtrMut<T>>(
        self: &Arc<Self>,
        src: &Src,
        dst: &mut Dst,
    ) -> Result<()> {
        // The stream that makes the copy must be one of the destination's device.
        let on = if dst.stream().context() == self.context() { self } else { dst.stream() };
        let (stream, to) = (on.ready().coded()?, room(dst, src.len()).coded()?);
        match src.stream().context() == on.context() {
            true => stream.copy(bytes(src).coded()?, to),
            false => stream.copy_from_peer(bytes(src).coded()?, to),
        }
        .coded()
    }

    /// Copies from the host into a new slice.
    pub fn clone_htod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
    ) -> Result<CudaSlice<T>> {
        // SAFETY: it is written next.
        let mut dst = unsafe { self.alloc(src.len())? };
        self.memcpy_htod(src, &mut dst).map(|()| dst)
    }

    /// Copies into a new slice on this stream's device.
    pub fn clone_dtod<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        src: &Src,
    ) -> Result<CudaSlice<T>> {
        // SAFETY: it is written next.
        let mut dst = unsafe { self.alloc(src.len())? };
        self.memcpy_dtod(src, &mut dst).map(|()| dst)
    }

    /// Copies into a new `Vec`, and blocks until it is there.
    pub fn clone_dtoh<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        src: &Src,
    ) -> Result<Vec<T>> {
        let (stream, src) = (self.ready().coded()?, src.as_cuda_view());
        let (len, src, mut elements) =
            (src.len(), src.runtime_view::<u8>().coded()?, Vec::<T>::new());
        elements
            .try_reserve_exact(len)
            .map_err(|_| {
                Error::new(
                    ErrorKind::OutOfMemory,
                    format!("the host has no room for {len} elements"),
                )
            })
            .coded()?;
        // SAFETY: the room is as large as the source. It is only written, and then holds the elements.
        unsafe {
            stream
                .read(src, std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), src.len()))
                .coded()?;
            elements.set_len(len);
        }
        Ok(elements)
    }

    /// The older name of [`clone_htod`](Self::clone_htod).
    #[deprecated = "use clone_htod"]
    pub fn memcpy_stod<T: DeviceRepr, Src: HostSlice<T> + ?Sized>(
        self: &Arc<Self>,
        src: &Src,
    ) -> Result<CudaSlice<T>> {
        self.clone_htod(src)
    }

    /// The older name of [`clone_dtoh`](Self::clone_dtoh).
    #[deprecated = "use clone_dtoh"]
    pub fn memcpy_dtov<T: DeviceRepr, Src: DevicePtr<T>>(
        self: &Arc<Self>,
        src: &Src,
    ) -> Result<Vec<T>> {
        self.clone_dtoh(src)
    }
}
