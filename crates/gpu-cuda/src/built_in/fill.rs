//! Fills with elements that are wider than the driver's four bytes, or are not aligned for it.

use crate::sys::CUstream;
use gpu_core::{ElementFill, Result};

use super::{BLOCK_BYTES, BuiltIns, THREADS};

/// The kernel repeats this many bytes.
const PERIOD: usize = 16;
/// Past this many blocks, each does more.
const MOST_BLOCKS: usize = 1 << 20;

/// What `fill` puts at the addresses 0 to 15 modulo 16, if that is the same throughout.
pub(super) fn pattern(fill: &ElementFill<'_>) -> Option<[u8; PERIOD]> {
    let (element, start) = (fill.element, fill.destination.0 as usize % PERIOD);
    PERIOD
        .is_multiple_of(element.len())
        .then(|| std::array::from_fn(|at| element[(PERIOD + at - start) % element.len()]))
}

impl BuiltIns {
    /// Enqueues `fill` as one launch, unless the kernel is absent or cannot repeat its element.
    ///
    /// # Safety
    ///
    /// As for [`gpu_core::Stream::fill_elements`], and `stream` is live.
    pub(crate) unsafe fn fill(
        &self,
        stream: CUstream,
        fill: &ElementFill<'_>,
    ) -> Option<Result<()>> {
        let (kernel, pattern) = (self.fill.as_ref()?, pattern(fill)?);
        let bytes = fill.element.len() * fill.count;
        let (start, end) = (fill.destination.0, fill.destination.offset(bytes).0);
        let blocks = bytes.div_ceil(BLOCK_BYTES).min(MOST_BLOCKS) as u32;
        let arguments =
            &mut [(&raw const start).cast(), (&raw const end).cast(), pattern.as_ptr().cast()];
        // SAFETY: these are the kernel's parameters, and the caller vouches for the range.
        Some(unsafe { kernel.launch(stream, (blocks, 1), THREADS, arguments) })
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::DevicePtr;

    use super::*;

    #[test]
    fn a_pattern_starts_its_element_at_the_destination() {
        let of = |at, element| pattern(&ElementFill::new(DevicePtr(at), element, 9));
        assert_eq!(
            of(0x103, &[1, 2, 3, 4, 5, 6, 7, 8]).unwrap()[..],
            [6, 7, 8, 1, 2, 3, 4, 5].repeat(2)
        );
        assert_eq!(of(0x100, &[1, 2, 3]), None);
    }
}
