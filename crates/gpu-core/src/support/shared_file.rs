//! Memory that other processes can open, with no name in any file system.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::Resource;

use super::{Peer, handle_words, invalid_handle};
use crate::{Error, Result};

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

    /// Opens what [`handle`](Self::handle) described in another process.
    ///
    /// # Errors
    ///
    /// [`PeerLost`](crate::ErrorKind::PeerLost) if that process has exited.
    /// [`InvalidHandle`](crate::ErrorKind::InvalidHandle) if it has dropped the file, or is this one.
    pub fn open(handle: &[u8]) -> Result<Self> {
        Self::open_and_watch(handle).map(|(file, _)| file)
    }

    /// Also gives the exporter.
    pub(super) fn open_and_watch(handle: &[u8]) -> Result<(Self, Peer)> {
        let [process, descriptor, inode] = handle_words(handle)?;
        let process = u32::try_from(process).unwrap_or(0);
        // Closing a second descriptor of our own file would lift our lock on it.
        if process == std::process::id() {
            return Err(invalid_handle("the handle is this process's own"));
        }
        let exporter = Peer::watch(process, None)?;
        match Self::open_path(&format!("/proc/{process}/fd/{descriptor}"), inode) {
            Ok(file) => Ok((file, exporter)),
            // If the exporter has exited in the meantime, that is the cause to name.
            Err(error) => Peer::watch(process, None).and(Err(error)),
        }
    }

    fn open_path(path: &str, inode: u64) -> Result<Self> {
        let gone = || invalid_handle("the process that exported the handle has dropped its object");
        let fail = |cause: std::io::Error| match cause.kind() {
            std::io::ErrorKind::NotFound => gone(),
            _ => Error::io(format_args!("open the exporter's {path}"), cause),
        };
        // The number may have been reused, for something that must not be opened.
        let metadata = std::fs::metadata(path).map_err(fail)?;
        if !metadata.is_file() || metadata.ino() != inode {
            return Err(gone());
        }
        let file =
            Self::from_file(File::options().read(true).write(true).open(path).map_err(fail)?)?;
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
}

impl AsFd for SharedFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_handle_opens_its_file_and_never_a_later_one_behind_the_same_descriptor() {
        let (file, later) =
            (SharedFile::create("a", 10).unwrap(), SharedFile::create("a", 10).unwrap());
        let open = |behind: &SharedFile| {
            let path = format!("/proc/self/fd/{}", behind.as_fd().as_raw_fd());
            SharedFile::open_path(&path, file.inode())
        };
        assert_eq!(open(&file).unwrap().inode(), file.inode());
        assert_eq!(open(&later).unwrap_err().kind(), ErrorKind::InvalidHandle);
    }

    #[test]
    fn a_file_that_could_shrink_is_refused() {
        let unsealed = rustix::fs::memfd_create("a", MemfdFlags::CLOEXEC).unwrap();
        let error = SharedFile::from_file(unsealed.into()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidHandle);
    }
}
