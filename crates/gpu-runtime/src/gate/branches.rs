//! Spreads one stream's operations over a few branches of a graph, as far as their memory allows.
//!
//! Memory is compared by address, since a dropped buffer's memory is soon another's. An operation
//! that may touch more than it declares follows everything before it, and everything follows it.

use std::ops::Range;

use gpu_core::{Launch, ParameterKind};
use smallvec::SmallVec;

use super::Command;
use super::step::After;
use crate::launch::Kernel;
use crate::memory::Access;

/// Drivers gain little from more, and lose with many.
const LANES: usize = 4;
/// With this many uses to compare with, the branches are joined, which bounds the cost of a step.
const MOST_USES: usize = 512;
/// A word that is passed by value may be an address if it lies here.
const ADDRESSES: Range<u64> = 1 << 32..1 << 57;

#[derive(Clone, Debug)]
struct Use {
    bytes: Range<u64>,
    write: bool,
}

impl Use {
    fn conflicts_with(&self, other: &Self) -> bool {
        (self.write || other.write)
            && self.bytes.start < other.bytes.end
            && other.bytes.start < self.bytes.end
    }
}

type Uses = SmallVec<[Use; 6]>;

/// All that `command` touches, if that is known.
fn uses_of(command: &Command<'_>, accesses: &[Access<'_>]) -> Option<Uses> {
    let as_use = |&Access { allocation, write }: &Access<'_>| Use {
        bytes: allocation.address.0..allocation.address.offset(allocation.bytes).0,
        write: write || allocation.backing.as_ref().is_some_and(|it| it.is_unordered()),
    };
    let mut uses = accesses.iter().map(as_use).collect();
    match command {
        Command::Launch(launch, kernel) => account_for(launch, kernel, &mut uses).map(|()| uses),
        // A library may have state of its own on the device.
        Command::Foreign(_) | Command::Call(_) | Command::Routine(..) => None,
        _ => Some(uses),
    }
}

/// Fails unless each address among the arguments lies in one of `uses`, which it may then write.
fn account_for(launch: &Launch<'_>, kernel: &Kernel, uses: &mut Uses) -> Option<()> {
    if launch.cooperative || launch.dependent || kernel.may_reach_variables() {
        return None;
    }
    for (parameter, bytes) in kernel.parameters()?.iter().zip(launch.arguments) {
        let (addresses, write) = match parameter.kind {
            ParameterKind::Pointer { writable, .. } => (1..u64::MAX, writable),
            _ => (ADDRESSES, true),
        };
        let words = bytes.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it));
        for address in words.filter(|it| addresses.contains(it)) {
            uses.iter_mut().find(|it| it.bytes.contains(&address))?.write |= write;
        }
    }
    Some(())
}

/// For each lane, how many steps there were once its latest one that counts had been placed.
type Clock = [usize; LANES];

#[derive(Default)]
pub(super) struct Branches {
    /// The steps so far.
    len: usize,
    /// What each lane's next step is already behind.
    lanes: [Clock; LANES],
    /// The step that joined the branches last, counted as in a [`Clock`].
    joint: usize,
    /// The uses since then, each with its step's lane and what that step is behind, itself included.
    uses: Vec<(Use, usize, Clock)>,
}

impl Branches {
    /// Takes the next step, and gives those that it must follow.
    pub(super) fn place(&mut self, command: &Command<'_>, accesses: &[Access<'_>]) -> After {
        self.place_uses(uses_of(command, accesses))
    }

    fn place_uses(&mut self, uses: Option<Uses>) -> After {
        let uses = uses.filter(|it| self.uses.len() + it.len() <= MOST_USES);
        // On each lane, the latest step that this one must follow.
        let mut needs = self.lanes;
        if let Some(uses) = &uses {
            needs = Default::default();
            for (earlier, lane, clock) in &self.uses {
                if uses.iter().any(|it| it.conflicts_with(earlier)) {
                    needs[*lane] = *clock;
                }
            }
        }
        // It goes on a lane whose end it must follow anyway, or else on the one that has rested longest.
        let end = |lane: &usize| self.lanes[*lane][*lane];
        let followed = (0..LANES)
            .filter(|lane| end(lane) > 0 && needs[*lane][*lane] == end(lane))
            .max_by_key(end);
        let lane = followed.or((0..LANES).min_by_key(end)).unwrap_or(0);
        needs[lane] = self.lanes[lane];

        let is_implied =
            |at: usize| (0..LANES).any(|other| other != at && needs[other][at] >= needs[at][at]);
        let mut after: After =
            (0..LANES).filter(|&at| !is_implied(at)).map(|at| needs[at][at] - 1).collect();
        if after.is_empty() {
            after.extend(self.joint.checked_sub(1));
        }
        after.sort_unstable();

        self.len += 1;
        let Some(uses) = uses else {
            (self.lanes, self.joint) = (Default::default(), self.len);
            self.uses.clear();
            return after;
        };
        let mut clock = std::array::from_fn(|at| needs.iter().map(|it| it[at]).max().unwrap_or(0));
        clock[lane] = self.len;
        self.lanes[lane] = clock;
        self.uses.extend(uses.into_iter().map(|it| (it, lane, clock)));
        after
    }
}

#[cfg(all(test, not(shuttle)))]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn edges(steps: &[Option<Uses>]) -> Vec<After> {
        let mut branches = Branches::default();
        steps.iter().map(|uses| branches.place_uses(uses.clone())).collect()
    }

    fn any_step() -> impl Strategy<Value = Option<Uses>> {
        let one = (0..40u64, 1..4u64, any::<bool>())
            .prop_map(|(at, len, write)| Use { bytes: at..at + len, write });
        prop::option::weighted(0.95, prop::collection::vec(one, 0..3).prop_map(Uses::from_vec))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn steps_that_conflict_are_ordered_and_no_edge_is_spare(steps in prop::collection::vec(any_step(), 0..40)) {
            let mut before = Vec::<BTreeSet<usize>>::new();
            for (step, after) in steps.iter().zip(edges(&steps)) {
                let indirect: BTreeSet<_> = after.iter().flat_map(|&it| before[it].clone()).collect();
                prop_assert!(after.iter().all(|it| !indirect.contains(it)));
                let all = &indirect | &after.into_iter().collect();
                for (at, earlier) in steps.iter().enumerate().take(before.len()) {
                    let conflict = step.as_ref().zip(earlier.as_ref()).is_none_or(|(ours, theirs)| {
                        ours.iter().any(|it| theirs.iter().any(|other| it.conflicts_with(other)))
                    });
                    prop_assert!(!conflict || all.contains(&at));
                }
                before.push(all);
            }
        }
    }

    #[test]
    fn independent_steps_take_the_lanes_in_turn_until_there_are_too_many_to_compare() {
        let write = |at| Some(Uses::from_iter([Use { bytes: at..at + 1, write: true }]));
        let edges = edges(&Vec::from_iter((0..=MOST_USES as u64 + 1).map(write)));
        assert!(edges[..LANES].iter().all(After::is_empty));
        assert!((LANES..MOST_USES).all(|at| edges[at][..] == [at - LANES]));
        assert_eq!((edges[MOST_USES].len(), &edges[MOST_USES + 1][..]), (LANES, &[MOST_USES][..]));
    }
}
