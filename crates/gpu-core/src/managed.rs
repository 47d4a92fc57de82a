use std::ops::Range;

use crate::{Memory, Result, Stream};

/// Who may touch managed memory on a device without
/// [`ConcurrentManagedAccess`](crate::Capability::ConcurrentManagedAccess). Elsewhere it is a hint.
///
/// No release adds a variant.
#[derive(Clone, Copy)]
pub enum Attachment<'a> {
    /// Any stream; the host only while the whole device is idle.
    Global,
    /// The host at any time; no stream.
    Host,
    /// This stream, which is also the one that attaches it; the host while it is idle. A vendor's
    /// default stream stands for all streams, so there it may mean [`Global`](Self::Global).
    Stream(&'a dyn Stream),
}

/// Where managed pages can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The host's memory.
    Host,
    /// The device that allocated the buffer.
    Device,
}

/// How managed pages will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// Mostly read, so that each reader may keep a copy.
    ReadMostly,
    /// Best kept here.
    PreferredLocation(Location),
    /// Used from here, so that they should stay mapped here.
    AccessedBy(Location),
    /// Forget all earlier advice.
    Reset,
}

/// Memory at one address for both the host and the device.
///
/// Ranges are in bytes, within the buffer and not empty. A hint that the device or the system
/// cannot follow succeeds and does nothing.
///
/// # Safety
///
/// [`Memory::host_address`] is present and equals [`Memory::address`]. The host can use the memory,
/// in system calls too, whenever its [`Attachment`] allows. No method changes its contents.
pub unsafe trait ManagedBuffer: Memory {
    /// Changes the attachment of the whole buffer, in `stream`'s order.
    ///
    /// # Safety
    ///
    /// The buffer stays alive until the change has run, and no access breaks the attachment.
    unsafe fn attach(&self, stream: &dyn Stream, attachment: Attachment<'_>) -> Result<()>;

    /// Hints that `range` should move, in `stream`'s order.
    ///
    /// # Safety
    ///
    /// The buffer stays alive until the move has run.
    unsafe fn prefetch(&self, stream: &dyn Stream, range: Range<usize>, to: Location)
    -> Result<()>;

    /// Hints at how `range` will be used.
    fn advise(&self, range: Range<usize>, advice: Advice) -> Result<()>;
}
