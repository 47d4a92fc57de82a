//! Where a run is cut.
//!
//! A graph serves again only if the same operations are cut in the same places. So a chunk ends after
//! three operations that hash to a certain value, and a sequence that has shifted soon falls into its
//! old cuts. Early chunks are short, so that the device does not run dry while they fill.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::gate::branches::Branches;
use crate::gate::step::After;
use crate::gate::{Action, Command, Step};

/// A chunk has at least a third as many steps as the run has had, within these bounds.
const LEAST: (usize, usize) = (16, 64);
/// It ends after this many more, whatever they hash to.
const MOST_EXTRA: usize = 32;

#[derive(Default)]
pub(super) struct Chunk {
    pub(super) steps: Vec<Step>,
    /// A hash of its kernels, its other kinds of operation and their order, and of no argument.
    pub(super) shape: u64,
    /// The timeline's count at its last step.
    pub(super) count: u64,
    pub(super) branches: Branches,
    recent: [u64; 3],
}

impl Chunk {
    /// An empty one that uses the memory of `steps`.
    pub(super) fn reusing(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }

    #[inline]
    pub(super) fn push(&mut self, command: &Command<'_>, action: Action, after: After, count: u64) {
        let kind = match command {
            Command::Launch(it, kernel) => {
                FxBuildHasher.hash_one((kernel.identity(), it.cluster, it.dependent))
            }
            Command::Routine(routine, _) => FxBuildHasher.hash_one(routine),
            _ => FxBuildHasher.hash_one(std::mem::discriminant(&action)),
        };
        self.shape = FxBuildHasher.hash_one((self.shape, kind, &after));
        (self.recent, self.count) = ([self.recent[1], self.recent[2], kind], count);
        self.steps.push(Step { action, after });
    }

    /// Whether it is complete, in a run that has had `run` operations.
    #[inline]
    pub(super) fn should_end(&self, run: usize) -> bool {
        let extra = self.steps.len().checked_sub((run / 3).clamp(LEAST.0, LEAST.1));
        extra.is_some_and(|it| {
            it >= MOST_EXTRA || FxBuildHasher.hash_one(self.recent).is_multiple_of(8)
        })
    }
}
