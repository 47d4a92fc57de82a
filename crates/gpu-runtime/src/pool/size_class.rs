/// A size that blocks are rounded up to, so that a freed one fits later requests.
///
/// Sizes step by 256 bytes up to 1 KiB, by quarters of a power of two up to 1 MiB, and by
/// sixteenths above, where waste matters more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeClass {
    pub(crate) index: usize,
    pub(crate) bytes: usize,
}

impl SizeClass {
    /// The largest block that a stream keeps by its class.
    pub(super) const LARGEST_SMALL: usize = 1 << 20;
    /// The index of the first class above that.
    const FIRST_LARGE: usize = 44;

    /// The smallest class that holds `bytes`, at most `isize::MAX`.
    #[inline]
    pub(crate) fn of(bytes: usize) -> Self {
        let last = bytes.max(1) - 1;
        let octave = (last | 1).ilog2() as usize;
        let (shift, first) = match octave {
            ..10 => (8, 0),
            10..20 => (octave - 2, (octave - 10) * 4),
            _ => (octave - 4, Self::FIRST_LARGE - 16 + (octave - 20) * 16),
        };
        let step = last >> shift;
        Self { index: first + step, bytes: (step + 1) << shift }
    }

    /// The size of a block of device memory for `bytes`: its class, but at most 2 MiB more.
    #[inline]
    pub(super) fn block_for(bytes: usize) -> usize {
        Self::of(bytes).bytes.min(bytes.max(1).next_multiple_of(2 << 20))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_class_fits_with_little_waste(bits in 1..63u32, noise: usize) {
            let bytes = noise >> (64 - bits);
            let class = SizeClass::of(bytes);
            let waste = if bytes > 1 << 20 { bytes / 16 } else { (bytes / 4).max(256) };
            prop_assert!((bytes..=bytes + waste).contains(&class.bytes));
            prop_assert_eq!(class.bytes % 256, 0);
            prop_assert!((bytes..=bytes + (2 << 20)).contains(&SizeClass::block_for(bytes)));
            prop_assert_eq!(SizeClass::of(class.bytes), class);
            prop_assert_eq!(SizeClass::of(class.bytes + 1).index, class.index + 1);
            prop_assert_eq!(class.index >= SizeClass::FIRST_LARGE, bytes > 1 << 20);
        }
    }
}
