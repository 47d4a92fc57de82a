//! Blocks that split and merge, shared by all the streams of a pool.

use std::sync::Arc;

use gpu_core::Result;
use rustc_hash::FxHashMap;

use super::extents::{Extent, Extents, NOBODY};
use super::supply::Supply;
use crate::progress::{Context, Cost, Progress, Stamp, Stamps, Timeline};

/// How many of one stream's extents are searched for an idle margin.
const MOST_PROBES: usize = 8;
/// Rather than grow this far above the most that it has given out, a heap maps the chunks of its holes
/// again where they are needed. It is a share of that, or for small heaps a fixed amount.
const SPARE_SHARE: u64 = 4;
const SPARE_BYTES: u64 = 64 << 20;
/// Plain chunks cannot be joined, so those that fit no request go back past this size together.
const SPARE_PLAIN_BYTES: u64 = 256 << 20;

/// Memory that is handed out best fit first, with no driver call unless it must grow.
///
/// A freed block keeps the stream that used it last as its *owner*, which can have it again at once.
/// Other streams can have it once that work has finished, and they ask only when nothing else fits.
pub(super) struct Heap {
    free: Extents,
    /// By id, every timeline that owns a free extent, and some that no longer do.
    owners: FxHashMap<u64, Owner>,
    pub(super) supply: Supply,
    /// The bytes of the blocks that are given out.
    used: u64,
    /// The most that `used` has been when the heap had to grow, which is when the caches are empty.
    peak_used: u64,
}

struct Owner {
    timeline: Arc<Timeline>,
    /// No extent of its has an earlier count, or a later one.
    counts: (u64, u64),
}

impl Heap {
    pub(super) fn new(supply: Supply) -> Self {
        Self {
            free: Extents::default(),
            owners: FxHashMap::default(),
            supply,
            used: 0,
            peak_used: 0,
        }
    }

    /// A block that `timeline` can use with no wait, if the heap has one.
    pub(super) fn take(&mut self, timeline: &Timeline, bytes: u64) -> Option<Extent> {
        let block = self.best_fit(timeline, bytes).or_else(|| {
            self.release_finished(timeline.id);
            self.best_fit(timeline, bytes).or_else(|| self.take_margin(bytes))
        })?;
        Some(self.give_out(block))
    }

    fn best_fit(&mut self, timeline: &Timeline, bytes: u64) -> Option<Extent> {
        match self.supply.is_plain() {
            true => self.free.take_among(timeline.id, bytes, |it| self.supply.suits(it, bytes)),
            false => self.free.take(timeline.id, bytes),
        }
    }

    /// A block from any chunk, for when the device has no more.
    pub(super) fn take_any(&mut self, timeline: &Timeline, bytes: u64) -> Option<Extent> {
        self.free.take(timeline.id, bytes).map(|block| self.give_out(block))
    }

    fn give_out(&mut self, block: Extent) -> Extent {
        self.used += block.bytes();
        block
    }

    fn take_margin(&mut self, bytes: u64) -> Option<Extent> {
        let mut extents =
            self.owners.keys().flat_map(|&it| self.free.of(it, bytes).take(MOST_PROBES));
        let (start, range) = extents.find_map(|extent| {
            self.supply.suits(extent, bytes).then_some(())?;
            let [before, after] = extent.margins();
            let from_start = before.start..before.start + bytes;
            let from_end = after.end - bytes..after.end;
            let first = Some(from_start).filter(|it| it.end <= before.end);
            Some((
                extent.range.start,
                first.or(Some(from_end).filter(|it| it.start >= after.start))?,
            ))
        })?;
        drop(extents);
        self.free.cut(start, range)
    }

    /// [`take`](Self::take), with more memory from the device if need be, but at most `most` reserved.
    pub(super) fn take_or_grow(
        &mut self,
        timeline: &Arc<Timeline>,
        bytes: u64,
        most: u64,
    ) -> Result<Extent> {
        // New memory merges into the extent before it, which the next round finds.
        loop {
            if let Some(block) = self.best_fit(timeline, bytes) {
                return Ok(self.give_out(block));
            }
            self.peak_used = self.peak_used.max(self.used + bytes);
            let peak = self.peak_used;
            let spare = match self.supply.is_plain() {
                true => SPARE_PLAIN_BYTES,
                false => SPARE_BYTES.max(peak / SPARE_SHARE),
            };
            self.trim(&timeline.context, peak + spare - bytes)?;
            self.note_owner(timeline, 0);
            self.supply.grow(&timeline.context, &mut self.free, (timeline.id, bytes), most)?;
        }
    }

