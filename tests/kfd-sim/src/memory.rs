//! Buffer objects. The simulated GPU shares the process's address space, so device memory is an
//! anonymous file mapped at its device address, and sharing it is sharing the file.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags};

use crate::page_table::Gpu;
use crate::{buffer_file, config, nodes};

pub(crate) const DEVICE_MEMORY: u32 = 1;
const DRIVER_HOST_MEMORY: u32 = 2;

/// The runtime gives the user device memory in blocks of at least this size.
const SMALLEST_SHAREABLE: u64 = 2 << 20;

struct Buffer {
    /// Only device memory that could be shared has one, so that descriptors stay few.
    file: Option<OwnedFd>,
    /// The GPU whose memory it takes, and how much.
    charge: Option<(u32, u64)>,
    /// Empty for virtual memory, which gets its addresses through libdrm.
    addresses: Range<u64>,
    mapped_for: Vec<Gpu>,
}

impl Buffer {
    fn new(file: Option<OwnedFd>, charge: Option<(u32, u64)>, address: u64, bytes: u64) -> Self {
        let addresses = if address == 0 { 0..0 } else { address..address + bytes };
        Self { file, charge, addresses, mapped_for: Vec::new() }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.mapped_for.iter().for_each(|gpu| gpu.unmap(self.addresses.clone()));
    }
}

static BUFFERS: Mutex<BTreeMap<u64, Buffer>> = Mutex::new(BTreeMap::new());

fn insert(buffers: &mut BTreeMap<u64, Buffer>, buffer: Buffer) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let handle = NEXT.fetch_add(1, Relaxed);
    buffers.insert(handle, buffer);
    handle
}

/// The offset in a render node at which the host maps this buffer.
pub(crate) fn map_offset(handle: u64) -> u64 {
    handle << 12
}

fn free_in(buffers: &BTreeMap<u64, Buffer>, gpu: u32) -> u64 {
    let charges = buffers.values().filter_map(|buffer| buffer.charge);
    config::get().memory
        - charges.filter(|charge| charge.0 == gpu).map(|charge| charge.1).sum::<u64>()
}

pub(crate) fn available(gpu: u32) -> u64 {
    free_in(&BUFFERS.lock(), gpu)
}

/// Makes a buffer, and maps it at `address` unless that is 0.
///
/// # Safety
///
/// The runtime has reserved the addresses for it.
pub(crate) unsafe fn allocate(gpu: u32, address: u64, bytes: u64, flags: u32) -> Result<u64> {
    let mut buffers = BUFFERS.lock();
    let charge = (flags & DEVICE_MEMORY != 0).then_some((gpu, bytes));
    if charge.is_some() && (bytes > free_in(&buffers, gpu) || bytes >= config::get().refuse_from) {
        return Err(Errno::NOMEM);
    }
    let mut file = None;
    if charge.is_some() && (bytes >= SMALLEST_SHAREABLE || address == 0) {
        let pages = file.insert(buffer_file::create(Gpu(gpu), bytes)?);
        // SAFETY: the caller vouches for the addresses.
        unsafe { map_for_device(pages.as_fd(), 0, address, bytes)? };
    } else if flags & (DEVICE_MEMORY | DRIVER_HOST_MEMORY) != 0 {
        // SAFETY: the caller vouches for the addresses.
        unsafe { replace(address, bytes, ProtFlags::READ | ProtFlags::WRITE)? };
    }
    Ok(insert(&mut buffers, Buffer::new(file, charge, address, bytes)))
}

pub(crate) fn free(handle: u64) -> Result<()> {
    BUFFERS.lock().remove(&handle).map(drop).ok_or(Errno::INVAL)
}

/// Maps a buffer for one GPU, or unmaps it.
pub(crate) fn set_mapped(handle: u64, gpu: Gpu, is_mapped: bool) -> Result<()> {
    let mut buffers = BUFFERS.lock();
    let buffer = buffers.get_mut(&handle).ok_or(Errno::INVAL)?;
    buffer.mapped_for.retain(|&other| other != gpu);
    if is_mapped {
        buffer.mapped_for.push(gpu);
        gpu.map(buffer.addresses.clone());
    } else {
        gpu.unmap(buffer.addresses.clone());
    }
    Ok(())
}

