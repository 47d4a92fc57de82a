//! The device files. Each is an anonymous file, and is recognised by its inode.

use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use rustix::fs::MemfdFlags;
use rustix::io::Result;
use rustix::process::{Resource, Rlimit};

use crate::page_table::Gpu;
use crate::{config, topology};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Node {
    /// `/dev/kfd`.
    Kfd,
    /// One GPU's `/dev/dri/renderD*`.
    Render(Gpu),
}

type File = OnceLock<Result<(Node, OwnedFd, Identity)>>;

static FILES: [File; 1 + config::MOST_GPUS] = [const { OnceLock::new() }; 1 + config::MOST_GPUS];

/// A file's device and inode.
pub(crate) type Identity = (u64, u64);

pub(crate) fn identity(file: BorrowedFd<'_>) -> Result<Identity> {
    rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino))
}

impl Node {
    pub(crate) fn at(path: &[u8]) -> Option<Self> {
        match path {
            b"/dev/kfd" => Some(Self::Kfd),
            _ => {
                let minor = str::from_utf8(path.strip_prefix(b"/dev/dri/renderD")?).ok()?;
                topology::with_render_minor(minor.parse().ok()?).map(Self::Render)
            }
        }
    }

    pub(crate) fn open(self) -> Result<RawFd> {
        let index = match self {
            Self::Kfd => 0,
            Self::Render(gpu) => 1 + topology::index_of(gpu) as usize,
        };
        let file = FILES[index].get_or_init(|| {
            // Every allocation holds a descriptor.
            let Rlimit { maximum, .. } = rustix::process::getrlimit(Resource::Nofile);
            rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
            let file = rustix::fs::memfd_create("kfd-sim-node", MemfdFlags::CLOEXEC)?;
            let identity = identity(std::os::fd::AsFd::as_fd(&file))?;
            Ok((self, file, identity))
        });
        let (_, file, _) = file.as_ref().map_err(|&error| error)?;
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
        let mut opened = FILES.iter().filter_map(|file| file.get()?.as_ref().ok());
        opened.find(|(.., identity)| *identity == found).map(|&(node, ..)| node)
    }
}
