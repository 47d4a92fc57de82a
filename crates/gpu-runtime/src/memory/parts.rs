use std::fmt;
use std::ops::Range;

use bytemuck::Pod;
use gpu_core::{Error, ErrorKind, Result};

use super::{Buffer, Piece, View, ViewMut, kind};
use crate::rejected::Rejected;

/// A [`Buffer`] whose ranges are ordered separately, from [`Buffer::into_parts`].
///
/// Work on one part never waits for work on another, so one stream can fill some pages of a cache
/// while another reads the rest. [`join`](Self::join) gives the buffer back, and its later uses then
/// wait for the work on every part. Neither step copies or blocks.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let (prefill, decode) = (device.stream()?, device.stream()?);
/// let mut parts = prefill.alloc::<u32>(3)?.into_parts([0..2, 2..3])?;
/// prefill.fill(parts.get_mut(0)?, 1)?;
/// decode.fill(parts.get_mut(1)?, 2)?; // does not wait for the other fill
/// let cache = parts.join()?;
/// assert_eq!(decode.download(&cache)?.wait()?, [1, 1, 2]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub struct Parts<T, K = kind::OnDevice> {
    /// Nothing uses it while it has parts.
    whole: Buffer<T, K>,
    parts: Vec<Buffer<T, K>>,
}

// Managed memory is attached to a stream as a whole, so its parts could not be independent.
macro_rules! divisible {
    ($($kind:ident),*) => {$(
        impl<T: Pod> Buffer<T, kind::$kind> {
            /// Divides it into [`Parts`], one for each of `ranges`, which need not cover it or be in
            /// order. Work on each part follows the work that the buffer has had so far.
            ///
            /// # Errors
            ///
            /// The error comes with the buffer. The ranges must lie within it and not overlap, and
            /// no graph, export, second import or [`Unordered`](crate::Unordered) may hold it.
            pub fn into_parts(
                self,
                ranges: impl IntoIterator<Item = Range<usize>>,
            ) -> Result<Parts<T, kind::$kind>, Rejected<Self>> {
                Parts::new(self, ranges.into_iter().collect())
            }
        }
    )*};
}

divisible!(OnDevice, Growable, Pinned);

fn check_disjoint(mut ranges: Vec<Range<usize>>) -> Result<()> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.windows(2).find(|pair| pair[1].start < pair[0].end).map_or(Ok(()), |pair| {
        let message = format!("the ranges {:?} and {:?} overlap", pair[0], pair[1]);
        Err(Error::new(ErrorKind::InvalidArgument, message))
    })
}

fn no_such_part(index: usize, len: usize) -> Error {
    Error::new(ErrorKind::OutOfBounds, format!("there is no part {index} among {len}"))
}

impl<T: Pod, K> Parts<T, K> {
    fn new(
        mut whole: Buffer<T, K>,
        ranges: Vec<Range<usize>>,
    ) -> Result<Self, Rejected<Buffer<T, K>>> {
        let parts = whole.device().clone().context().run_outside_capture("divide", || {
            ranges.iter().try_for_each(|range| whole.slice(range.clone()).map(drop))?;
            check_disjoint(ranges.clone())?;
            if !whole.prepare_pieces()? {
                let message = "another import or a graph shares the buffer's memory";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
            // A copy has one stamp for each stream, where a join has left one for each part.
            let history = whole.allocation().part(0, 0);
            let cut = |range: &Range<usize>| {
                let region = whole.slice(range.clone())?.region();
                let part = history.part(region.offset(), region.bytes);
                Ok(Buffer::new(part.backed_by(Piece(region.allocation.clone())), range.len()))
            };
            ranges.iter().map(cut).collect()
        });
        match parts {
            Ok(parts) => Ok(Self { whole, parts }),
            Err(error) => Err(Rejected { error, value: whole }),
        }
    }

    /// How many parts there are.
    pub fn len(&self) -> usize {
        self.parts.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The part for the range at `index`, to read.
    pub fn get(&self, index: usize) -> Result<View<'_, T>> {
        self.parts.get(index).map(Buffer::view).ok_or_else(|| no_such_part(index, self.len()))
    }

    /// The part for the range at `index`, to write.
    pub fn get_mut(&mut self, index: usize) -> Result<ViewMut<'_, T>> {
        let len = self.len();
        self.parts.get_mut(index).map(Buffer::view_mut).ok_or_else(|| no_such_part(index, len))
    }

    /// Every part, to use several at once or on several threads.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = ViewMut<'_, T>> {
        self.parts.iter_mut().map(Buffer::view_mut)
    }

    /// Gives the buffer back, to be ordered as a whole again.
    ///
    /// # Errors
    ///
    /// The error comes with the parts. No graph may hold one of them, since its replays would not be
    /// ordered with the buffer.
    pub fn join(mut self) -> Result<Buffer<T, K>, Rejected<Self>> {
        let joined = self
            .whole
            .device()
            .clone()
            .context()
            .run("join", || self.parts.iter_mut().try_for_each(Buffer::check_sole_owner));
        if let Err(error) = joined {
            return Err(Rejected { error, value: self });
        }
        // Each hands its history to the whole.
        drop(self.parts);
        Ok(self.whole)
    }
}

impl<T, K> fmt::Debug for Parts<T, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} parts of {:?}", self.parts.len(), self.whole)
    }
}
