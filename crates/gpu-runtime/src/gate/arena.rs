//! The memory that captures allocate from.
//!
//! An [`Arena`] belongs to one graph, or is shared by several. Each buffer that a capture allocates
//! is a *cut* of it, whose addresses are free again when that buffer is dropped. Live cuts never
//! overlap, but a cut may lie where any graph of the arena has a temporary.
//!
//! So the arena has a *token*, an allocation with no memory, through which all of it is ordered. A
//! replay writes the token and stamps no cut, however many it has. Any other use of a cut reads the
//! token, besides using the cut as usual. The token's stamps therefore cover all work on the arena.

use std::borrow::Cow;
use std::sync::Arc;

use gpu_core::{DevicePtr, Error, ErrorKind, MemoryKind, Result};
use rustc_hash::FxHashMap;

use super::extents::{Extent, Turn};
use super::lane::{Lane, Segment, Supplier};
use crate::device::Device;
use crate::memory::{Access, Allocation, Backing, Hold};
use crate::sync::{Mutex, rank};

/// Every buffer starts at a multiple of this.
const ALIGNMENT: usize = 256;
/// How many lanes a stream looks through before its own grows, which keeps a capture linear.
const LANES_SEARCHED: usize = 8;

/// A shared arena has separate lanes for cuts up to this size. Results are mostly small and outlive
/// their capture, and one among the large temporaries would keep the next graph's from growing in place.
const LARGEST_SMALL: usize = 1 << 20;

/// The starts of cuts that have been dropped, on any thread, and are not yet free.
type Dropped = Arc<Mutex<rank::Leaf, Vec<u64>>>;

/// The scratch of one graph, or of several.
pub(crate) struct Arena {
    token: Arc<Allocation>,
    is_shared: bool,
    /// Absent while a capture has it.
    stock: Mutex<rank::Leaf, Option<Stock>>,
}

/// Graphs share their lanes, whichever streams they were captured on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LaneKey {
    pool: u64,
    /// How many of a capture's streams allocated from the pool before this lane's did.
    place: usize,
    /// Whether it is for a shared arena's small cuts.
    is_small: bool,
}

#[derive(Default)]
struct Stock {
    lanes: FxHashMap<LaneKey, Lane>,
    /// By start, the extents that are cuts.
    lent: FxHashMap<u64, (LaneKey, Extent)>,
    dropped: Dropped,
    /// Whether any capture has succeeded. Until then, one that fails leaves nothing behind.
    has_graphs: bool,
}

impl Arena {
    /// For one graph.
    pub(crate) fn private(device: &Device) -> Arc<Self> {
        Self::new(device, false)
    }

    /// For any number of graphs.
    pub(crate) fn shared(device: &Device) -> Arc<Self> {
        Self::new(device, true)
    }

    fn new(device: &Device, is_shared: bool) -> Arc<Self> {
        let token = Arc::new(Allocation::new(device, MemoryKind::Unknown, DevicePtr(0), 0));
        token.usage.add_alias(true);
        Arc::new(Self { token, is_shared, stock: Mutex::new(Some(Stock::default())) })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.token.device
    }

    /// The arena for the next capture of a graph that is in this one. Mapping memory again would be
    /// slow. Blocks are quick to get, and those of the wrong sizes would pile up if they were kept.
    pub(crate) fn for_update(self: &Arc<Self>) -> Arc<Self> {
        let has_mapped = |stock: &Stock| stock.lanes.values().any(Lane::has_mapped);
        let is_kept = self.is_shared || self.stock.lock().as_ref().is_some_and(has_mapped);
        if is_kept { self.clone() } else { Self::private(self.device()) }
    }
}

/// One capture's use of an arena.
pub(super) struct Cutter {
    arena: Arc<Arena>,
    stock: Stock,
    /// For each pool, the place of each stream's lane.
    places: FxHashMap<u64, FxHashMap<u64, usize>>,
}

impl Cutter {
    pub(super) fn new(arena: &Arc<Arena>) -> Result<Self> {
        let mut stock = arena.stock.lock().take().ok_or_else(|| {
            Error::new(ErrorKind::InvalidOperation, "another thread is capturing into this arena")
        })?;
        stock.lanes.values_mut().for_each(|lane| lane.free.forget_steps());
        Ok(Self { arena: arena.clone(), stock, places: FxHashMap::default() })
    }

    /// Whether `allocation` lies in the arena.
    pub(super) fn owns(&self, allocation: &Allocation) -> bool {
        allocation.arena.as_ref().is_some_and(|token| Arc::ptr_eq(token, &self.arena.token))
    }

