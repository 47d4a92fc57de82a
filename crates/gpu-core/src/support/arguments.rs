use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::Launch;

/// Gives `body` a launch's arguments as the array of pointers that CUDA and HIP take. They only read
/// through it. Up to 32 arguments need no heap.
#[inline]
pub fn with_argument_pointers<T>(
    launch: &Launch<'_>,
    body: impl FnOnce(*mut *mut c_void) -> T,
) -> T {
    let pointers = launch.arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast());
    let (mut few, mut many) = ([MaybeUninit::uninit(); 32], Vec::new());
    body(if pointers.len() <= few.len() {
        few.iter_mut().zip(pointers).for_each(|(slot, pointer)| _ = slot.write(pointer));
        few.as_mut_ptr().cast()
    } else {
        many.extend(pointers);
        many.as_mut_ptr()
    })
}
