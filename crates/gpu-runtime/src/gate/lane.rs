//! The memory behind one stream's share of an arena.
//!
//! A buffer's address is fixed when it is allocated, long before the capture's peak is known. Blocks
//! of a pool cannot be joined, so ever larger temporaries would cost their sum. So past its first
//! few blocks, a lane reserves addresses and maps memory at their end, where a free range can grow.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use gpu_core::{AddressRange, Capability, ErrorKind, MemoryKind, Result};

use super::extents::{Extent, Extents};
use crate::memory::{Allocation, Owner};
use crate::process::{self, Raw};
use crate::progress::Cost;

/// How much a lane takes from its pool before it maps memory, which is slow and comes in granules.
const MOST_FROM_POOL: u64 = 1 << 20;
/// A range has room for this much, or for [`ROOM_FACTOR`] times the buffer that it is made for.
const ROOM_BYTES: u64 = 16 << 30;
const ROOM_FACTOR: u64 = 16;

/// Counts as a pool's live memory until it is dropped.
pub(crate) type Receipt = Box<dyn Send + Sync>;

/// The pool that a stream's scratch comes from, or is counted against.
pub(crate) trait Supplier {
    /// Names the pool.
    fn pool(&self) -> u64;

    /// Whether other memory may stand in for the pool's own.
    fn may_map(&self) -> bool;

    /// A block of at least `bytes`.
    fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>>;

    /// Calls `map`, which takes `bytes` of the device's memory, within the pool's limit.
    fn map(&self, bytes: usize, map: &dyn Fn() -> Result<()>) -> Result<Receipt>;
}

/// A pool's block or one mapping, which goes back when its arena and the buffers in it have gone.
pub(super) struct Segment {
    pub(super) memory: ManuallyDrop<Arc<Allocation>>,
    /// The arena's, which has the stamps of all work on the memory.
    token: Arc<Allocation>,
    _receipt: Option<Receipt>,
}

impl Segment {
    fn new(memory: Arc<Allocation>, token: &Arc<Allocation>, receipt: Option<Receipt>) -> Self {
        Self { memory: ManuallyDrop::new(memory), token: token.clone(), _receipt: receipt }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if !process::stopped() {
            self.memory.usage.absorb(&self.token.usage);
            // SAFETY: taken once, here.
            Allocation::release(unsafe { ManuallyDrop::take(&mut self.memory) });
        }
    }
}

type SharedRange = Arc<Raw<Box<dyn AddressRange>>>;

/// Reserved addresses, of which the first `mapped` bytes have memory.
struct Range {
    raw: SharedRange,
    bytes: u64,
    mapped: u64,
}

struct Mapping {
    range: SharedRange,
    offset: usize,
    bytes: usize,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !process::stopped()
            // SAFETY: this is one whole mapping, which was retired after its work.
            && let Err(error) = unsafe { self.range.unmap(self.offset, self.bytes) }
        {
            tracing::warn!(%error, "cannot unmap a graph's scratch");
        }
    }
}

/// The scratch that one stream of a capture draws on first, so that branches stay independent.
#[derive(Default)]
pub(super) struct Lane {
    pub(super) free: Extents,
    range: Option<Range>,
    /// By address.
    segments: BTreeMap<u64, Arc<Segment>>,
    from_pool: u64,
}

impl Lane {
    pub(super) fn has_mapped(&self) -> bool {
        self.range.is_some()
    }

    /// The segments that `extent` lies in.
    pub(super) fn segments_of(&self, extent: &Extent) -> Vec<Arc<Segment>> {
        let below = self.segments.range(..extent.end()).rev();
        let within = below.take_while(|(start, it)| *start + it.memory.bytes as u64 > extent.start);
        within.map(|(_, segment)| segment.clone()).collect()
    }

    /// Adds memory, so that a free extent holds `bytes`.
    pub(super) fn grow(
        &mut self,
        token: &Arc<Allocation>,
        supplier: &dyn Supplier,
        bytes: u64,
    ) -> Result<()> {
        let should_map = self.from_pool + bytes > MOST_FROM_POOL
            && bytes <= token.device.info().total_memory
            && token.device.has(Capability::VirtualMemory)
            && supplier.may_map();
        match should_map.then(|| self.map(token, supplier, bytes)) {
            Some(Ok(true)) => return Ok(()),
            Some(Err(error)) if error.kind() != ErrorKind::OutOfMemory => return Err(error),
            // The pool may have room that is less than a granule, or lies between its live blocks.
            _ => {}
        }
        let block = supplier.allocate(bytes as usize)?;
        token.usage.assume_written_by(&block.usage.pending(true));
        self.from_pool += block.bytes as u64;
        self.add(block.address.0, Segment::new(block, token, None));
        Ok(())
    }

    /// Maps what the free end of the range lacks for `bytes`. Says whether there were addresses.
    fn map(
        &mut self,
        token: &Arc<Allocation>,
        supplier: &dyn Supplier,
        bytes: u64,
    ) -> Result<bool> {
        let device = &token.device;
        let granule = device.info().limits.virtual_memory_granule.max(1) as u64;
        let lack = |range: &Range| {
            let base = range.raw.address().0;
            let free = self.free.ending_at(base, base + range.mapped).map_or(0, |it| it.bytes);
            (bytes - free).next_multiple_of(granule)
        };
        let range = match &mut self.range {
            Some(range) if range.mapped + lack(range) <= range.bytes => range,
            full => {
                let room = bytes.saturating_mul(ROOM_FACTOR).max(ROOM_BYTES);
                let room = room.min(device.info().total_memory).next_multiple_of(granule);
                match device.context().raw.reserve_addresses(room as usize) {
                    Ok(raw) => {
                        full.insert(Range { raw: Arc::new(Raw::new(raw)), bytes: room, mapped: 0 })
                    }
                    Err(error) => {
                        tracing::debug!(%error, "a graph's scratch will be blocks of its pool");
                        return Ok(false);
                    }
                }
            }
        };
        let (base, offset, bytes) =
            (range.raw.address(), range.mapped as usize, lack(range) as usize);
        // SAFETY: the part is within the range, and beyond every mapping.
        let receipt = supplier.map(bytes, &|| unsafe { range.raw.map(offset, bytes) })?;
        range.mapped += bytes as u64;
        let mapping = Mapping { range: range.raw.clone(), offset, bytes };
        let memory = Allocation::new(device, MemoryKind::Mapped, base.offset(offset), bytes)
            .backed_by(Owner(mapping, Cost::Stalls(bytes)));
        self.add(base.0, Segment::new(memory, token, Some(receipt)));
        Ok(true)
    }

    fn add(&mut self, base: u64, segment: Segment) {
        let (start, bytes) = (segment.memory.address.0, segment.memory.bytes as u64);
        self.segments.insert(start, Arc::new(segment));
        self.free.give(Extent { start, bytes, base, after: Vec::new() });
    }
}
