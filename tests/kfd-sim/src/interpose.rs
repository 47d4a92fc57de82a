//! The functions of libc through which the HSA runtime reaches the driver.
//!
//! `open` and `ioctl` are variadic in C. Linux passes their last argument as it would a fixed one.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;

use rustix::io::Errno;

use crate::nodes::Node;
use crate::{memory, topology};

/// Sets `errno` and gives `failure`, as C functions do.
fn or_errno<T>(result: Result<T, Errno>, failure: T) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: it is this thread's `errno`.
        unsafe { *libc::__errno_location() = error.raw_os_error() };
        failure
    })
}

/// Where the simulated machine keeps a file of `/sys`.
fn redirect(path: &CStr) -> Cow<'_, CStr> {
    const HOST_NODES: &[u8] = b"/sys/devices/system/node/node";
    let bytes = path.to_bytes();
    // RCCL goes by the second, which is a link to the first.
    let names = ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];
    let moved = if let Some(rest) = names.iter().find_map(|it| bytes.strip_prefix(it.as_bytes())) {
        [topology::folder().as_os_str().as_bytes(), rest].concat()
    } else if let Some(rest) = bytes.strip_prefix(HOST_NODES) {
        // Every simulated socket is the host's first.
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        [HOST_NODES, b"0", &rest[digits..]].concat()
    } else {
        return path.into();
    };
    CString::new(moved).map_or(path.into(), Cow::Owned)
}

/// The definition of `name` that ours hides.
///
/// # Safety
///
/// `F` is its pointer type.
unsafe fn hidden<F>(name: &CStr) -> F {
    // SAFETY: libc has the function, and the caller gives its type.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    type Fopen = unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE;
    // SAFETY: the caller passes what `fopen` takes.
    unsafe {
        let moved = (!path.is_null()).then(|| redirect(CStr::from_ptr(path)));
        hidden::<Fopen>(c"fopen")(moved.as_deref().map_or(path, CStr::as_ptr), mode)
    }
}

/// C++'s file streams call this one.
#[unsafe(no_mangle)]
unsafe extern "C" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: on a 64-bit machine the two are the same.
    unsafe { fopen(path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: the caller passes what `stat` takes.
    unsafe {
        let moved = (!path.is_null()).then(|| redirect(CStr::from_ptr(path)));
        libc::fstatat(libc::AT_FDCWD, moved.as_deref().map_or(path, CStr::as_ptr), status, 0)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut libc::DIR {
    type Opendir = unsafe extern "C" fn(*const c_char) -> *mut libc::DIR;
    // SAFETY: the caller passes what `opendir` takes.
    unsafe { hidden::<Opendir>(c"opendir")(redirect(CStr::from_ptr(path)).as_ptr()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller passes what `open` takes.
    unsafe {
        match (!path.is_null()).then(|| Node::at(CStr::from_ptr(path).to_bytes())).flatten() {
            Some(node) => or_errno(node.open(), -1),
            None => libc::openat(libc::AT_FDCWD, path, flags, mode),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller passes the argument that the request takes.
    unsafe {
        match Node::behind(descriptor) {
            Some(Node::Kfd) => {
                or_errno(crate::ioctl::answer(request as u8, argument).map(|()| 0), -1)
            }
            _ => libc::syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: libc::off_t,
) -> *mut c_void {
    let fixed = flags & libc::MAP_FIXED;
    // SAFETY: the caller passes what `mmap` takes, and the stand-ins map the same range.
    unsafe {
        match Node::behind(descriptor) {
            None => libc::mmap64(address, bytes, protection, flags, descriptor, offset),
            // Doorbells and registers, which nothing reads.
            Some(Node::Kfd) => {
                let flags = fixed | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                libc::mmap64(address, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            }
            // ROCm 7 gives virtual memory a view for the host, which nothing may touch.
            Some(Node::Render(_)) if offset == 0 && protection == libc::PROT_NONE => {
                let flags = fixed | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
                libc::mmap64(address, bytes, protection, flags, -1, 0)
            }
            Some(Node::Render(_)) => {
                let mapped = memory::map_for_host(offset as u64, address, bytes, fixed != 0);
                or_errno(mapped, libc::MAP_FAILED)
            }
        }
    }
}
