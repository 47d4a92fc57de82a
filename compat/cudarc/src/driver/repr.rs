//! The types that a device can hold.

use gpu_runtime::{Error, ErrorKind, bf16, f16};

/// A type that means the same to a kernel as to Rust.
///
/// # Safety
///
/// It is plain data with the layout of the kernel's type, as `#[repr(C)]` gives.
pub unsafe trait DeviceRepr {}

/// A type of which all zeroes is a value.
///
/// # Safety
///
/// That is so.
pub unsafe trait ValidAsZeroBits {}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        // SAFETY: kernels have the same number.
        unsafe impl DeviceRepr for $type {}
        // SAFETY: it is zero or false.
        unsafe impl ValidAsZeroBits for $type {}
    )*};
}

numbers!(bool, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f16, bf16, f32, f64);
#[cfg(feature = "f8")]
numbers!(float8::F8E4M3, float8::F8E5M2);

// SAFETY: an array has nothing but its elements.
unsafe impl<T: DeviceRepr, const N: usize> DeviceRepr for [T; N] {}
// SAFETY: as above.
unsafe impl<T: ValidAsZeroBits, const N: usize> ValidAsZeroBits for [T; N] {}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        // SAFETY: each field is valid as zeroes.
        unsafe impl<$first: ValidAsZeroBits, $($rest: ValidAsZeroBits),*> ValidAsZeroBits for ($first, $($rest),*) {}
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

/// The bytes of `values`, which are only ever copied.
pub(super) fn bytes_of<T: DeviceRepr>(values: &[T]) -> &[u8] {
    // SAFETY: they are plain data.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// The bytes of `values`, for a copy of other `T` to overwrite.
pub(super) fn bytes_of_mut<T: DeviceRepr>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: they are plain data, and a slice holds only what its maker vouched is `T`.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

pub(super) fn size_of_many<T>(len: usize) -> gpu_runtime::Result<usize> {
    len.checked_mul(size_of::<T>()).ok_or_else(|| {
        let message =
            format!("{len} elements of {} bytes overflow the address space", size_of::<T>());
        Error::new(ErrorKind::Overflow, message)
    })
}
