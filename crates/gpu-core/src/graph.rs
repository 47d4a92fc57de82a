use std::any::Any;

use crate::{DevicePtr, Fill, Launch, Result, Transfer, Transfer2d};

/// What a [`Node`] does. A backend answers [`Unsupported`](crate::ErrorKind::Unsupported) to a
/// variant that it does not know.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Operation<'a> {
    /// As [`Stream::launch`](crate::Stream::launch).
    Launch(Launch<'a>),
    /// As [`Stream::copy`](crate::Stream::copy), within device memory.
    Copy(Transfer),
    /// As [`Stream::copy_2d`](crate::Stream::copy_2d), within device memory.
    Copy2d(Transfer2d),
    /// As [`Stream::fill`](crate::Stream::fill).
    Fill(Fill),
    /// Another library's work.
    Foreign(&'a dyn Recording),
    /// As [`Stream::copy_2d`](crate::Stream::copy_2d), with pinned or managed memory at one end or
    /// both. Both kinds are stated, as far as the host can reach them. It may have just one row.
    HostCopy(Transfer2d),
    /// As [`Stream::write`](crate::Stream::write), of at most
    /// [`Limits::graph_write_bytes`](crate::Limits). The graph keeps a copy of the bytes.
    Write(DevicePtr, &'a [u8]),
}

/// One operation of a [`Graph`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Node<'a> {
    /// What it does.
    pub operation: Operation<'a>,
    /// The indices of the earlier nodes that must finish first, each once.
    pub after: &'a [usize],
}

impl<'a> Node<'a> {
    /// A node that runs `operation` after the nodes at `after`.
    pub const fn new(operation: Operation<'a>, after: &'a [usize]) -> Self {
        Self { operation, after }
    }
}

/// Another library's work, as [`Stream::capture_foreign`](crate::Stream::capture_foreign) recorded it.
pub trait Recording: Any + Send + Sync {
    /// A number that is the same for recordings that can replace each other in a graph as cheaply as
    /// launches do. It is `None` unless the recording is made of launches alone. Batches take only
    /// those that have a shape.
    fn shape(&self) -> Option<u64> {
        None
    }
}

/// Operations and their order, prepared once and launched many times.
///
/// The caller never launches or updates one graph from two threads at once, and orders each launch
/// after the one before.
///
/// # Safety
///
/// A launch runs every node once, after the nodes that it names.
pub unsafe trait Graph: Any + Send + Sync {
    /// Replaces the operation at `index` with another of the same variant, for later launches.
    /// Launches that are already enqueued do not change.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) when this change needs a new graph. The graph
    /// is then as it was. A change to a launch's arguments alone does only rarely, as when the driver
    /// keeps memory for every update.
    ///
    /// # Safety
    ///
    /// As for [`Device::create_graph`](crate::Device::create_graph).
    unsafe fn update(&self, index: usize, operation: &Operation<'_>) -> Result<()>;
}
