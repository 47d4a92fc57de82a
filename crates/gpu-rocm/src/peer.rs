//! Copies from another GPU.
//!
//! HIP sees to plain memory, and [`access`] to virtual memory. That leaves memory from another
//! process. When another GPU's queue reads that, HIP 6 tries to open it a second time, fails, and
//! unmaps the first import as it cleans up. So such a copy is *relayed*: a stream of the importing
//! GPU does it, between two events that tie it to the stream that was asked.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::sync::Arc;

use gpu_core::{DevicePtr, Error, ErrorKind, EventKind, Priority, Result, Transfer};
use parking_lot::Mutex;

use crate::access;
use crate::context::{Context, call_in};
use crate::event::RocmEvent;
use crate::stream::RocmStream;
use crate::transfer::Mappings;

/// The size of each import that must be relayed, by address. It has a count too, because a new
/// import can take the addresses of a closed one before that is struck off.
static IMPORTS: Mutex<BTreeMap<u64, (usize, usize)>> = Mutex::new(BTreeMap::new());

/// Marks memory as another process's, until this is dropped.
pub(crate) struct Import(DevicePtr);

impl Import {
    /// `None` on a HIP that needs no relay.
    pub(crate) fn note(context: &Context, address: DevicePtr, bytes: usize) -> Option<Self> {
        (context.api.version().0 < 7).then(|| {
            let mut imports = IMPORTS.lock();
            let known = imports.entry(address.0).or_default();
            *known = (known.0.max(bytes), known.1 + 1);
            Self(address)
        })
    }

    fn is_at(address: DevicePtr) -> bool {
        let imports = IMPORTS.lock();
        let last = imports.range(..=address.0).next_back();
        last.is_some_and(|(start, &(bytes, _))| address.0 - start < bytes as u64)
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        if let Entry::Occupied(mut known) = IMPORTS.lock().entry(self.0.0) {
            known.get_mut().1 -= 1;
            if known.get().1 == 0 {
                known.remove();
            }
        }
    }
}

/// One stream's relays, by GPU. Shared ones would make unrelated streams wait for each other.
#[derive(Default)]
pub(crate) struct Relays(Mutex<BTreeMap<c_int, RocmStream>>);

/// # Safety
///
/// As for [`Stream::copy_from_peer`](gpu_core::Stream::copy_from_peer).
pub(crate) unsafe fn copy(
    stream: &RocmStream,
    peer: &Arc<Context>,
    transfer: Transfer,
) -> Result<()> {
    let here = &stream.context;
    let enqueue = |on: &RocmStream| {
        here.split_copy(transfer).try_for_each(|Transfer { source, destination, bytes, .. }| {
            // HIP may give the work to either GPU.
            access::grant_to_peer(here, source)?;
            access::grant_to_peer(peer, destination)?;
            let (to, from) = (destination.as_ptr(), source.as_ptr());
            // SAFETY: the caller vouches for both ranges.
            unsafe {
                call_in!(
                    &on.context,
                    hipMemcpyPeerAsync(to, here.ordinal, from, peer.ordinal, bytes, on.raw)
                )
            }
        })
    };
    if here.ordinal == peer.ordinal || !Import::is_at(transfer.source) {
        return enqueue(stream);
    }
    if Import::is_at(transfer.destination) {
        let message =
            "HIP 6 cannot copy between imports on two GPUs. Copy through a buffer of your own";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut relays = stream.relays.0.lock();
    let relay = match relays.entry(peer.ordinal) {
        Entry::Occupied(relay) => relay.into_mut(),
        Entry::Vacant(place) => place.insert(RocmStream::new(peer, Priority::Normal)?),
    };
    let follow = |later: &RocmStream, earlier: &RocmStream| {
        let reached = RocmEvent::new(&earlier.context, EventKind::Ordering)?;
        reached.record_on(earlier).and_then(|()| reached.hold_back(later))
    };
    follow(relay, stream)?;
    // Even after a failure, the stream must follow the pieces that were enqueued.
    enqueue(relay).and(follow(stream, relay))
}
