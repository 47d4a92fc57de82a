//! The free memory of a heap, as extents that split and merge. It is only bookkeeping.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::bins::Bins;

/// The owner of an extent that any stream may use. No timeline has this id.
pub(super) const NOBODY: u64 = 0;

/// A run of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) range: Range<u64>,
    /// Names the driver's allocation or address range that it lies in. Two never merge.
    pub(super) span: u64,
    /// The timeline whose work may still be using it, or [`NOBODY`].
    pub(super) owner: u64,
    /// The last of the owner's operations that uses it.
    pub(super) count: u64,
    /// The part that the owner may be using. Its *margins*, on either side, are idle.
    busy: Range<u64>,
}

impl Extent {
    pub(super) fn idle(range: Range<u64>, span: u64) -> Self {
        Self { range, span, owner: NOBODY, count: 0, busy: 0..0 }
    }

    /// The same addresses, all of which `owner` uses until its operation `count`.
    pub(super) fn used_by(self, owner: u64, count: u64) -> Self {
        Self { busy: self.range.clone(), owner, count, ..self }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The parts that no work is using. Either may be empty.
    pub(super) fn margins(&self) -> [Range<u64>; 2] {
        match self.owner {
            NOBODY => [self.range.clone(), 0..0],
            _ => [self.range.start..self.busy.start, self.busy.end..self.range.end],
        }
    }

    pub(super) fn part(&self, range: Range<u64>) -> Self {
        let busy = self.busy.start.max(range.start)..self.busy.end.min(range.end);
        if busy.is_empty() { Self::idle(range, self.span) } else { Self { range, busy, ..*self } }
    }

    fn can_join(&self, other: &Self) -> bool {
        self.span == other.span
            && (self.owner == other.owner || self.owner == NOBODY || other.owner == NOBODY)
    }

    fn join(self, next: Self) -> Self {
        let range = self.range.start..next.range.end;
        match (self.owner, next.owner) {
            (_, NOBODY) => Self { range, ..self },
            (NOBODY, _) => Self { range, ..next },
            _ => {
                let (busy, count) = (self.busy.start..next.busy.end, self.count.max(next.count));
                Self { range, busy, count, ..self }
            }
        }
    }
}

/// Free extents. Two that touch are merged, unless different streams are using them.
#[derive(Default)]
pub(super) struct Extents {
    by_start: FxHashMap<u64, Extent>,
    start_by_end: FxHashMap<u64, u64>,
    /// For each owner. Those with nothing are cleared out whenever it would grow.
    by_size: FxHashMap<u64, Bins>,
}

impl Extents {
    pub(super) fn insert(&mut self, mut extent: Extent) {
        if extent.range.is_empty() {
            return;
        }
        if let Some(start) = self.ending_at(extent.range.start, &extent).map(|it| it.range.start)
            && let Some(previous) = self.remove(start)
        {
            extent = previous.join(extent);
        }
        if self.by_start.get(&extent.range.end).is_some_and(|next| next.can_join(&extent))
            && let Some(next) = self.remove(extent.range.end)
        {
            extent = extent.join(next);
        }
        self.list(extent);
    }

    /// Adds an extent that can join neither neighbour.
    fn list(&mut self, extent: Extent) {
        if self.by_size.len() == self.by_size.capacity() {
            self.by_size.retain(|_, bins| !bins.is_empty());
            self.by_size.reserve(self.by_size.len() + 2);
        }
        self.by_size.entry(extent.owner).or_default().insert(extent.bytes(), extent.range.start);
        self.start_by_end.insert(extent.range.end, extent.range.start);
        self.by_start.insert(extent.range.start, extent);
    }

    fn remove(&mut self, start: u64) -> Option<Extent> {
        let extent = self.by_start.remove(&start)?;
        self.start_by_end.remove(&extent.range.end);
        self.by_size.get_mut(&extent.owner)?.remove(extent.bytes(), start);
        Some(extent)
    }

    /// Removes the extents of `owner` that have at least `bytes` and that are `chosen`.
    pub(super) fn extract(
        &mut self,
        owner: u64,
        bytes: u64,
        chosen: impl Fn(&Extent) -> bool,
    ) -> Vec<Extent> {
        let starts: Vec<_> =
            self.of(owner, bytes).filter(|it| chosen(it)).map(|it| it.range.start).collect();
        starts.into_iter().filter_map(|start| self.remove(start)).collect()
    }

