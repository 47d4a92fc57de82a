//! Memory that other processes can open, with no name in any file system.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use gpu_core::{Error, ErrorKind, Result};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Flock, FlockType, Resource};

/// A sealed size means that no process can make another's mapping fault.
const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// A file in memory, of a fixed size. It vanishes with its last user.
pub(crate) struct SharedFile {
    file: File,
    bytes: u64,
    inode: u64,
}

impl SharedFile {
    pub(crate) fn create(name: &str, bytes: u64) -> Result<Self> {
        let fail = |cause| Error::io("make shared memory", cause);
        // Going past this limit would raise a signal.
        if rustix::process::getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes) {
            return Err(fail(rustix::io::Errno::FBIG));
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = rustix::fs::memfd_create(name, flags).map_err(fail)?;
        rustix::fs::ftruncate(&file, bytes).map_err(fail)?;
        rustix::fs::fcntl_add_seals(&file, SEALS).map_err(fail)?;
        Self::from_file(file.into())
    }

    pub(crate) fn from_file(file: File) -> Result<Self> {
        let is_sealed = rustix::fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SEALS));
        match file.metadata().ok().filter(|_| is_sealed) {
            Some(metadata) => Ok(Self { file, bytes: metadata.len(), inode: metadata.ino() }),
            None => Err(invalid("the descriptor is not shared memory of the CPU backend")),
        }
    }

    /// Opens what [`handle`](Self::handle) described in another process.
    pub(crate) fn open(handle: &[u8]) -> Result<Self> {
        let [process, descriptor, inode] = words(handle)?;
        if process == u64::from(std::process::id()) {
            return Err(invalid("the handle is this process's own"));
        }
        let path = format!("/proc/{process}/fd/{descriptor}");
        let gone = || match std::fs::read_link(format!("/proc/{process}/exe")) {
            Ok(_) => invalid("the process that exported the handle has dropped its object"),
            Err(_) => peer_lost(),
        };
        let fail = |cause: std::io::Error| match cause.kind() {
            std::io::ErrorKind::NotFound => gone(),
            // A process that has exited but is not yet reaped refuses access.
            _ if is_zombie(process) => peer_lost(),
            _ => Error::io(format_args!("open the exporter's {path}"), cause),
        };
        // The number may have been reused, for something that must not be opened.
        if !std::fs::metadata(&path)
            .map(|file| file.is_file() && file.ino() == inode)
            .map_err(fail)?
        {
            return Err(gone());
        }
        let file =
            Self::from_file(File::options().read(true).write(true).open(&path).map_err(fail)?)?;
        if file.inode == inode { Ok(file) } else { Err(gone()) }
    }

    pub(crate) fn handle(&self) -> Vec<u8> {
        let words = [std::process::id().into(), self.file.as_raw_fd() as u64, self.inode];
        words.map(u64::to_le_bytes).concat()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn inode(&self) -> u64 {
        self.inode
    }

    /// Marks the file as in this process's care until it is dropped or the process ends, however
    /// that happens. Forks do not inherit the mark.
    pub(crate) fn claim(&self) -> Result<()> {
        rustix::fs::fcntl_lock(&self.file, rustix::fs::FlockOperation::NonBlockingLockExclusive)
            .map_err(|cause| Error::io("lock shared memory", cause))
    }

    /// Whether another process's [claim](Self::claim) still stands.
    pub(crate) fn is_claimed(&self) -> bool {
        !matches!(
            rustix::process::fcntl_getlk(&self.file, &Flock::from(FlockType::WriteLock)),
            Ok(None)
        )
    }
}

impl AsFd for SharedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn is_zombie(process: u64) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"));
    status.map_or(true, |status| status.contains("State:\tZ"))
}

/// The numbers that a handle consists of.
pub(crate) fn words<const N: usize>(handle: &[u8]) -> Result<[u64; N]> {
    let (words, rest) = handle.as_chunks();
    match <[[u8; 8]; N]>::try_from(words) {
        Ok(words) if rest.is_empty() => Ok(words.map(u64::from_le_bytes)),
        _ => Err(invalid(format!("the handle has {} bytes, not {}", handle.len(), 8 * N))),
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidHandle, message)
}

pub(crate) fn peer_lost() -> Error {
    Error::new(ErrorKind::PeerLost, "the exporting process has exited")
}
