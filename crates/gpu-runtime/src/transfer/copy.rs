use std::borrow::Cow;

use bytemuck::Pod;
use gpu_core::{BlockCopy, Blocks, Error, ErrorKind, Result, Transfer2d};

use super::download::zeroes;
use super::upload::write_bytes;
use super::{check_lengths, read_bytes};
use crate::gate::Command;
use crate::memory::{Access, Region, View, ViewMut};
use crate::stream::Stream;

/// The most that a copy between unconnected devices holds in host memory at once.
const PEER_STAGING_BYTES: usize = 32 << 20;

/// The shape of a [`Stream::copy_2d`], in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// How many rows.
    pub count: usize,
    /// The length of each.
    pub width: usize,
    /// From one source row's start to the next; at least `width`.
    pub source_stride: usize,
    /// From one destination row's start to the next; at least `width`.
    pub destination_stride: usize,
}

/// The accesses of a copy between two regions, if `stream` can make it.
fn accesses<'a>(stream: &Stream, from: Region<'a>, to: Region<'a>) -> Result<[Access<'a>; 2]> {
    let accesses = [from.read(), to.write()];
    stream.gate().check_owns(&accesses)?;
    // Borrows rule this out, except for a shared buffer, a module's variable or an import.
    let end = |region: Region<'_>| region.address.offset(region.bytes);
    if from.address.max(to.address) < end(from).min(end(to)) {
        let message = "the source and the destination overlap. To copy within one buffer, use \
                       `copy_within` or `copy_batch_within`";
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(accesses)
}

/// The elements up to the end of the last of `count` rows.
fn span<T: Pod>(
    view: View<'_, T>,
    count: usize,
    width: usize,
    stride: usize,
) -> Result<Region<'_>> {
    Ok(view.slice(..(count - 1).saturating_mul(stride).saturating_add(width))?.region())
}

/// Those `blocks` that are not empty, if all lie within a source and a destination of these lengths.
pub(super) fn checked_blocks(
    blocks: &[BlockCopy],
    source: usize,
    destination: usize,
) -> Result<Cow<'_, [BlockCopy]>> {
    let fits = |start: usize, len, room: usize| start <= room && len <= room - start;
    let is_usual = |it: &BlockCopy| {
        it.len > 0 && fits(it.source, it.len, source) && fits(it.destination, it.len, destination)
    };
    // The device waits while this runs, so the usual batch takes one pass and is not copied.
    if blocks.iter().all(is_usual) {
        return Ok(Cow::Borrowed(blocks));
    }
    for (index, block) in blocks.iter().enumerate() {
        let ends =
            [("source", block.source, source), ("destination", block.destination, destination)];
        if let Some((end, _, room)) = ends.iter().find(|it| !fits(it.1, block.len, it.2)) {
            let message = format!(
                "block {index}, {block:?}, does not lie within the {end}'s {room} elements"
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
    }
    Ok(blocks.iter().copied().filter(|block| block.len > 0).collect())
}

/// # Between buffers
impl Stream {
    /// Copies between buffers of the same length, of any kind, on this device.
    pub fn copy<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        self.context().run("copy", || {
            check_lengths(source.len(), destination.len())?;
            let (from, to) = (source.region(), destination.region());
            let accesses = accesses(self, from, to)?;
            if from.bytes == 0 {
                Ok(())
            } else {
                // SAFETY: both ranges are whole views, which do not overlap.
                unsafe { self.submit(Command::Copy(from.copy_to(to)), &accesses) }
            }
        })
    }

    /// Copies equally spaced rows, which start at the start of each view.
    pub fn copy_2d<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'a, T>>,
        rows: Rows,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        self.context().run("copy", || {
            let Rows { count, width, source_stride, destination_stride } = rows;
            let accesses = accesses(self, source.region(), destination.region())?;
            if source_stride.min(destination_stride) < width {
                let message = format!("a stride is less than the width: {rows:?}");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            if count == 0 || width == 0 || size_of::<T>() == 0 {
                return Ok(());
            }
            let from = span(source, count, width, source_stride)?;
            let to = span(destination.view(), count, width, destination_stride)?;
            let bytes = |elements: usize| elements * size_of::<T>();
            let row = from.part(0, bytes(width)).copy_to(to);
            let command = match count {
                1 => Command::Copy(row),
                _ => Command::Copy2d(Transfer2d::new(
                    row,
                    count,
                    bytes(source_stride),
                    bytes(destination_stride),
                )),
            };
            // SAFETY: every row is within its view.
            unsafe { self.submit(command, &accesses) }
        })
    }

    /// Copies many blocks in one call, as paging a KV cache does. Where two blocks overlap in the
    /// destination, each byte may come from either. If any block is out of bounds, none is copied.
    pub fn copy_batch<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'a, T>>,
        blocks: &[BlockCopy],
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        self.context().run("copy", || {
            let accesses = accesses(self, source.region(), destination.region())?;
            let blocks = checked_blocks(blocks, source.len(), destination.len())?;
            // SAFETY: every block is within its view, and the views do not overlap.
            unsafe { self.submit_batch(source, destination.view(), &blocks, &accesses) }
        })
    }

    /// # Safety
    ///
    /// The blocks are [checked](checked_blocks), `accesses` declare both views, and no destination
    /// overlaps a source.
    pub(super) unsafe fn submit_batch<T: Pod>(
        &self,
        source: View<'_, T>,
        destination: View<'_, T>,
        blocks: &[BlockCopy],
        accesses: &[Access<'_>],
    ) -> Result<()> {
        if blocks.is_empty() || size_of::<T>() == 0 {
            return Ok(());
        }
        let element = source.region().part(0, size_of::<T>()).copy_to(destination.region());
        let batch = Blocks::new(element, blocks);
        let only = batch.each_block().next().filter(|_| blocks.len() == 1);
        let command = only.map_or(Command::CopyBatch(batch), Command::Copy);
        // SAFETY: the caller says so.
        unsafe { self.submit(command, accesses) }
    }

    /// Copies from a buffer of any device to one of this device, ordered with the work on both.
    ///
    /// Between devices that the backend can connect, it is asynchronous. Between any others, even
    /// of different vendors, and from pinned or managed memory, it goes through the host and blocks
    /// until the source is read.
    pub fn copy_from_peer<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        let (from, to) = (source.region(), destination.region());
        let (context, peer) = (self.context(), &from.allocation.device);
        if peer == self.device() {
            return self.copy(source, destination);
        }
        context.run_outside_capture("copy from a peer", || {
            check_lengths(source.len(), destination.len())?;
            self.gate().check_owns(&[to.write()])?;
            peer.context().check()?;
            // The peer's host memory may not be mapped here.
            if from.bytes > 0
                && from.allocation.host().is_none()
                && context.connect(peer.context())?
            {
                let command = Command::CopyFromPeer(peer.context(), from.copy_to(to));
                // SAFETY: both ranges are whole views, on connected devices.
                return unsafe { self.submit(command, &[from.read(), to.write()]) };
            }
            let (reader, mut staging) =
                (peer.stream()?, zeroes::<u8>(from.bytes.min(PEER_STAGING_BYTES))?);
            for offset in (0..from.bytes).step_by(PEER_STAGING_BYTES) {
                let piece = &mut staging[..PEER_STAGING_BYTES.min(from.bytes - offset)];
                peer.context().run("download", || {
                    read_bytes(&reader, from.part(offset, piece.len()), piece)
                })?;
                write_bytes(self, piece, to.part(offset, piece.len()))?;
            }
            Ok(())
        })
    }
}
