//! The anonymous file behind a buffer that can be shared, which plays the driver's dma-buf.
//!
//! What the driver knows of a buffer must reach every process that has the file. So it is kept in
//! one more page, after the buffer's own.

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::MemfdFlags;
use rustix::io::{Errno, Result};

use crate::page_table::Gpu;

const TRAILER: u64 = 4096;
/// The size of libdrm's `amdgpu_bo_metadata`, which follows the owner's id.
pub(crate) const METADATA_BYTES: usize = 280;

pub(crate) fn create(owner: Gpu, bytes: u64) -> Result<OwnedFd> {
    let file = rustix::fs::memfd_create("kfd-sim-buffer", MemfdFlags::CLOEXEC)?;
    rustix::fs::ftruncate(&file, bytes + TRAILER)?;
    rustix::io::pwrite(&file, &owner.0.to_ne_bytes(), bytes)?;
    Ok(file)
}

/// The buffer's size.
pub(crate) fn bytes(file: BorrowedFd<'_>) -> Result<u64> {
    (rustix::fs::fstat(file)?.st_size as u64).checked_sub(TRAILER).ok_or(Errno::INVAL)
}

fn read<const N: usize>(file: BorrowedFd<'_>, offset: u64) -> Result<[u8; N]> {
    let mut value = [0; N];
    rustix::io::pread(file, &mut value, bytes(file)? + offset).map(|_| value)
}

/// The GPU whose memory it is.
pub(crate) fn owner(file: BorrowedFd<'_>) -> Result<Gpu> {
    let id = u32::from_ne_bytes(read(file, 0)?);
    crate::topology::gpu_ids().find(|&known| known == id).map(Gpu).ok_or(Errno::INVAL)
}

pub(crate) fn metadata(file: BorrowedFd<'_>) -> Result<[u8; METADATA_BYTES]> {
    read(file, 4)
}

pub(crate) fn set_metadata(file: BorrowedFd<'_>, metadata: &[u8; METADATA_BYTES]) -> Result<()> {
    rustix::io::pwrite(file, metadata, bytes(file)? + 4).map(drop)
}
