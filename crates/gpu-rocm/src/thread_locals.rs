//! Giving the exiting thread a fresh set of HIP's thread-locals.
//!
//! `exit` destroys the calling thread's thread-locals, and then runs static destructors. HIP 6.3's
//! static destructor uses and frees its object for that thread, which a thread-local has freed
//! already, unless this happens to be the thread that loaded HIP. No call makes HIP forget the stale
//! pointer. So we put HIP's thread-local storage back as the loader gives it to a new thread, which
//! takes no knowledge of what HIP keeps there.

use std::ffi::{c_int, c_void};

use hip_runtime_sys::Hip;
use libc::{PT_LOAD, PT_TLS, dl_phdr_info};

/// Makes HIP take this thread for one that it has never seen.
///
/// # Safety
///
/// No destructor of this thread's thread-locals is still to run, and the thread is not inside HIP.
pub(crate) unsafe fn reset(hip: &Hip) {
    // SAFETY: the callback gets the address that it expects, and the caller vouches for the moment.
    unsafe { libc::dl_iterate_phdr(Some(reset_if_it_holds), hip.hipInit as *mut c_void) };
}

/// Resets the storage of `library` if `function` is in it, and says whether to stop looking.
unsafe extern "C" fn reset_if_it_holds(
    library: *mut dl_phdr_info,
    _size: usize,
    function: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a loaded library, which has this many segments.
    let (library, segments) = unsafe {
        let library = &*library;
        (library, std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()))
    };
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
    let offset = (function as usize).wrapping_sub(library.dlpi_addr as usize);
    if !of_type(PT_LOAD).any(|it| offset.wrapping_sub(it.p_vaddr as usize) < it.p_memsz as usize) {
        return 0;
    }
    // It is null if this thread has never used the library's thread-locals.
    let storage = library.dlpi_tls_data.cast::<u8>();
    if let Some(segment) = of_type(PT_TLS).next().filter(|_| !storage.is_null()) {
        let image = library.dlpi_addr.wrapping_add(segment.p_vaddr) as *const u8;
        // SAFETY: the storage has the segment's size, and starts as its image followed by zeros.
        unsafe {
            storage.write_bytes(0, segment.p_memsz as usize);
            storage.copy_from(image, segment.p_filesz as usize);
        }
    }
    1
}
