//! The functions of libdrm that the HSA runtime calls: for the GPU's name and clock, and to map
//! virtual memory. A device is its descriptor plus one, and a buffer is a boxed descriptor.

use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Result;

use crate::memory;
use crate::nodes::Node;

fn status(result: Result<()>) -> c_int {
    result.map_or_else(|error| -error.raw_os_error(), |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    Node::Render.open().unwrap_or(-1)
}

/// Only asks for the offset at which the host would map virtual memory, which HIP never does.
#[unsafe(no_mangle)]
extern "C" fn drmCommandWriteRead(
    _: c_int,
    _command: c_ulong,
    _: *mut c_void,
    _: c_ulong,
) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    _descriptor: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut usize,
) -> c_int {
    // The caller may close its own descriptor.
    status(Node::Render.open().map(|own| (*major, *minor, *device) = (3, 57, own as usize + 1)))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(device: usize) -> c_int {
    // SAFETY: the descriptor is the device's own.
    unsafe { libc::close(amdgpu_device_get_fd(device)) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: usize) -> c_int {
    device as c_int - 1
}

/// `gpu-rocm` knows the simulator by this name.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: usize) -> *const c_char {
    c"Simulated AMD GPU".as_ptr()
}

/// The start of `amdgpu_gpu_info`.
#[derive(Default)]
#[repr(C)]
struct GpuInfo {
    _chip: [u32; 3],
    family: u32,
    _engines: [u32; 14],
    counter_kilohertz: u32,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(_device: usize, info: *mut GpuInfo) -> c_int {
    let family = if crate::config::get().architecture.wave_size == 64 { 141 } else { 145 };
    // SAFETY: the caller passes a whole `amdgpu_gpu_info`.
    unsafe { info.write(GpuInfo { family, counter_kilohertz: 100_000, ..GpuInfo::default() }) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_import(
    _device: usize,
    _kind: u32,
    descriptor: c_int,
    buffer: *mut Box<OwnedFd>,
) -> c_int {
    // SAFETY: the runtime passes an open dma-buf.
    let file = rustix::io::fcntl_dupfd_cloexec(unsafe { BorrowedFd::borrow_raw(descriptor) }, 0);
    // SAFETY: the caller's result starts with the buffer's handle.
    status(file.map(|file| unsafe { buffer.write(Box::new(file)) }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(_buffer: &OwnedFd, _kind: u32, name: &mut u32) -> c_int {
    *name = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(buffer: Option<Box<OwnedFd>>) -> c_int {
    drop(buffer);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_va_op(
    buffer: &OwnedFd,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    // SAFETY: the runtime passes addresses that it has reserved.
    status(unsafe {
        match operation {
            MAP => memory::map_for_device(buffer.as_fd(), offset, address, bytes),
            _ => memory::unmap_for_device(address, bytes),
        }
    })
}
