//! A set of free addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Disjoint ranges. Neighbours merge.
#[derive(Default)]
pub(crate) struct Extents {
    ends: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Extents {
    pub(crate) fn insert(&mut self, Range { mut start, mut end }: Range<usize>) {
        if start == end {
            return;
        }
        if let Some((&before, _)) =
            self.ends.range(..start).next_back().filter(|(_, e)| **e == start)
        {
            self.take_out(before..start);
            start = before;
        }
        if let Some(&after) = self.ends.get(&end) {
            self.take_out(end..after);
            end = after;
        }
        self.ends.insert(start, end);
        self.by_length.insert((end - start, start));
    }

    /// Takes `bytes` from the start of the shortest range that has them.
    pub(crate) fn allocate(&mut self, bytes: usize) -> Option<Range<usize>> {
        let &(length, start) = self.by_length.range((bytes, 0)..).next()?;
        self.carve(start..start + length, start..start + bytes);
        Some(start..start + bytes)
    }

    /// Takes up to `most` bytes of whole `unit`s, aligned to `unit`, from one range.
    pub(crate) fn take_aligned(&mut self, unit: usize, most: usize) -> Option<Range<usize>> {
        let (whole, part) =
            self.by_length.range((unit, 0)..).rev().find_map(|&(length, start)| {
                let end = (start + length) / unit * unit;
                let part =
                    start.next_multiple_of(unit).max(end.saturating_sub(most / unit * unit))..end;
                (!part.is_empty()).then_some((start..start + length, part))
            })?;
        self.carve(whole, part.clone());
        Some(part)
    }

    fn carve(&mut self, whole: Range<usize>, part: Range<usize>) {
        self.take_out(whole.clone());
        self.insert(whole.start..part.start);
        self.insert(part.end..whole.end);
    }

    fn take_out(&mut self, whole: Range<usize>) {
        self.ends.remove(&whole.start);
        self.by_length.remove(&(whole.len(), whole.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_use_never_overlaps_and_merges_back_to_one_range() {
        let (mut random, mut extents) = (fastrand::Rng::with_seed(1), Extents::default());
        extents.insert(64..4160);
        let mut taken: Vec<Range<usize>> = Vec::new();
        for _ in 0..5000 {
            let new = match random.u8(..4) {
                0 => extents.allocate(random.usize(1..200)),
                1 => {
                    extents.take_aligned(64, 200).inspect(|r| assert_eq!((r.start | r.end) % 64, 0))
                }
                _ if taken.is_empty() => None,
                _ => {
                    extents.insert(taken.swap_remove(random.usize(..taken.len())));
                    None
                }
            };
            if let Some(new) = new {
                assert!(taken.iter().all(|old| old.end <= new.start || new.end <= old.start));
                taken.push(new);
            }
        }
        taken.into_iter().for_each(|range| extents.insert(range));
        assert_eq!(extents.allocate(4096), Some(64..4160));
    }
}
