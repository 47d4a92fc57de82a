//! The copies and fills that HIP cannot simply be handed.
//!
//! HIP refuses an operation that crosses from one mapping of an address range into the next. And it
//! makes the calling thread wait for the stream when no device memory is involved. A transfer says
//! what kind of memory it touches, so for most of them HIP need not be asked anything.

use std::ptr::null_mut;

use gpu_core::{DevicePtr, Fill, MemoryKind, Transfer, Transfer2d};
use hip_runtime_sys::{hipMemoryTypeHost, hipMemoryTypeManaged, hipPointerAttribute_t};

use crate::context::{Context, call_in};

/// The memory's kind, as `stated` or else as HIP knows it. Device memory stays `Unknown`, since HIP
/// does not tell a mapping from an allocation.
pub(crate) fn kind_at(context: &Context, address: DevicePtr, stated: MemoryKind) -> MemoryKind {
    if stated != MemoryKind::Unknown {
        return stated;
    }
    // If the address is no good, the operation itself will say so.
    locate(context, address).map_or(MemoryKind::Unknown, |(_, kind)| kind)
}

/// The device's address for pinned or managed memory, and its kind. `address` may be either side's.
pub(crate) fn locate(context: &Context, address: DevicePtr) -> Option<(DevicePtr, MemoryKind)> {
    let mut found = hipPointerAttribute_t::default();
    // SAFETY: HIP only looks the address up, and the other pointer is to a local.
    unsafe { call_in!(context, hipPointerGetAttributes(&mut found, address.as_ptr())) }.ok()?;
    let [host, device] = [found.hostPointer, found.devicePointer].map(|it| DevicePtr::from_ptr(it));
    match found.r#type {
        kind if kind == hipMemoryTypeManaged => Some((address, MemoryKind::Managed)),
        kind if kind == hipMemoryTypeHost && host.0 != 0 && device.0 != 0 => {
            Some((device, MemoryKind::Pinned { to_host: host.0.wrapping_sub(device.0) }))
        }
        _ => None,
    }
}

/// The same copy, with both kinds filled in as far as HIP knows them.
pub(crate) fn with_kinds(context: &Context, mut copy: Transfer) -> Transfer {
    copy.source_kind = kind_at(context, copy.source, copy.source_kind);
    copy.destination_kind = kind_at(context, copy.destination, copy.destination_kind);
    copy
}

/// Knows where mappings end.
pub(crate) trait Mappings {
    /// The bytes from `address` to the end of its mapping or allocation, if it is in one.
    fn rest_of_mapping(&self, address: DevicePtr) -> Option<usize>;

    /// The most bytes from `address` on that HIP takes in one operation. It is never 0.
    fn room(&self, address: DevicePtr, kind: MemoryKind) -> usize {
        let may_be_mapped = matches!(kind, MemoryKind::Mapped | MemoryKind::Unknown);
        let rest = may_be_mapped.then(|| self.rest_of_mapping(address)).flatten();
        rest.filter(|&rest| rest > 0).unwrap_or(usize::MAX)
    }

    /// The copy in pieces that cross no mapping's end.
    fn split_copy(&self, mut rest: Transfer) -> impl Iterator<Item = Transfer> {
        std::iter::from_fn(move || {
            let mut piece = Some(rest).filter(|rest| rest.bytes > 0)?;
            piece.bytes = (rest.bytes.min(self.room(rest.source, rest.source_kind)))
                .min(self.room(rest.destination, rest.destination_kind));
            rest.source = rest.source.offset(piece.bytes);
            rest.destination = rest.destination.offset(piece.bytes);
            rest.bytes -= piece.bytes;
            Some(piece)
        })
    }

    /// The fill in pieces that cross no mapping's end.
    fn split_fill(&self, mut rest: Fill) -> impl Iterator<Item = Fill> {
        std::iter::from_fn(move || {
            let (mut piece, size) =
                (Some(rest).filter(|rest| rest.count > 0)?, rest.pattern.size());
            piece.count = rest.count.min(self.room(rest.destination, rest.kind).div_ceil(size));
            rest.destination = rest.destination.offset(piece.count * size);
            rest.count -= piece.count;
            Some(piece)
        })
    }

    /// Whether the rows reach past a mapping's end, so that they must be copied one by one.
    fn is_crossed_by(&self, copy: &Transfer2d) -> bool {
        let Transfer2d { row, rows, source_pitch, destination_pitch, .. } = *copy;
        let span =
            |pitch: usize| pitch.saturating_mul(rows.saturating_sub(1)).saturating_add(row.bytes);
        span(source_pitch) > self.room(row.source, row.source_kind)
            || span(destination_pitch) > self.room(row.destination, row.destination_kind)
    }
}

impl Mappings for Context {
    fn rest_of_mapping(&self, address: DevicePtr) -> Option<usize> {
        let (mut start, mut bytes) = (null_mut(), 0);
        // SAFETY: HIP only looks the address up, and the other pointers are to locals.
        unsafe { call_in!(self, hipMemGetAddressRange(&mut start, &mut bytes, address.as_ptr())) }
            .ok()?;
        bytes.checked_sub(address.0.checked_sub(DevicePtr::from_ptr(start).0)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::Pattern;

    use super::*;

    /// A mapping ends at every hundredth address.
    struct Hundreds;

    impl Mappings for Hundreds {
        fn rest_of_mapping(&self, address: DevicePtr) -> Option<usize> {
            Some(100 - address.0 as usize % 100)
        }
    }

    fn copy(bytes: usize, kinds: [MemoryKind; 2]) -> Transfer {
        let mut copy = Transfer::new(DevicePtr(150), DevicePtr(1020), bytes);
        [copy.source_kind, copy.destination_kind] = kinds;
        copy
    }

    #[test]
    fn work_is_cut_at_the_end_of_every_mapping_on_either_side() {
        let pieces = Hundreds.split_copy(copy(140, [MemoryKind::Mapped, MemoryKind::Unknown]));
        let pieces = pieces.map(|piece| (piece.source.0, piece.destination.0, piece.bytes));
        assert!(pieces.eq([(150, 1020, 50), (200, 1070, 30), (230, 1100, 60)]));
        let fill = Hundreds.split_fill(Fill::new(DevicePtr(192), Pattern::U32(0), 5));
        assert!(fill.map(|piece| (piece.destination.0, piece.count)).eq([(192, 2), (200, 3)]));
        let rows = |rows| Transfer2d::new(copy(1, [MemoryKind::Mapped; 2]), rows, 10, 1);
        assert_eq!([5, 6].map(|count| Hundreds.is_crossed_by(&rows(count))), [false, true]);
    }

    #[test]
    fn other_memory_is_not_cut_and_pieces_keep_their_kinds() {
        let kinds = [MemoryKind::Pinned { to_host: 8 }, MemoryKind::Mapped];
        let pieces = Hundreds.split_copy(copy(140, kinds));
        let pieces = pieces.map(|piece| (piece.bytes, [piece.source_kind, piece.destination_kind]));
        assert!(pieces.eq([(80, kinds), (60, kinds)]));
    }
}
