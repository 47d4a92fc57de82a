use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::Launch;

/// Gives `body` a launch's arguments as the array of pointers that CUDA and HIP take. They only read
/// through it. Up to 32 arguments need no heap.
#[inline(always)]
pub fn with_argument_pointers<T>(
    launch: &Launch<'_>,
    body: impl FnOnce(*mut *mut c_void) -> T,
) -> T {
    let mut few = [MaybeUninit::uninit(); 32];
    if launch.arguments.len() > few.len() {
        return with_many(launch, body);
    }
    for (slot, bytes) in few.iter_mut().zip(launch.arguments) {
        // Otherwise the loop is vectorised, and fetching that much code takes longer than it saves.
        slot.write(std::hint::black_box(bytes.as_ptr()));
    }
    body(few.as_mut_ptr().cast())
}

#[cold]
#[inline(never)]
fn with_many<T>(launch: &Launch<'_>, body: impl FnOnce(*mut *mut c_void) -> T) -> T {
    let mut pointers: Vec<_> = launch.arguments.iter().map(|bytes| bytes.as_ptr()).collect();
    body(pointers.as_mut_ptr().cast())
}
