//! The memory that HIP's copies and fills cannot simply be handed.
//!
//! HIP refuses an operation that crosses from one mapping of an address range into the next. And it
//! makes the calling thread wait for the stream when no device memory is involved.

use std::collections::BTreeMap;

use gpu_core::{DevicePtr, Fill, Transfer, Transfer2d};
use parking_lot::RwLock;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// One mapping of an address range.
    Mapping,
    /// Pinned or registered memory, which starts at this address for the host.
    Host(DevicePtr),
    Managed,
}

/// Each region's size and kind, by its start. All devices share one address space.
static REGIONS: RwLock<BTreeMap<DevicePtr, (usize, Kind)>> = RwLock::new(BTreeMap::new());

/// Keeps a region known. It must be dropped before the addresses can be used again.
pub(crate) struct Region(DevicePtr);

impl Region {
    pub(crate) fn new(start: DevicePtr, bytes: usize, kind: Kind) -> Self {
        REGIONS.write().insert(start, (bytes, kind));
        Self(start)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        REGIONS.write().remove(&self.0);
    }
}

/// The kind of the region around `address`, how far into it that is, and the bytes after it.
fn find(address: DevicePtr) -> Option<(Kind, usize, usize)> {
    let (start, (bytes, kind)) =
        REGIONS.read().range(..=address).next_back().map(|(&s, &r)| (s, r))?;
    let offset = (address.0 - start.0) as usize;
    (offset < bytes).then(|| (kind, offset, bytes - offset))
}

/// Where the host finds `address`, if that is in pinned or registered memory.
pub(crate) fn pinned(address: DevicePtr) -> Option<DevicePtr> {
    match find(address)? {
        (Kind::Host(start), offset, _) => Some(start.offset(offset)),
        _ => None,
    }
}

/// The same copy at the host's addresses, if neither side is device memory.
pub(crate) fn on_host(transfer: Transfer) -> Option<Transfer> {
    let for_host = |address| match find(address)? {
        (Kind::Host(start), offset, _) => Some(start.offset(offset)),
        (Kind::Managed, ..) => Some(address),
        (Kind::Mapping, ..) => None,
    };
    Some(Transfer::new(for_host(transfer.source)?, for_host(transfer.destination)?, transfer.bytes))
}

/// The most bytes from `address` on that HIP takes in one operation.
fn room(address: DevicePtr) -> usize {
    match find(address) {
        Some((Kind::Mapping, _, rest)) => rest,
        _ => usize::MAX,
    }
}

/// The copy in pieces that cross no mapping's end.
pub(crate) fn split_copy(mut rest: Transfer) -> impl Iterator<Item = Transfer> {
    std::iter::from_fn(move || {
        let Transfer { source, destination, bytes, .. } =
            Some(rest).filter(|rest| rest.bytes > 0)?;
        let piece = bytes.min(room(source)).min(room(destination));
        rest = Transfer::new(source.offset(piece), destination.offset(piece), bytes - piece);
        Some(Transfer::new(source, destination, piece))
    })
}

/// The fill in pieces that cross no mapping's end.
pub(crate) fn split_fill(mut rest: Fill) -> impl Iterator<Item = Fill> {
    std::iter::from_fn(move || {
        let Fill { destination, pattern, count, .. } = Some(rest).filter(|rest| rest.count > 0)?;
        let piece = count.min(room(destination).div_ceil(pattern.size()));
        rest = Fill::new(destination.offset(piece * pattern.size()), pattern, count - piece);
        Some(Fill::new(destination, pattern, piece))
    })
}

/// Whether the rows reach past a mapping's end, so that they must be copied one by one.
pub(crate) fn crosses_mappings(copy: &Transfer2d) -> bool {
    let span = |pitch: usize| pitch.saturating_mul(copy.rows);
    span(copy.source_pitch) > room(copy.row.source)
        || span(copy.destination_pitch) > room(copy.row.destination)
}

#[cfg(test)]
mod tests {
    use gpu_core::Pattern;

    use super::*;

    #[test]
    fn work_is_cut_at_the_end_of_every_mapping_on_either_side() {
        let at = DevicePtr;
        let regions =
            [100, 200, 1000, 1100].map(|start| Region::new(at(start), 100, Kind::Mapping));
        let copy = Transfer::new(at(150), at(1020), 140);
        let sizes =
            || split_copy(copy).map(|piece| (piece.source.0, piece.destination.0, piece.bytes));
        assert!(sizes().eq([(150, 1020, 50), (200, 1070, 30), (230, 1100, 60)]));
        let fill = split_fill(Fill::new(at(192), Pattern::U32(0), 5));
        assert!(fill.map(|piece| (piece.destination.0, piece.count)).eq([(192, 2), (200, 3)]));
        let rows = |rows| Transfer2d::new(Transfer::new(at(150), at(9000), 1), rows, 10, 1);
        assert!(!crosses_mappings(&rows(5)) && crosses_mappings(&rows(6)));
        drop(regions);
        assert!(sizes().eq([(150, 1020, 140)]));
    }

    #[test]
    fn only_a_copy_with_no_device_memory_is_the_hosts() {
        let at = DevicePtr;
        let _pinned = Region::new(at(5000), 100, Kind::Host(at(70_000)));
        let _managed = Region::new(at(6000), 100, Kind::Managed);
        let copy = |from, to| Transfer::new(at(from), at(to), 8);
        assert_eq!(on_host(copy(5010, 6020)), Some(copy(70_010, 6020)));
        assert_eq!(on_host(copy(5010, 6100)), None);
        assert_eq!([5001, 6001].map(|address| pinned(at(address))), [Some(at(70_001)), None]);
    }
}
