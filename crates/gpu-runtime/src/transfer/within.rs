//! Copies whose two ends are in one buffer.

use std::ops::{Range, RangeBounds};

use bytemuck::Pod;
use gpu_core::{BlockCopy, Error, ErrorKind, Result};

use super::copy::checked_blocks;
use crate::gate::{self, Command};
use crate::memory::{Region, ViewMut};
use crate::stream::Stream;

/// The most scratch memory that a copy between overlapping ranges takes.
const SCRATCH_BYTES: usize = 32 << 20;

/// The pieces of `bytes`, each of at most `size`, in an order that reads every byte before it is
/// overwritten.
fn pieces(bytes: usize, size: usize, moves_up: bool) -> impl Iterator<Item = Range<usize>> {
    let count = bytes.div_ceil(size);
    let index = move |turn| if moves_up { count - 1 - turn } else { turn };
    (0..count).map(index).map(move |index| index * size..bytes.min((index + 1) * size))
}

/// The indices of a block that writes and of a block that reads the same element, if there are any.
fn clash(blocks: &[BlockCopy]) -> Option<(usize, usize)> {
    let sorted = |start: fn(&BlockCopy) -> usize| {
        let filled = blocks.iter().enumerate().filter(|(_, block)| block.len > 0);
        let mut starts: Vec<_> = filled.map(|(index, block)| (start(block), index)).collect();
        starts.sort_unstable_by_key(|&(start, _)| start);
        starts.into_iter().peekable()
    };
    let (mut writes, mut reads) = (sorted(|it| it.destination), sorted(|it| it.source));
    loop {
        // A range that ends before the other side's first also misses all that side's later ones.
        let (&(to, writer), &(from, reader)) = (writes.peek()?, reads.peek()?);
        if to.saturating_add(blocks[writer].len) <= from {
            writes.next();
        } else if from.saturating_add(blocks[reader].len) <= to {
            reads.next();
        } else {
            return Some((writer, reader));
        }
    }
}

/// # Within one buffer
impl Stream {
    /// Copies the elements of `buffer` in `source` to those from `destination` on, as
    /// [`slice::copy_within`] does. Ranges that overlap may take up to 32 MiB of scratch memory from
    /// the stream's pool.
    ///
    /// ```
    /// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
    /// let mut numbers = stream.upload(&[1, 2, 3, 4])?;
    /// stream.copy_within(&mut numbers, ..3, 1)?;
    /// assert_eq!(stream.download(&numbers)?.wait()?, [1, 1, 2, 3]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    pub fn copy_within<'a, T: Pod>(
        &self,
        buffer: impl Into<ViewMut<'a, T>>,
        source: impl RangeBounds<usize>,
        destination: usize,
    ) -> Result<()> {
        let buffer = buffer.into();
        let source = (source.start_bound().cloned(), source.end_bound().cloned());
        let (from, to) = self.context().run("copy", || {
            self.gate().check_owns(&[buffer.region().write()])?;
            let from = buffer.view().slice(source)?;
            let to = buffer.view().slice(destination..destination.saturating_add(from.len()))?;
            Ok((from.region(), to.region()))
        })?;
        let distance = from.address.0.abs_diff(to.address.0) as usize;
        if distance == 0 || from.bytes == 0 {
            return Ok(());
        }
        // Pieces that are no longer than the distance do not overlap, but short ones would be many.
        let size = from.bytes.min(SCRATCH_BYTES);
        let scratch = (distance < size).then(|| self.alloc::<u8>(size)).transpose()?;
        self.context().run("copy", || {
            if let Some(scratch) = scratch.as_ref().filter(|_| !gate::is_capturing(self.context()))
            {
                // This is refused in another library's capture, whose graph would outlive the scratch.
                self.gate().order(&[scratch.region().write()])?;
            }
            pieces(from.bytes, size.max(distance), to.address > from.address).try_for_each(
                |piece| {
                    let [from, to] = [from, to].map(|end| end.part(piece.start, piece.len()));
                    match scratch.as_ref().map(|it| it.region().part(0, piece.len())) {
                        Some(between) => self
                            .copy_piece(from, between)
                            .and_then(|()| self.copy_piece(between, to)),
                        None => self.copy_piece(from, to),
                    }
                },
            )
        })
    }

    /// Copies between regions of one size that do not overlap.
    fn copy_piece(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        // SAFETY: it touches only the two regions.
        unsafe { self.submit(Command::Copy(from.copy_to(to)), &[from.read(), to.write()]) }
    }

    /// [`copy_batch`](Self::copy_batch) within one buffer, as forking or compacting the pages of a KV
    /// cache needs.
    ///
    /// ```
    /// # use gpu_runtime::BlockCopy;
    /// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
    /// let mut pages = stream.upload(&[1, 2, 0, 0, 0, 0])?;
    /// let forks = [2, 4].map(|destination| BlockCopy { source: 0, destination, len: 2 });
    /// stream.copy_batch_within(&mut pages, &forks)?;
    /// assert_eq!(stream.download(&pages)?.wait()?, [1, 2, 1, 2, 1, 2]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The blocks are copied in no order, so none may write an element that any reads. That gives
    /// [`ErrorKind::InvalidArgument`], and nothing is copied.
    pub fn copy_batch_within<'a, T: Pod>(
        &self,
        buffer: impl Into<ViewMut<'a, T>>,
        blocks: &[BlockCopy],
    ) -> Result<()> {
        let buffer = buffer.into();
        self.context().run("copy", || {
            let accesses = [buffer.region().read(), buffer.region().write()];
            self.gate().check_owns(&accesses)?;
            let checked = checked_blocks(blocks, buffer.len(), buffer.len())?;
            if let Some((writer, reader)) = clash(blocks) {
                let message = format!(
                    "block {writer}, {:?}, writes what block {reader}, {:?}, reads",
                    blocks[writer], blocks[reader]
                );
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            // SAFETY: every block is within the view, and no destination overlaps a source.
            unsafe { self.submit_batch(buffer.view(), buffer.view(), &checked, &accesses) }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn pieces_read_every_byte_before_it_is_overwritten(
            from in 0..20usize, to in 0..20usize, bytes in 0..20usize, size in 1..9usize,
        ) {
            let mut memory: Vec<_> = (0..40).collect();
            let mut expected = memory.clone();
            expected.copy_within(from..from + bytes, to);
            for piece in pieces(bytes, size, to > from) {
                memory.copy_within(from + piece.start..from + piece.end, to + piece.start);
            }
            prop_assert_eq!(memory, expected);
        }

        #[test]
        fn a_clash_is_found_exactly_when_there_is_one(
            blocks in prop::collection::vec((0..60usize, 0..60usize, 0..8usize), 0..6),
        ) {
            let block = |(source, destination, len)| BlockCopy { source, destination, len };
            let blocks: Vec<_> = blocks.into_iter().map(block).collect();
            let clashes = |writer: &BlockCopy, reader: &BlockCopy| {
                (0..writer.len)
                    .any(|at| (reader.source..reader.source + reader.len).contains(&(writer.destination + at)))
            };
            match clash(&blocks) {
                Some((writer, reader)) => prop_assert!(clashes(&blocks[writer], &blocks[reader])),
                None => prop_assert!(!blocks.iter().any(|a| blocks.iter().any(|b| clashes(a, b)))),
            }
        }
    }
}
