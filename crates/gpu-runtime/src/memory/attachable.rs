use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

use gpu_core::{Attachment, ManagedBuffer, Result, Stream};

use super::{Allocation, Backing};
use crate::process::Raw;
use crate::progress::Cost;

// No timeline has either id.
const HOST: u64 = 0;
const GLOBAL: u64 = u64::MAX;

/// Managed memory, and whom it is attached to.
pub(crate) struct Attachable {
    pub(crate) raw: Raw<Box<dyn ManagedBuffer>>,
    /// Whether only what it is attached to may touch it.
    is_exclusive: bool,
    /// The id of its stream's timeline, [`HOST`] or [`GLOBAL`].
    holder: AtomicU64,
}

impl Attachable {
    /// Memory that was allocated with `attachment`.
    pub(crate) fn new(
        raw: Raw<Box<dyn ManagedBuffer>>,
        attachment: Attachment<'_>,
        is_exclusive: bool,
    ) -> Self {
        let holder = if matches!(attachment, Attachment::Global) { GLOBAL } else { HOST };
        Self { raw, is_exclusive, holder: holder.into() }
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        self.is_exclusive
    }

    pub(crate) fn is_open_to_the_host(&self) -> bool {
        !self.is_exclusive || self.holder.load(Acquire) == HOST
    }

    /// The attachment that `stream`, whose timeline is `id`, needs before it uses the memory. With
    /// concurrent access that is a formality, which the vendors' checkers insist on, and it is done
    /// once for all streams.
    pub(crate) fn needed_by<'a>(&self, stream: &'a dyn Stream, id: u64) -> Option<Attachment<'a>> {
        let holder = self.holder.load(Acquire);
        match self.is_exclusive {
            true => (holder != id).then_some(Attachment::Stream(stream)),
            false => (holder != id && holder != GLOBAL).then_some(Attachment::Global),
        }
    }

    /// Enqueues the change to `attachment` on `stream`, whose timeline is `id`, if it is one.
    ///
    /// # Safety
    ///
    /// It is part of an operation that stamps the memory. Unless the attachment is global, that
    /// operation is ordered after every other use.
    pub(crate) unsafe fn attach(
        &self,
        stream: &dyn Stream,
        id: u64,
        attachment: Attachment<'_>,
    ) -> Result<()> {
        let holder = match attachment {
            Attachment::Global => GLOBAL,
            Attachment::Host => HOST,
            Attachment::Stream(_) => id,
        };
        if self.holder.load(Acquire) != holder {
            // SAFETY: the stamp keeps the buffer alive, and others away.
            unsafe { self.raw.attach(stream, attachment)? };
            self.holder.store(holder, Release);
        }
        Ok(())
    }
}

impl Backing for Attachable {
    fn release(self: Box<Self>, allocation: &Allocation) {
        allocation.retire(Cost::Stalls(allocation.bytes), self);
    }

    fn attachable(&self) -> Option<&Self> {
        Some(self)
    }
}