fn with_file<T>(handle: u64, action: impl FnOnce(BorrowedFd<'_>) -> Result<T>) -> Result<T> {
    let buffers = BUFFERS.lock();
    action(
        buffers.get(&handle).and_then(|buffer| buffer.file.as_ref()).ok_or(Errno::INVAL)?.as_fd(),
    )
}

/// Maps part of a buffer's file at `address`, unless that is 0.
///
/// # Safety
///
/// The runtime has reserved the addresses for it.
pub(crate) unsafe fn map_for_device(
    file: BorrowedFd<'_>,
    offset: u64,
    address: u64,
    bytes: u64,
) -> Result<()> {
    if address != 0 {
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
        // SAFETY: the caller vouches for the addresses.
        unsafe { rustix::mm::mmap(address as _, bytes as usize, access, flags, file, offset)? };
    }
    Ok(())
}

/// Makes addresses reserved and inaccessible again.
///
/// # Safety
///
/// They are a mapping that [`map_for_device`] made.
pub(crate) unsafe fn unmap_for_device(address: u64, bytes: u64) -> Result<()> {
    // SAFETY: the caller vouches for the addresses.
    unsafe { replace(address, bytes, ProtFlags::empty()) }
}

/// Puts fresh private pages at `address`.
unsafe fn replace(address: u64, bytes: u64, access: ProtFlags) -> Result<()> {
    let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
    // SAFETY: the caller vouches for the addresses.
    unsafe { rustix::mm::mmap_anonymous(address as _, bytes as usize, access, flags) }.map(drop)
}

/// Maps a buffer as the host asks. It is always writable, since the GPU uses the same mapping.
///
/// # Safety
///
/// As for `mmap`.
pub(crate) unsafe fn map_for_host(
    offset: u64,
    address: *mut c_void,
    bytes: usize,
    is_fixed: bool,
) -> Result<*mut c_void> {
    let has_no_file =
        BUFFERS.lock().get(&(offset >> 12)).is_some_and(|buffer| buffer.file.is_none());
    if has_no_file && is_fixed {
        // The runtime maps a buffer at its device address, where its pages already are.
        return Ok(address);
    }
    let flags = if is_fixed { MapFlags::SHARED | MapFlags::FIXED } else { MapFlags::SHARED };
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the caller vouches for the addresses.
    with_file(offset >> 12, |file| unsafe {
        rustix::mm::mmap(address, bytes, access, flags, file, 0)
    })
}

/// A descriptor of the buffer, as the driver's dma-buf is.
pub(crate) fn export_descriptor(handle: u64) -> Result<OwnedFd> {
    with_file(handle, |file| rustix::io::fcntl_dupfd_cloexec(file, 0))
}

/// A name that other processes can import the buffer by: this process, the descriptor, and the
/// inode, which tells the buffer from a later one behind the same descriptor.
pub(crate) fn export_name(handle: u64) -> Result<[u32; 4]> {
    with_file(handle, |file| {
        Ok([std::process::id(), file.as_raw_fd() as u32, nodes::identity(file)?.1 as u32, 0])
    })
}

/// Opens another process's buffer, and maps it at `address`.
///
/// # Safety
///
/// The runtime has reserved the addresses for it.
pub(crate) unsafe fn import(name: [u32; 4], address: u64) -> Result<u64> {
    let [process, descriptor, inode, _] = name;
    let path = format!("/proc/{process}/fd/{descriptor}");
    if !rustix::fs::stat(&path).is_ok_and(|status| status.st_ino as u32 == inode) {
        return Err(Errno::INVAL);
    }
    let file = rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    // SAFETY: the caller vouches for the addresses.
    unsafe { adopt(file, address) }
}

/// Makes a buffer of another process's file, and maps it at `address` unless that is 0.
///
/// # Safety
///
/// The runtime has reserved the addresses for it.
pub(crate) unsafe fn adopt(file: OwnedFd, address: u64) -> Result<u64> {
    let bytes = buffer_file::bytes(file.as_fd())?;
    // SAFETY: the caller vouches for the addresses.
    unsafe { map_for_device(file.as_fd(), 0, address, bytes)? };
    Ok(insert(&mut BUFFERS.lock(), Buffer::new(Some(file), None, address, bytes)))
}