    /// Ends a capture that has succeeded. Gives what the graph's replays must write, unless they have
    /// nothing to do with the arena.
    pub(super) fn finish(mut self) -> Option<Hold> {
        self.stock.has_graphs = true;
        (self.arena.is_shared || !self.places.is_empty()).then(|| {
            let mut hold = Hold::new(&self.arena.token);
            hold.note_use(true);
            hold
        })
    }

    /// Frees the cuts that have been dropped. `last_uses` gives the steps that used the one at an address.
    pub(super) fn take_back(&mut self, mut last_uses: impl FnMut(u64) -> Vec<Turn>) {
        let dropped = std::mem::take(&mut *self.stock.dropped.lock());
        for (key, extent) in dropped.iter().filter_map(|start| self.stock.lent.remove(start)) {
            let after = last_uses(extent.start);
            self.stock.lanes.entry(key).or_default().free.give(Extent { after, ..extent });
        }
    }

    /// Cuts `bytes` for `stream`. It takes another stream's memory only if it `is_followed` already in
    /// every step that used that, since it would otherwise tie two branches of the graph together.
    pub(super) fn cut(
        &mut self,
        stream: u64,
        supplier: &dyn Supplier,
        bytes: usize,
        is_followed: impl Fn(&Turn) -> bool,
    ) -> Result<(Arc<Allocation>, Extent)> {
        let (pool, token) = (supplier.pool(), &self.arena.token);
        let (size, Stock { lanes, lent, dropped, .. }) =
            (bytes.max(1).next_multiple_of(ALIGNMENT) as u64, &mut self.stock);
        let places = self.places.entry(pool).or_default();
        let next = places.len();
        let is_small = self.arena.is_shared && bytes <= LARGEST_SMALL;
        let own = LaneKey { pool, place: *places.entry(stream).or_insert(next), is_small };
        let has_room = |key: &LaneKey| {
            let fit = lanes.get(key).and_then(|lane| lane.free.best_fit(size));
            fit.is_some_and(|it| *key == own || it.after.iter().all(&is_followed))
        };
        let found = [own]
            .into_iter()
            .chain((0..LANES_SEARCHED).map(|place| LaneKey { place, ..own }))
            .find(has_room);
        let key = found.unwrap_or(own);
        let lane = lanes.entry(key).or_default();
        if found.is_none() {
            lane.grow(token, supplier, size)?;
        }
        let too_small = || Error::new(ErrorKind::Driver, "the pool gave less than was asked for");
        let extent = lane.free.take(size).ok_or_else(too_small)?;
        lent.insert(extent.start, (key, Extent { after: Vec::new(), ..extent }));
        let segments = lane.segments_of(&extent);
        let kind = segments.first().map_or(MemoryKind::Unknown, |it| it.memory.kind);
        let mut cut = Allocation::new(&token.device, kind, DevicePtr(extent.start), bytes);
        cut.place_in(token);
        Ok((cut.backed_by(Cut { segments, dropped: dropped.clone() }), extent))
    }
}

impl Drop for Cutter {
    fn drop(&mut self) {
        let stock = Some(std::mem::take(&mut self.stock)).filter(|stock| stock.has_graphs);
        *self.arena.stock.lock() = Some(stock.unwrap_or_default());
    }
}

/// A buffer's part of an arena. If it outlives the arena, it keeps only the segments that it lies in.
struct Cut {
    segments: Vec<Arc<Segment>>,
    dropped: Dropped,
}

impl Backing for Cut {
    fn release(self: Box<Self>, allocation: &Allocation) {
        // The next cut here waits only for the token's writes.
        if let Some(token) = &allocation.arena {
            token.usage.assume_written_by(&allocation.usage.pending(true));
        }
        self.dropped.lock().push(allocation.address.0);
    }

    fn whole(&self) -> Option<&Arc<Allocation>> {
        let block = &*self.segments.first()?.memory;
        // Only an exportable pool's blocks are asked for, and a cut lies within one of those.
        (self.segments.len() == 1).then_some(block)
    }
}

/// `accesses`, and a read of the token of each arena that they lie in.
pub(super) fn with_arenas<'a>(accesses: &'a [Access<'a>]) -> Cow<'a, [Access<'a>]> {
    let mut all = Cow::Borrowed(accesses);
    for token in accesses.iter().filter_map(|access| access.allocation.arena.as_ref()) {
        if all.last().is_none_or(|last| !Arc::ptr_eq(last.allocation, token)) {
            all.to_mut().push(Access { allocation: token, write: false });
        }
    }
    all
}
