//! Where a heap gets its memory, in *chunks* that can each go back to the device alone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gpu_core::{AddressRange, Capability, Error, ErrorKind, Memory, MemoryKind, Result, Sharing};

use super::extents::{Extent, Extents, NOBODY};
use crate::progress::{Context, Cost, Stamps};

/// A plain allocation is a multiple of this, unless memory is too short for that.
const PLAIN_UNIT: u64 = 2 << 20;
/// A chunk goes back only when all of it is free, so smaller ones waste less, but each takes a call.
const LARGEST_MAPPING: u64 = 32 << 20;
/// A plain chunk that is larger than a mapping takes no block of less than one part in so many.
const SMALLEST_SHARE: u64 = 64;
/// A heap's first range is this small, so that a device has addresses for many heaps.
const FIRST_RANGE: u64 = 256 << 20;

/// A heap's chunks.
///
/// With virtual memory they are mapped side by side in a few large ranges. A block can then lie across
/// chunks, and the chunks of a hole can be mapped again where they are needed. Otherwise each chunk is
/// a plain allocation, and a span of its own.
pub(super) struct Supply {
    /// The unit of mapping, or `None` for plain allocations.
    granule: Option<u64>,
    /// By first address.
    chunks: BTreeMap<u64, Chunk>,
    ranges: BTreeMap<u64, Box<dyn AddressRange>>,
    /// The parts of `ranges` that have no chunk.
    unmapped: Extents,
    pub(super) reserved: u64,
    pub(super) peak_reserved: u64,
}

struct Chunk {
    bytes: u64,
    /// Absent for a mapping.
    memory: Option<Box<dyn Memory>>,
    /// Whether the user reserved it, for blocks of any size.
    is_for_all: bool,
}

impl Supply {
    pub(super) fn plain() -> Self {
        let (chunks, ranges, unmapped) = Default::default();
        Self { granule: None, chunks, ranges, unmapped, reserved: 0, peak_reserved: 0 }
    }

    /// `None` on a device whose virtual memory is missing, or not fit for every buffer.
    pub(super) fn mapped(context: &Context) -> Option<Self> {
        let granule = context.info.limits.virtual_memory_granule as u64;
        (context.has(Capability::VirtualMemory)
            && granule > 0
            && context.raw.mappings_are_seamless())
        .then(|| Self { granule: Some(granule), ..Self::plain() })
    }

    pub(super) fn is_plain(&self) -> bool {
        self.granule.is_none()
    }

    pub(super) fn kind(&self) -> MemoryKind {
        if self.is_plain() { MemoryKind::Device } else { MemoryKind::Mapped }
    }

    /// Whether a block of `bytes` should be cut from `extent`. A plain chunk goes back only as a whole,
    /// so one small block could keep most of the device from being used for anything larger.
    pub(super) fn suits(&self, extent: &Extent, bytes: u64) -> bool {
        let chunk = self.is_plain().then(|| self.chunks.get(&extent.span)).flatten();
        chunk.is_none_or(|it| {
            it.is_for_all || it.bytes <= LARGEST_MAPPING.max(bytes * SMALLEST_SHARE)
        })
    }

    /// Lets the chunk that `block` lies in suit every size.
    pub(super) fn open_to_all(&mut self, block: &Extent) {
        self.chunks.entry(block.span).and_modify(|chunk| chunk.is_for_all = true);
    }

    /// The size that chunks are multiples of.
    pub(super) fn unit(&self) -> u64 {
        self.granule.unwrap_or(PLAIN_UNIT)
    }

