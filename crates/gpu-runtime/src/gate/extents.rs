//! Free ranges of addresses, which split and merge, and remember the steps that last used them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A step of a capture, and the stream that it was given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Turn {
    pub(super) stream: u64,
    pub(super) step: usize,
}

/// A stream's steps form a chain, so its latest stands for the rest.
pub(super) fn keep_latest(turns: &mut Vec<Turn>) {
    turns.sort_unstable_by_key(|turn| (turn.stream, Reverse(turn.step)));
    turns.dedup_by_key(|turn| turn.stream);
}

/// A range of scratch.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) bytes: u64,
    /// Where the block or address range that it lies in starts. No buffer may span two of those.
    pub(super) base: u64,
    /// The steps that its next use must follow.
    pub(super) after: Vec<Turn>,
}

impl Extent {
    pub(super) fn end(&self) -> u64 {
        self.start + self.bytes
    }
}

/// Extents that are free. No two of one base touch.
#[derive(Default)]
pub(super) struct Extents {
    by_start: BTreeMap<u64, Extent>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Extents {
    /// The smallest that holds `bytes`.
    pub(super) fn best_fit(&self, bytes: u64) -> Option<&Extent> {
        self.by_start.get(&self.by_size.range((bytes, 0)..).next()?.1)
    }

    /// The one in `base` that ends at `end`.
    pub(super) fn ending_at(&self, base: u64, end: u64) -> Option<&Extent> {
        let (_, extent) = self.by_start.range(..end).next_back()?;
        (extent.base == base && extent.end() == end).then_some(extent)
    }

    /// Takes `bytes` off the front of the [best fit](Self::best_fit).
    pub(super) fn take(&mut self, bytes: u64) -> Option<Extent> {
        let found = self.remove(self.best_fit(bytes)?.start)?;
        if found.bytes > bytes {
            let (start, bytes) = (found.start + bytes, found.bytes - bytes);
            self.insert(Extent { start, bytes, ..found.clone() });
        }
        Some(Extent { bytes, ..found })
    }

    /// Adds `extent`, and merges it with its neighbours.
    pub(super) fn give(&mut self, mut extent: Extent) {
        let below = self.ending_at(extent.base, extent.start);
        let above = self.by_start.get(&extent.end()).filter(|it| it.base == extent.base);
        for start in [below, above].map(|it| it.map(|it| it.start)).into_iter().flatten() {
            let Some(neighbour) = self.remove(start) else { continue };
            (extent.start, extent.bytes) =
                (extent.start.min(start), extent.bytes + neighbour.bytes);
            extent.after.extend(neighbour.after);
        }
        keep_latest(&mut extent.after);
        self.insert(extent);
    }

    /// For a new capture, in which the last one's steps mean nothing.
    pub(super) fn forget_steps(&mut self) {
        self.by_start.values_mut().for_each(|extent| extent.after.clear());
    }

    fn insert(&mut self, extent: Extent) {
        self.by_size.insert((extent.bytes, extent.start));
        self.by_start.insert(extent.start, extent);
    }

    fn remove(&mut self, start: u64) -> Option<Extent> {
        self.by_start.remove(&start).inspect(|it| _ = self.by_size.remove(&(it.bytes, start)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_extent_follows_the_last_use_of_each_of_its_bytes(
            moves in prop::collection::vec((1..12u64, 0..8usize, 0..3u64), 0..60),
        ) {
            let (mut free, mut lent) = (Extents::default(), Vec::<Extent>::new());
            for base in [0, 32] {
                free.give(Extent { start: base, bytes: 32, base, after: Vec::new() });
            }
            let mut last_uses = [None::<Turn>; 64];
            for (step, (bytes, pick, stream)) in moves.into_iter().enumerate() {
                if pick < lent.len() {
                    let (extent, turn) = (lent.swap_remove(pick), Turn { stream, step });
                    last_uses[extent.start as usize..extent.end() as usize].fill(Some(turn));
                    free.give(Extent { after: vec![turn], ..extent });
                } else if let Some(new) = free.take(bytes) {
                    prop_assert!(new.bytes == bytes && new.start / 32 == (new.end() - 1) / 32);
                    prop_assert!(lent.iter().all(|it| it.end() <= new.start || new.end() <= it.start));
                    for used in last_uses[new.start as usize..new.end() as usize].iter().flatten() {
                        let covers = |it: &Turn| it.stream == used.stream && it.step >= used.step;
                        prop_assert!(new.after.iter().any(covers));
                    }
                    lent.push(new);
                }
            }
            lent.into_iter().for_each(|extent| free.give(extent));
            prop_assert_eq!(Vec::from_iter(free.by_size), [(32, 0), (32, 32)]);
        }
    }
}
