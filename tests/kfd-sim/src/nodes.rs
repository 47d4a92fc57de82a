//! The device files. Each is an anonymous file, and is recognised by its inode.

use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::fs::MemfdFlags;
use rustix::io::Result;
use rustix::process::{Resource, Rlimit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Node {
    /// `/dev/kfd`.
    Kfd,
    /// Any `/dev/dri/renderD*`.
    Render,
}

static FILES: [OnceLock<Result<(OwnedFd, Identity)>>; 2] = [const { OnceLock::new() }; 2];

/// A file's device and inode.
pub(crate) type Identity = (u64, u64);

pub(crate) fn identity(file: BorrowedFd<'_>) -> Result<Identity> {
    rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino))
}

impl Node {
    pub(crate) fn at(path: &[u8]) -> Option<Self> {
        match path {
            b"/dev/kfd" => Some(Self::Kfd),
            _ => path.starts_with(b"/dev/dri/renderD").then_some(Self::Render),
        }
    }

    pub(crate) fn open(self) -> Result<RawFd> {
        let file = FILES[self as usize].get_or_init(|| {
            // Every allocation holds a descriptor.
            let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
            rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
            let file = rustix::fs::memfd_create("kfd-sim-node", MemfdFlags::CLOEXEC)?;
            let identity = identity(std::os::fd::AsFd::as_fd(&file))?;
            Ok((file, identity))
        });
        let (file, _) = file.as_ref().map_err(|&error| error)?;
        rustix::io::fcntl_dupfd_cloexec(file, 0).map(IntoRawFd::into_raw_fd)
    }

    /// The node that `descriptor` is open on. It neither allocates nor locks, because allocators
    /// call `mmap`.
    pub(crate) fn behind(descriptor: RawFd) -> Option<Self> {
        if descriptor < 0 || FILES.iter().all(|file| file.get().is_none()) {
            return None;
        }
        // SAFETY: it is only inspected, and one that is not open gives an error.
        let found = identity(unsafe { BorrowedFd::borrow_raw(descriptor) }).ok()?;
        let is_it =
            |node: &Self| matches!(FILES[*node as usize].get(), Some(Ok((_, id))) if *id == found);
        [Self::Kfd, Self::Render].into_iter().find(is_it)
    }
}
