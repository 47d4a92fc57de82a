use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{DevicePtr, Error, ErrorKind, Result, Transfer};

use super::{Access, Allocation, Buffer};

/// Some bytes of an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) address: DevicePtr,
    pub(crate) bytes: usize,
}

impl<'a> Region<'a> {
    pub(crate) fn whole(allocation: &'a Arc<Allocation>) -> Self {
        Self { allocation, address: allocation.address, bytes: allocation.bytes }
    }

    #[inline]
    pub(crate) fn read(self) -> Access<'a> {
        Access { allocation: self.allocation, write: false }
    }

    #[inline]
    pub(crate) fn write(self) -> Access<'a> {
        Access { allocation: self.allocation, write: true }
    }

    /// The copy of all of it to the start of `destination`, which is large enough.
    pub(crate) fn copy_to(self, destination: Self) -> Transfer {
        let mut transfer = Transfer::new(self.address, destination.address, self.bytes);
        transfer.source_kind = self.allocation.kind;
        transfer.destination_kind = destination.allocation.kind;
        transfer
    }

    /// How far into its allocation it starts.
    pub(crate) fn offset(self) -> usize {
        (self.address.0 - self.allocation.address.0) as usize
    }

    /// `bytes` of it from `offset` on, which the caller has checked.
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        debug_assert!(offset + bytes <= self.bytes);
        Self { address: self.address.offset(offset), bytes, ..self }
    }
}

/// `range` as plain indices, if it lies within `len` elements.
fn resolve(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&at) => at as u128,
        Bound::Excluded(&at) => at as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&at) => at as u128 + 1,
        Bound::Excluded(&at) => at as u128,
        Bound::Unbounded => len as u128,
    };
    if start <= end && end <= len as u128 {
        return Ok(start as usize..end as usize);
    }
    let message = format!("the range {start}..{end} does not lie within {len} elements");
    Err(Error::new(ErrorKind::OutOfBounds, message))
}

/// Part of a [`Buffer`], borrowed for reading. It never frees anything.
///
/// A buffer's views are ordered as the whole buffer is. For parts that different streams can use at
/// once, see [`Parts`](crate::Parts) and [`Buffer::split_off`].
///
/// ```
/// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
/// let numbers = stream.upload(&[1.0f32, 2.0, 3.0])?;
/// let bits = numbers.slice(1..2)?.reinterpret::<u32>()?;
/// assert_eq!(stream.download(bits)?.wait()?, [2.0f32.to_bits()]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub struct View<'a, T> {
    region: Region<'a>,
    len: usize,
    marker: PhantomData<fn() -> T>,
}

/// Part of a [`Buffer`], borrowed for writing. Pass `&mut view` to use it more than once.
pub struct ViewMut<'a, T>(View<'a, T>);

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T: Pod> View<'a, T> {
    #[inline]
    pub(super) fn new(region: Region<'a>, len: usize) -> Self {
        Self { region, len, marker: PhantomData }
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'a> {
        self.region
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the device finds it. See [`Buffer::address`].
    pub fn address(&self) -> DevicePtr {
        self.region.address
    }

    /// Some of its elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve(range, self.len)?;
        let region = self.region.part(range.start * size_of::<T>(), range.len() * size_of::<T>());
        Ok(Self::new(region, range.len()))
    }

    /// The elements before `at`, and the rest.
    pub fn split_at(self, at: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..at)?, self.slice(at..)?))
    }

    /// The same bytes as elements of `U`, if their number and address suit it.
    pub fn reinterpret<U: Pod>(self) -> Result<View<'a, U>> {
        View::of(self.region)
    }

    /// The same elements, to write. Work that is given the result is ordered as a write, so this
    /// declares a write through a shared reference, and lets one launch have a buffer as both input
    /// and output. A [`SharedBuffer`](crate::SharedBuffer) does that safely, at the cost of a lock.
    ///
    /// ```
    /// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
    /// let tensor = std::rc::Rc::new(stream.upload(&[1, 2])?);
    /// // SAFETY: an `Rc` stays on one thread.
    /// stream.fill(unsafe { tensor.view().assume_mut() }, 0)?;
    /// assert_eq!(stream.download(&*tensor)?.wait()?, [0, 0]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// - The memory may be written, as a read-only import may not.
    /// - A call that another thread makes at the same time is not ordered with the one that is given
    ///   the result. So their work must not write an element that the other's uses.
    /// - No slice that the host has borrowed from the buffer before such a call is used after it.
    #[inline]
    pub unsafe fn assume_mut(self) -> ViewMut<'a, T> {
        ViewMut(self)
    }

    /// `region` as elements, if its size and address suit them.
    pub(crate) fn of(region: Region<'a>) -> Result<Self> {
        let (Region { address, bytes, .. }, name) = (region, std::any::type_name::<T>());
        if bytes.checked_rem(size_of::<T>()) != Some(0) {
            let message = format!("{bytes} bytes are not a whole number of `{name}`");
            return Err(Error::new(ErrorKind::LengthMismatch, message));
        }
        if !address.0.is_multiple_of(align_of::<T>() as u64) {
            let message = format!("{address:?} is not aligned for `{name}`");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(View::new(region, bytes / size_of::<T>()))
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    #[inline]
    pub(super) fn new(view: View<'a, T>) -> Self {
        Self(view)
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'a> {
        self.0.region
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the device finds it. See [`Buffer::address`].
    pub fn address(&self) -> DevicePtr {
        self.0.address()
    }

    /// All of it, to read.
    pub fn view(&self) -> View<'_, T> {
        self.0
    }

    /// All of it, for a shorter time.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0)
    }

    /// Some of its elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        self.0.slice(range).map(Self)
    }

    /// The elements before `at`, and the rest.
    pub fn split_at(self, at: usize) -> Result<(Self, Self)> {
        self.0.split_at(at).map(|(front, back)| (Self(front), Self(back)))
    }

    /// The same bytes as elements of `U`, if their number and address suit it.
    pub fn reinterpret<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        self.0.reinterpret().map(ViewMut)
    }
}

macro_rules! conversions {
    ($([$($generic:ident)?] $from:ty => $to:ident, |$it:ident| $convert:expr;)*) => {$(
        impl<'a, T: Pod, $($generic)?> From<$from> for $to<'a, T> {
            #[inline]
            fn from($it: $from) -> Self {
                $convert
            }
        }
    )*};
}

conversions! {
    [K] &'a Buffer<T, K> => View, |buffer| buffer.view();
    [K] &'a mut Buffer<T, K> => ViewMut, |buffer| buffer.view_mut();
    [] &'a View<'_, T> => View, |view| *view;
    [] ViewMut<'a, T> => View, |view| view.0;
    [] &'a ViewMut<'_, T> => View, |view| view.view();
    [] &'a mut ViewMut<'_, T> => ViewMut, |view| view.view_mut();
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View<{}>[{}] at {:?}", std::any::type_name::<T>(), self.len, self.region.address)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ViewMut").field(&self.0).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bound() -> impl Strategy<Value = Bound<usize>> {
        let at = || prop_oneof![0..12usize, Just(usize::MAX)];
        prop_oneof![
            at().prop_map(Bound::Included),
            at().prop_map(Bound::Excluded),
            Just(Bound::Unbounded)
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn ranges_mean_what_they_do_for_slices(start in bound(), end in bound(), len in 0..10usize) {
            let indices: Vec<_> = (0..len).collect();
            let ours = resolve((start, end), len).ok().map(|range| &indices[range]);
            prop_assert_eq!(ours, indices.get((start, end)));
        }
    }
}
