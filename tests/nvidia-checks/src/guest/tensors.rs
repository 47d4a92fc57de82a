//! The guest's side of `dlpack.py`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use anyhow::ensure;
use gpu_runtime::{Device, DlpackTensor, Grid};

/// The headers show that the host's NVRTC has been matched with a whole set.
const SOURCE: &str = "
    #include <cooperative_groups.h>
    #include <cuda_fp16.h>
    #ifdef __CUDACC_RTC__
    #include <mma.h>
    #endif
    __global__ void flip(unsigned char* bytes) { bytes[threadIdx.x] ^= 1; }";

/// Imports `tensor` on `device`, and flips the lowest bit of each byte. `format` is how its
/// [`ByteFormat`](gpu_runtime::ByteFormat) must print. Gives null, or the text of an error.
///
/// # Safety
///
/// Both texts are C strings. `tensor` is a `DLManagedTensorVersioned` of at most 1,024 bytes that is
/// ready, and that nothing else will delete.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn guest_flip(
    device: *const c_char,
    tensor: NonNull<c_void>,
    format: *const c_char,
) -> *const c_char {
    // SAFETY: the caller says so.
    let (device, tensor, format) =
        unsafe { (CStr::from_ptr(device), DlpackTensor::from_raw(tensor), CStr::from_ptr(format)) };
    crate::answer(|| {
        let (device, found) = (Device::open(device.to_str()?)?, tensor.byte_format());
        ensure!(format!("{found:?}") == format.to_str()?, "its format is {found:?}");
        let (stream, flip) = (device.stream()?, device.compile(SOURCE)?.kernel("flip")?);
        let (mut bytes, _) = stream.import_dlpack::<u8>(tensor).map_err(|refused| refused.error)?;
        // SAFETY: there is a thread for each byte.
        unsafe { stream.launch(&flip, Grid::new(1, bytes.len() as u32), (&mut bytes,))? };
        drop(bytes);
        Ok(device.synchronize()?)
    })
}
