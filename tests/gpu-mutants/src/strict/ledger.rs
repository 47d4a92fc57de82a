//! What the wrapper has given out, and when each thing may be dropped.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use gpu_core::RawHandle;

use super::blocks::{Block, Place};
use super::clock::{Clock, Moment};
use super::queues::{Queue, Tenure};
use super::{Checked, require};
use crate::token::Token;

/// Names one object or queue. None is used twice.
pub(crate) type Id = u64;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The operations that the caller can know to have finished.
    pub(super) finished: Clock,
    pub(super) objects: HashMap<Id, Object>,
    pub(super) queues: HashMap<Id, Queue>,
    /// The queue behind each stream object. A borrowed or adopted stream shares its maker's.
    pub(super) streams: HashMap<Id, (Id, Tenure)>,
    /// The queue that each vendor's handle named last.
    pub(super) handles: HashMap<RawHandle, Id>,
    /// What each event stands for.
    pub(super) recordings: HashMap<Id, Clock>,
    /// Each opened device, with the index of a peer that it has connected.
    pub(super) peers: HashSet<(Id, usize)>,
    pub(super) blocks: BTreeMap<Place, Block>,
    /// The start and end of allocations that have gone, by which a dangling argument is known.
    pub(super) freed: BTreeMap<u64, u64>,
    /// Each live import, with its device or pool and its handle.
    imports: HashMap<Id, (Id, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Object {
    /// The operations that need it.
    pub(super) uses: Clock,
    /// The memory that goes when it does.
    pub(super) blocks: BTreeSet<Place>,
    /// The objects that must outlive it.
    needs: Vec<Id>,
    /// How many objects it must outlive.
    dependents: usize,
}

impl Ledger {
    pub(super) fn object(&mut self, id: Id) -> &mut Object {
        self.objects.entry(id).or_default()
    }

    pub(super) fn note_use(&mut self, id: Id, moment: Moment) {
        let uses = &mut self.objects.entry(id).or_default().uses;
        uses.forget(&self.finished);
        uses.add(moment);
    }

    /// Notes that `needs`, and no others, must outlive `id`.
    pub(crate) fn set_needs(&mut self, id: Id, needs: Vec<Id>) {
        needs.iter().for_each(|&need| self.object(need).dependents += 1);
        for need in std::mem::replace(&mut self.object(id).needs, needs) {
            self.objects
                .entry(need)
                .and_modify(|it| it.dependents = it.dependents.saturating_sub(1));
        }
    }

    /// `scope` is the device's index or the pool's id. The two never coincide.
    pub(crate) fn check_import(&self, scope: Id, handle: &[u8]) -> Checked {
        let is_new = !self.imports.values().any(|it| (it.0, &*it.1) == (scope, handle));
        require!(is_new, ImportOnce, "the earlier import has not been dropped");
        Ok(())
    }

    pub(crate) fn note_import(&mut self, memory: &Token, scope: Id, handle: &[u8]) {
        self.imports.insert(memory.id, (scope, handle.into()));
    }

    /// Forgets an object that is being dropped. Doing so again does nothing.
    pub(crate) fn release(&mut self, id: Id) -> Checked {
        self.recordings.remove(&id);
        self.imports.remove(&id);
        self.release_stream(id)?;
        self.set_needs(id, Vec::new());
        let Object { mut uses, blocks, dependents, .. } =
            self.objects.remove(&id).unwrap_or_default();
        let blocks: Vec<_> = blocks.into_iter().filter_map(|it| self.remove_block(it)).collect();
        let unfreed = blocks.iter().filter(|block| block.allocated.is_some()).count();
        require!(unfreed == 0, EmptyPool, "{unfreed} are not");
        require!(dependents == 0, OutlivesDependents, "{dependents} of them are still alive");
        blocks.iter().for_each(|block| uses.merge(&block.uses));
        require!(uses.is_within(&self.finished), OutlivesWork, "nothing has shown that it has");
        Ok(())
    }
}