    /// The extent that ends at `address`, if it could merge with `next`.
    pub(super) fn ending_at(&self, address: u64, next: &Extent) -> Option<&Extent> {
        self.by_start.get(self.start_by_end.get(&address)?).filter(|it| it.can_join(next))
    }

    /// The extents of `owner` that have at least `bytes`, smallest first.
    pub(super) fn of(&self, owner: u64, bytes: u64) -> impl Iterator<Item = &Extent> {
        let entries = self.by_size.get(&owner).into_iter().flat_map(move |it| it.at_least(bytes));
        entries.filter_map(|(_, start)| self.by_start.get(&start))
    }

    /// Takes `bytes` from the start of the smallest extent that `owner` can use with no wait.
    pub(super) fn take(&mut self, owner: u64, bytes: u64) -> Option<Extent> {
        let fit = |owner| self.by_size.get(&owner)?.best_fit(bytes);
        let own = if owner == NOBODY { None } else { fit(owner) };
        let (_, start) = own.into_iter().chain(fit(NOBODY)).min_by_key(|&(bytes, _)| bytes)?;
        self.cut(start, start..start + bytes)
    }

    /// As [`take`](Self::take), among the extents that are `chosen`.
    pub(super) fn take_among(
        &mut self,
        owner: u64,
        bytes: u64,
        chosen: impl Fn(&Extent) -> bool,
    ) -> Option<Extent> {
        let fits =
            [owner, NOBODY].into_iter().filter_map(|it| self.of(it, bytes).find(|it| chosen(it)));
        let start = fits.min_by_key(|it| it.bytes())?.range.start;
        self.cut(start, start..start + bytes)
    }

    /// Takes `range` out of the extent at `start`, which includes it.
    pub(super) fn cut(&mut self, start: u64, range: Range<u64>) -> Option<Extent> {
        let whole = self.remove(start)?;
        for rest in [whole.range.start..range.start, range.end..whole.range.end] {
            match (!rest.is_empty()).then(|| whole.part(rest)) {
                Some(rest) if rest.owner == whole.owner => self.list(rest),
                // An idle margin may join another owner's extent.
                Some(rest) => self.insert(rest),
                None => {}
            }
        }
        Some(whole.part(range))
    }
}

#[cfg(all(test, not(shuttle)))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SPAN: u64 = 32;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn memory_is_never_shared_lost_or_given_away_while_busy(
            steps in prop::collection::vec((0..3u8, 1..3u64, 1..12u64, any::<usize>()), 0..80),
        ) {
            let mut free = Extents::default();
            [0, SPAN].into_iter().for_each(|at| free.insert(Extent::idle(at..at + SPAN, at)));
            // For each byte, the owner and the count of its last use.
            let (mut uses, mut live) = ([(NOBODY, 0); 2 * SPAN as usize], Vec::<Extent>::new());
            let bytes_of = |range: Range<u64>| range.map(|at| at as usize);
            for (now, (action, owner, bytes, pick)) in (1..).zip(steps) {
                if action == 0 && !live.is_empty() {
                    let block = live.swap_remove(pick % live.len());
                    bytes_of(block.range.clone()).for_each(|at| uses[at] = (owner, now));
                    free.insert(block.used_by(owner, now));
                } else if let Some(block) = free.take(owner, bytes) {
                    let Range { start, end } = block.range;
                    prop_assert_eq!((end - start, (end - 1) / SPAN), (bytes, start / SPAN));
                    prop_assert!(live.iter().all(|it| it.range.end <= start || end <= it.range.start));
                    for (user, count) in bytes_of(start..end).map(|at| uses[at]) {
                        prop_assert!(user == NOBODY || user == owner && count <= block.count);
                    }
                    live.push(block);
                }
                for margin in free.by_start.values().flat_map(Extent::margins) {
                    prop_assert!(bytes_of(margin).all(|at| uses[at].0 == NOBODY));
                }
            }
            live.extend([NOBODY, 1, 2].into_iter().flat_map(|it| free.extract(it, 0, |_| true)));
            live.into_iter().for_each(|it| free.insert(Extent::idle(it.range, it.span)));
            prop_assert_eq!(free.of(NOBODY, 0).map(Extent::bytes).collect::<Vec<_>>(), [SPAN; 2]);
        }
    }
}