    /// Takes back a block that nothing uses after `last_use`.
    pub(super) fn put(&mut self, block: Extent, last_use: Option<&Stamp>) {
        self.used -= block.bytes();
        self.insert(block, last_use);
    }

    fn insert(&mut self, block: Extent, last_use: Option<&Stamp>) {
        let block = Extent::idle(block.range, block.span);
        let Some(&Stamp { ref timeline, count }) = last_use else { return self.free.insert(block) };
        self.note_owner(timeline, count);
        self.free.insert(block.used_by(timeline.id, count));
    }

    fn note_owner(&mut self, timeline: &Arc<Timeline>, count: u64) {
        if !self.owners.contains_key(&timeline.id) && self.owners.len() == self.owners.capacity() {
            self.owners.retain(|&id, _| self.free.of(id, 0).next().is_some());
            self.owners.reserve(self.owners.len());
        }
        let owner = || Owner { timeline: timeline.clone(), counts: (count, count) };
        let counts = &mut self.owners.entry(timeline.id).or_insert_with(owner).counts;
        *counts = (counts.0.min(count), counts.1.max(count));
    }

    /// Makes idle whatever the streams other than `except` have finished with.
    fn release_finished(&mut self, except: u64) {
        self.owners.retain(|&id, Owner { timeline, counts }| {
            let has_finished = |count| timeline.poll(count).unwrap_or(false);
            if id == except || !(has_finished(counts.1) || has_finished(counts.0)) {
                return true;
            }
            for extent in self.free.extract(id, 0, |it| timeline.is_known_finished(it.count)) {
                self.free.insert(Extent::idle(extent.range, extent.span));
            }
            self.free.of(id, 0).map(|it| it.count).min().map(|first| counts.0 = first).is_some()
        });
    }

    /// The work that may be using its free memory.
    pub(super) fn pending(&self) -> Stamps {
        self.owners.values().map(|owner| owner.timeline.at(owner.counts.1)).collect()
    }

    /// Gives `heir` the extents whose work `waited` covers, since it comes after all of that.
    pub(super) fn hand_over(&mut self, waited: &Stamps, heir: &Stamp) {
        for Stamp { timeline, count } in
            waited.iter().filter(|it| it.timeline.id != heir.timeline.id)
        {
            for extent in self.free.extract(timeline.id, 0, |extent| extent.count <= *count) {
                self.insert(extent, Some(heir));
            }
        }
    }

    /// Gives idle chunks back to the device until at most `keep` bytes are reserved, if it can.
    pub(super) fn trim(&mut self, context: &Arc<Context>, keep: u64) -> Result<()> {
        if self.supply.reserved <= keep {
            return Ok(());
        }
        self.release_finished(NOBODY);
        let smallest = if self.supply.is_plain() { 0 } else { self.supply.unit() };
        let owners = self.owners.keys().copied().chain([NOBODY]);
        let mut extents: Vec<_> =
            owners.flat_map(|it| self.free.extract(it, smallest, |_| true)).collect();
        // The smallest holes first, since they fit the fewest requests.
        extents.sort_unstable_by_key(|extent| (extent.bytes(), extent.range.start));
        let mut result = Ok(());
        for mut rest in extents {
            for margin in rest.margins().into_iter().rev() {
                while result.is_ok()
                    && self.supply.reserved > keep
                    && let Some(chunk) =
                        self.supply.last_chunk_in(margin.start..margin.end.min(rest.range.end))
                {
                    self.free.insert(rest.part(chunk.end..rest.range.end));
                    rest = rest.part(rest.range.start..chunk.start);
                    // SAFETY: it was free and idle. After a failure it is in no list, and so stays unused.
                    result =
                        unsafe { self.supply.release(context, Extent::idle(chunk, rest.span)) };
                }
            }
            self.free.insert(rest);
        }
        result
    }

    /// Gives all its memory back, once the work that uses it has finished.
    pub(super) fn retire(self, context: &Arc<Context>) {
        if self.supply.peak_reserved == 0 && self.supply.is_plain() {
            return;
        }
        let cost = match self.supply.is_plain() {
            true => Cost::Stalls(self.supply.reserved as usize),
            false => Cost::Free,
        };
        context.retire(self.pending(), cost, self.supply);
    }
}
