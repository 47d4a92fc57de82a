use bytemuck::Pod;
use gpu_core::{Error, ErrorKind, Operation, Result, Transfer, Transfer2d};

use super::check_lengths;
use super::download::zeroes;
use crate::memory::{Access, Region};
use crate::order::{Pace, Work};
use crate::process::Mode;
use crate::{Stream, View, ViewMut};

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

/// One block of a [`Stream::copy_batch`], in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockCopy {
    /// Where it starts in the source.
    pub source: usize,
    /// Where it goes in the destination.
    pub destination: usize,
    /// Its length.
    pub len: usize,
}

/// How a copy between two regions is ordered.
struct Ends<'a>([Access<'a>; 2]);

impl<'a> Ends<'a> {
    fn new(stream: &Stream, from: Region<'a>, to: Region<'a>) -> Result<Self> {
        let ends = Self([from.read(), to.write()]);
        stream.check_owns(&ends.0)?;
        // Borrows rule this out, except between two handles to a module's variable or an import.
        if from.address.max(to.address)
            < from.address.offset(from.bytes).min(to.address.offset(to.bytes))
        {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "the source and the destination overlap",
            ));
        }
        Ok(ends)
    }

    fn work(&self) -> Work<'_> {
        let crosses_bus = self.0.iter().any(|access| access.allocation.host.is_some());
        Work::new("copy", if crosses_bus { Pace::Awaited } else { Pace::Plain }, &self.0)
    }
}

/// The elements from `start` to the end of the last of `count` rows.
fn span<T: Pod>(
    view: View<'_, T>,
    start: usize,
    count: usize,
    width: usize,
    stride: usize,
) -> Result<Region<'_>> {
    let len = (count - 1).saturating_mul(stride).saturating_add(width);
    Ok(view.slice(start..)?.slice(..len)?.region())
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
            let ends = Ends::new(self, from, to)?;
            let operation = Operation::Copy(Transfer::new(from.address, to.address, from.bytes));
            if from.bytes == 0 {
                Ok(())
            } else {
                // SAFETY: both ranges are whole views, which do not overlap.
                unsafe { self.enqueue(ends.work(), &operation, None) }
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
            let ends = Ends::new(self, source.region(), destination.region())?;
            if source_stride.min(destination_stride) < width {
                let message = format!("a stride is less than the width: {rows:?}");
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            if count == 0 || width == 0 || size_of::<T>() == 0 {
                return Ok(());
            }
            let from = span(source, 0, count, width, source_stride)?;
            let to = span(destination.view(), 0, count, width, destination_stride)?;
            let bytes = |elements: usize| elements * size_of::<T>();
            let row = Transfer::new(from.address, to.address, bytes(width));
            let operation = match count {
                1 => Operation::Copy(row),
                _ => Operation::Copy2d(Transfer2d::new(
                    row,
                    count,
                    bytes(source_stride),
                    bytes(destination_stride),
                )),
            };
            // SAFETY: every row is within its view.
            unsafe { self.enqueue(ends.work(), &operation, None) }
        })
    }

    /// Copies many blocks in one call, as paging a KV cache does. Where two blocks overlap in the
    /// destination, either may win. If any block is out of bounds, none is copied.
    pub fn copy_batch<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: impl Into<ViewMut<'a, T>>,
        blocks: &[BlockCopy],
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        self.context().run("copy", || {
            let ends = Ends::new(self, source.region(), destination.region())?;
            let mut transfers = Vec::with_capacity(blocks.len());
            for (index, block) in blocks.iter().enumerate() {
                let locate = |view, start| {
                    span(view, start, 1, block.len, 0).map_err(|it| {
                        Error::new(it.kind(), format!("block {index}, {block:?}: {it}"))
                    })
                };
                let (from, to) =
                    (locate(source, block.source)?, locate(destination.view(), block.destination)?);
                transfers.extend(
                    (from.bytes > 0).then(|| Transfer::new(from.address, to.address, from.bytes)),
                );
            }
            if transfers.len() < 2 || Mode::current() == Mode::Capturing {
                // SAFETY: every block is within its view.
                return transfers.iter().try_for_each(|&it| unsafe {
                    self.enqueue(ends.work(), &Operation::Copy(it), None)
                });
            }
            // SAFETY: every block is within its view, and the views do not overlap.
            self.submit(ends.work(), |raw| unsafe { raw.copy_batch(&transfers) }).map(drop)
        })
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
        context.run_now("copy from a peer", || {
            check_lengths(source.len(), destination.len())?;
            self.check_owns(&[to.write()])?;
            peer.context().check()?;
            // The peer's host memory may not be mapped here.
            if from.bytes > 0
                && from.allocation.host.is_none()
                && context.raw.connect_peer(&**peer.context().raw)?
            {
                let transfer = Transfer::new(from.address, to.address, from.bytes);
                let accesses = [from.read(), to.write()];
                // SAFETY: both ranges are whole views, on connected devices.
                let copy = |raw: &dyn gpu_core::Stream| unsafe {
                    raw.copy_from_peer(&**peer.context().raw, transfer)
                };
                return self
                    .timeline()
                    .submit(Work::new("copy from a peer", Pace::Awaited, &accesses), copy)
                    .map(drop);
            }
            let (reader, mut staging) =
                (peer.stream()?, zeroes::<u8>(from.bytes.min(PEER_STAGING_BYTES))?);
            for offset in (0..from.bytes).step_by(PEER_STAGING_BYTES) {
                let piece = &mut staging[..PEER_STAGING_BYTES.min(from.bytes - offset)];
                peer.context()
                    .run("download", || reader.read_bytes(from.part(offset, piece.len()), piece))?;
                self.write_bytes(piece, to.part(offset, piece.len()))?;
            }
            Ok(())
        })
    }
}
