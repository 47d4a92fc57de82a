//! Memory that other processes can open, with no name in any file system.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Flock, FlockType, Resource};

use super::handle_bytes::{handle_words, invalid_handle};
use crate::{Error, ErrorKind, Result};

/// A sealed size means that no process can make another's mapping fault.
const SEALS: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// A file in memory, of a fixed size. It vanishes with its last user.
#[derive(Debug)]
pub struct SharedFile {
    file: File,
    bytes: u64,
    inode: u64,
}

impl SharedFile {
    /// A file of zeros. Only `/proc` shows its name.
    pub fn create(name: &str, bytes: u64) -> Result<Self> {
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

    /// Takes over a descriptor of such a file.
    pub fn from_file(file: File) -> Result<Self> {
        let is_sealed = rustix::fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SEALS));
        match file.metadata().ok().filter(|_| is_sealed) {
            Some(metadata) => Ok(Self { file, bytes: metadata.len(), inode: metadata.ino() }),
            None => Err(invalid_handle("the descriptor is not sealed shared memory")),
        }
    }

    /// The process whose file `handle` describes.
    pub fn exporter(handle: &[u8]) -> Result<u64> {
        handle_words(handle).map(|[process, _, _]| process)
    }

    /// Opens what [`handle`](Self::handle) described.
    pub fn open(handle: &[u8]) -> Result<Self> {
        let [process, descriptor, inode] = handle_words(handle)?;
        let path = format!("/proc/{process}/fd/{descriptor}");
        let gone = || match std::fs::read_link(format!("/proc/{process}/exe")) {
            Ok(_) => invalid_handle("the process that exported the handle has dropped its object"),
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

    /// 24 bytes that describe it to other processes, for as long as it lives.
    pub fn handle(&self) -> Vec<u8> {
        let words = [std::process::id().into(), self.file.as_raw_fd() as u64, self.inode];
        words.map(u64::to_le_bytes).concat()
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A number that tells it from other files.
    pub fn inode(&self) -> u64 {
        self.inode
    }

    /// Marks the file as in this process's care until it is dropped or the process ends, however
    /// that happens. Forks do not inherit the mark, and closing any descriptor of the file lifts it.
    pub fn claim(&self) -> Result<()> {
        rustix::fs::fcntl_lock(&self.file, rustix::fs::FlockOperation::NonBlockingLockExclusive)
            .map_err(|cause| Error::io("lock shared memory", cause))
    }

    /// Succeeds while another process's [claim](Self::claim) stands.
    pub fn check_claim(&self) -> Result<()> {
        match rustix::process::fcntl_getlk(&self.file, &Flock::from(FlockType::WriteLock)) {
            Ok(None) => Err(peer_lost()),
            _ => Ok(()),
        }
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

fn peer_lost() -> Error {
    Error::new(ErrorKind::PeerLost, "the exporting process has exited")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_opens_its_file_and_never_a_later_one_behind_the_same_descriptor() {
        let (file, later) =
            (SharedFile::create("a", 10).unwrap(), SharedFile::create("a", 10).unwrap());
        assert_eq!(SharedFile::open(&file.handle()).unwrap().inode(), file.inode());
        let stale = [&later.handle()[..16], &file.handle()[16..]].concat();
        assert_eq!(SharedFile::open(&stale).unwrap_err().kind(), ErrorKind::InvalidHandle);
    }

    #[test]
    fn a_file_that_could_shrink_is_refused() {
        let unsealed = rustix::fs::memfd_create("a", MemfdFlags::CLOEXEC).unwrap();
        let error = SharedFile::from_file(unsealed.into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidHandle);
    }
}
