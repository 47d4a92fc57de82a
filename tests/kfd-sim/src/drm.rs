//! The functions of libdrm that the HSA runtime calls: for the GPU's name and clock, and to map
//! virtual memory. A device is its descriptor plus one, and a buffer is a boxed [`Buffer`].

use std::ffi::{c_char, c_int, c_ulong};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};

use crate::buffer_file::{self, METADATA_BYTES};
use crate::nodes::Node;
use crate::page_table::{self, Gpu};
use crate::{memory, topology};

/// A dma-buf, as one GPU has opened it.
struct Buffer {
    gpu: Gpu,
    file: OwnedFd,
}

fn gpu_behind(descriptor: c_int) -> Result<Gpu> {
    match Node::behind(descriptor) {
        Some(Node::Render(gpu)) => Ok(gpu),
        _ => Err(Errno::NODEV),
    }
}

fn status(result: Result<()>) -> c_int {
    result.map_or_else(|error| -error.raw_os_error(), |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: u32) -> c_int {
    topology::with_render_minor(minor).and_then(|gpu| Node::Render(gpu).open().ok()).unwrap_or(-1)
}

/// Only asks for the offset at which the host would map virtual memory. No buffer is at offset 0.
#[unsafe(no_mangle)]
extern "C" fn drmCommandWriteRead(
    _: c_int,
    _command: c_ulong,
    offset: &mut u64,
    _: c_ulong,
) -> c_int {
    *offset = 0;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    descriptor: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut usize,
) -> c_int {
    // The caller may close its own descriptor.
    let own = gpu_behind(descriptor).and_then(|gpu| Node::Render(gpu).open());
    status(own.map(|own| (*major, *minor, *device) = (3, 57, own as usize + 1)))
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
    device: usize,
    _kind: u32,
    descriptor: c_int,
    buffer: *mut Box<Buffer>,
) -> c_int {
    // SAFETY: the runtime passes an open dma-buf.
    let file = rustix::io::fcntl_dupfd_cloexec(unsafe { BorrowedFd::borrow_raw(descriptor) }, 0);
    let opened =
        gpu_behind(amdgpu_device_get_fd(device)).and_then(|gpu| Ok(Buffer { gpu, file: file? }));
    // SAFETY: the caller's result starts with the buffer's handle.
    status(opened.map(|opened| unsafe { buffer.write(Box::new(opened)) }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(_buffer: &Buffer, _kind: u32, name: &mut u32) -> c_int {
    *name = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(buffer: Option<Box<Buffer>>) -> c_int {
    drop(buffer);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_va_op(
    buffer: &Buffer,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    let range = address..address + bytes;
    if operation == MAP {
        // SAFETY: the runtime passes addresses that it has reserved.
        let mapped = unsafe { memory::map_for_device(buffer.file.as_fd(), offset, address, bytes) };
        return status(mapped.map(|()| buffer.gpu.map(range)));
    }
    buffer.gpu.unmap(range);
    match page_table::is_in_any_buffer(address) {
        true => 0,
        // SAFETY: the runtime mapped these addresses, and no GPU has them any longer.
        false => status(unsafe { memory::unmap_for_device(address, bytes) }),
    }
}

/// `amdgpu_bo_info`.
#[repr(C)]
struct BufferInfo {
    bytes: u64,
    alignment: u64,
    heap: u32,
    flags: u64,
    metadata: [u8; METADATA_BYTES],
}

/// ROCm 7 tells an exported buffer from a later one at its address by a number in its metadata.
#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_query_info(buffer: &Buffer, info: *mut BufferInfo) -> c_int {
    const DEVICE_HEAP: u32 = 4;
    let file = buffer.file.as_fd();
    status(buffer_file::bytes(file).and_then(|bytes| {
        let metadata = buffer_file::metadata(file)?;
        // SAFETY: the caller passes a whole `amdgpu_bo_info`.
        unsafe {
            info.write(BufferInfo { bytes, alignment: 4096, heap: DEVICE_HEAP, flags: 0, metadata })
        };
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(buffer: &Buffer, metadata: &[u8; METADATA_BYTES]) -> c_int {
    status(buffer_file::set_metadata(buffer.file.as_fd(), metadata))
}