    /// Adds chunks to `free`, so that `owner` can take `bytes`. They are its own, or they would merge
    /// into another's extent. It fails rather than have more than `most` reserved.
    /// What was added before a failure stays.
    pub(super) fn grow(
        &mut self,
        context: &Context,
        free: &mut Extents,
        (owner, bytes): (u64, u64),
        most: u64,
    ) -> Result<()> {
        let room = most.saturating_sub(self.reserved);
        let Some(granule) = self.granule else {
            let allocate = |bytes: u64| {
                within(bytes, room, most)?;
                Ok::<_, Error>((context.raw.allocate(bytes as usize, Sharing::Private)?, bytes))
            };
            let (memory, bytes) = match allocate(bytes.next_multiple_of(PLAIN_UNIT)) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory => allocate(bytes)?,
                result => result?,
            };
            let start = memory.address().0;
            self.add(
                free,
                Extent::idle(start..start + bytes, start).used_by(owner, 0),
                Some(memory),
            );
            return Ok(());
        };
        let (gap, missing) = match self.best_gap(free, owner, bytes, granule) {
            Some(found) => found,
            None => {
                let missing = bytes.next_multiple_of(granule);
                within(missing, room, most)?;
                (self.add_range(context, missing, granule)?, missing)
            }
        };
        within(missing, room, most)?;
        let step = LARGEST_MAPPING.next_multiple_of(granule);
        // Otherwise we would take all free memory, chunk by chunk, before we gave up.
        if missing > step && missing > context.raw.memory_info()?.free {
            return Err(Error::new(ErrorKind::OutOfMemory, "the device has too little free"));
        }
        let end = gap.range.start + missing;
        for start in (gap.range.start..end).step_by(step as usize) {
            let chunk = start..end.min(start + step);
            let (offset, bytes) = ((start - gap.span) as usize, (chunk.end - start) as usize);
            // SAFETY: the part lies in a gap of this range.
            unsafe { self.ranges[&gap.span].map(offset, bytes)? };
            self.unmapped.cut(start, chunk.clone());
            self.add(free, Extent::idle(chunk, gap.span).used_by(owner, 0), None);
        }
        Ok(())
    }

    /// The gap in which the least must be mapped, counting the free memory before it, and how much.
    fn best_gap(&self, free: &Extents, owner: u64, bytes: u64, unit: u64) -> Option<(Extent, u64)> {
        let missing = |gap: &Extent| {
            let before = free.ending_at(gap.range.start, &gap.clone().used_by(owner, 0));
            bytes.saturating_sub(before.map_or(0, Extent::bytes)).next_multiple_of(unit)
        };
        let gaps = self.unmapped.of(NOBODY, 0).map(|gap| (gap.clone(), missing(gap)));
        gaps.filter(|(gap, missing)| gap.bytes() >= *missing).min_by_key(|(_, missing)| *missing)
    }

    fn add_range(&mut self, context: &Context, least: u64, granule: u64) -> Result<Extent> {
        let usual = if self.ranges.is_empty() { FIRST_RANGE } else { context.info.total_memory };
        let reserve =
            |bytes: u64| context.raw.reserve_addresses(bytes as usize).map(|it| (it, bytes));
        let (range, bytes) = match reserve(least.max(usual / granule * granule)) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => reserve(least)?,
            result => result?,
        };
        let start = range.address().0;
        self.ranges.insert(start, range);
        let gap = Extent::idle(start..start + bytes, start);
        self.unmapped.insert(gap.clone());
        Ok(gap)
    }

    fn add(&mut self, free: &mut Extents, chunk: Extent, memory: Option<Box<dyn Memory>>) {
        self.chunks
            .insert(chunk.range.start, Chunk { bytes: chunk.bytes(), memory, is_for_all: false });
        self.reserved += chunk.bytes();
        self.peak_reserved = self.peak_reserved.max(self.reserved);
        free.insert(chunk);
    }

    /// The last chunk that lies wholly within `range`.
    pub(super) fn last_chunk_in(&self, range: Range<u64>) -> Option<Range<u64>> {
        let chunks = self
            .chunks
            .range(range.start..range.end.max(range.start))
            .map(|(&start, it)| start..start + it.bytes);
        chunks.rev().find(|chunk| chunk.end <= range.end)
    }

    /// Gives a chunk back. Freeing a plain one stalls the device, so that is left to the reclaimer.
    ///
    /// # Safety
    ///
    /// No block has it, and no unfinished work uses it.
    pub(super) unsafe fn release(&mut self, context: &Arc<Context>, chunk: Extent) -> Result<()> {
        if let Some(range) = self.ranges.get(&chunk.span) {
            let offset = (chunk.range.start - chunk.span) as usize;
            // SAFETY: the chunk is one mapping, which the caller says is unused.
            unsafe { range.unmap(offset, chunk.bytes() as usize)? };
            self.unmapped.insert(chunk.clone());
        }
        self.reserved -= chunk.bytes();
        if let Some(Chunk { bytes, memory: Some(memory), .. }) =
            self.chunks.remove(&chunk.range.start)
        {
            context.retire(Stamps::default(), Cost::Stalls(bytes as usize), memory);
        }
        Ok(())
    }
}

fn within(bytes: u64, room: u64, most: u64) -> Result<()> {
    let message = || format!("the pool would have more than {most} bytes reserved");
    if bytes <= room { Ok(()) } else { Err(Error::new(ErrorKind::OutOfMemory, message())) }
}
