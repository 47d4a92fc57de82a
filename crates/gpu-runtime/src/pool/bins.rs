//! An index of extents by size.

use std::collections::BTreeSet;

/// Each power of two has this many bins, as a power of two.
const STEP_BITS: u32 = 2;
const BINS: usize = (u64::BITS as usize) << STEP_BITS;

/// Sizes and starts, in that order.
///
/// They are spread over *bins* of about one size, with a bit for each bin that has any. So a search
/// usually reads one word and a handful of entries, where one tree would be several levels deep.
#[derive(Default)]
pub(super) struct Bins {
    bins: Vec<BTreeSet<u128>>,
    filled: [u64; BINS / 64],
}

fn bin_of(bytes: u64) -> usize {
    let shift = (bytes | 1).ilog2().saturating_sub(STEP_BITS);
    ((shift as usize) << STEP_BITS) + (bytes >> shift) as usize
}

fn key(bytes: u64, start: u64) -> u128 {
    u128::from(bytes) << 64 | u128::from(start)
}

fn entry(key: &u128) -> (u64, u64) {
    ((key >> 64) as u64, *key as u64)
}

impl Bins {
    pub(super) fn insert(&mut self, bytes: u64, start: u64) {
        let bin = bin_of(bytes);
        if self.bins.len() <= bin {
            self.bins.resize_with(bin + 1, BTreeSet::new);
        }
        self.bins[bin].insert(key(bytes, start));
        self.filled[bin / 64] |= 1 << (bin % 64);
    }

    pub(super) fn remove(&mut self, bytes: u64, start: u64) {
        let bin = bin_of(bytes);
        if self.bins.get_mut(bin).is_some_and(|it| it.remove(&key(bytes, start)) && it.is_empty()) {
            self.filled[bin / 64] &= !(1 << (bin % 64));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filled == [0; BINS / 64]
    }

    /// The first bin from `first` on that has any.
    fn filled_from(&self, first: usize) -> Option<usize> {
        let mut unwanted = first % 64;
        (first / 64..BINS / 64).find_map(|at| {
            let bits = self.filled[at] & u64::MAX << std::mem::take(&mut unwanted);
            (bits != 0).then(|| at * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// The first of [`at_least`](Self::at_least).
    pub(super) fn best_fit(&self, bytes: u64) -> Option<(u64, u64)> {
        let (own, least) = (bin_of(bytes), key(bytes, 0));
        let bin = &self.bins[self.filled_from(own)?];
        match (bin.first()?, bin.last()?) {
            (first, _) if *first >= least => Some(first),
            (_, last) if *last >= least => bin.range(least..).next(),
            _ => self.bins[self.filled_from(own + 1)?].first(),
        }
        .map(entry)
    }

    /// Those that have at least `bytes`, smallest first.
    pub(super) fn at_least(&self, bytes: u64) -> impl Iterator<Item = (u64, u64)> {
        std::iter::successors(self.filled_from(bin_of(bytes)), |bin| self.filled_from(bin + 1))
            .flat_map(move |bin| self.bins[bin].range(key(bytes, 0)..).map(entry))
    }
}

#[cfg(all(test, not(shuttle)))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_answers_as_one_sorted_set_would(
            steps in prop::collection::vec((any::<bool>(), 0..32u64, 0..60u32, 0..3u64), 0..200),
        ) {
            let (mut bins, mut set) = (Bins::default(), BTreeSet::new());
            for (adds, digits, shift, start) in steps {
                let bytes = digits << (shift / 20 * 29 + shift % 2);
                let expected = Vec::from_iter(set.range((bytes, 0)..).copied());
                prop_assert_eq!(bins.best_fit(bytes), expected.first().copied());
                prop_assert_eq!(&Vec::from_iter(bins.at_least(bytes)), &expected);
                if adds {
                    bins.insert(bytes, start);
                    set.insert((bytes, start));
                } else if let Some(&(bytes, start)) = expected.first() {
                    bins.remove(bytes, start);
                    set.remove(&(bytes, start));
                }
                prop_assert_eq!(bins.is_empty(), set.is_empty());
            }
        }
    }
}
