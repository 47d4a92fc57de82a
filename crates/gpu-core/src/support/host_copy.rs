//! Copies that touch no device memory.

use crate::{Result, Stream, Transfer, Transfer2d};

/// Enqueues `rows` as a host function, if both ends are of a [kind](crate::MemoryKind) that the
/// host can reach. Otherwise it enqueues nothing, and gives `None`.
///
/// Given such a copy, CUDA and HIP block the caller until the stream is idle.
///
/// # Safety
///
/// The rule of [`Stream`]'s methods, and the host may touch both ends while the stream runs.
pub unsafe fn copy_on_host(stream: &dyn Stream, mut rows: Transfer2d) -> Option<Result<()>> {
    let Transfer { source, destination, source_kind, destination_kind, .. } = rows.row;
    rows.row.source = source_kind.host_address(source)?;
    rows.row.destination = destination_kind.host_address(destination)?;
    Some(stream.host_function(Box::new(move || {
        for row in rows.each_row() {
            // SAFETY: the caller vouched for every row, and these are the host's addresses.
            unsafe { row.destination.as_ptr::<u8>().copy_from(row.source.as_ptr(), row.bytes) };
        }
    })))
}
