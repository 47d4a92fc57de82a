//! Gives a chunk to the driver: as a graph that it keeps and patches, or else one step at a time.
//!
//! A hash only chooses the graph. What runs is right whichever is chosen, since every step is compared
//! with the one that its node has.

use std::hash::BuildHasher;

use gpu_core::{Error, ErrorKind, Graph, Result, Stream};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Chunk, SharedStream};
use crate::device::Device;
use crate::gate::{Action, Recordings, Step};
use crate::process::Raw;
use crate::progress::Cost;

/// A shorter chunk gains nothing as a graph.
const FEWEST_STEPS: usize = 4;
/// The most steps in all of one stream's graphs.
const MOST_STEPS: usize = 8192;
/// The most hashes that are remembered as seen.
const MOST_SEEN: usize = 1 << 15;

/// What building and recording may still cost, in quarters of a microsecond. It keeps work that repeats
/// too seldom to gain from being slowed by more than a few percent.
struct Credit(usize);

impl Credit {
    const MOST: usize = Self::BUILD * MOST_STEPS;
    const BUILD: usize = 36;
    const RECORD: usize = 160;
    /// What a step earns when it is sent by itself.
    const ALLOWANCE: usize = 1;
    /// What a step saves when it is sent in a graph.
    const SAVING: usize = 12;

    fn earn(&mut self, amount: usize) {
        self.0 = Self::MOST.min(self.0 + amount);
    }

    fn try_spend(&mut self, amount: usize) -> bool {
        self.0.checked_sub(amount).map(|left| self.0 = left).is_some()
    }
}

struct Kept {
    /// Before `steps`, whose kernels and recordings it uses.
    graph: Raw<Box<dyn Graph>>,
    /// What its nodes now are.
    steps: Vec<Step>,
    last_used: u64,
}

pub(super) struct Sender {
    graphs: FxHashMap<u64, Kept>,
    /// The steps in all of `graphs`.
    kept_steps: usize,
    /// The hashes of chunks' shapes and of libraries' calls. A shape that cannot be a graph is also
    /// here with its bits inverted.
    seen: FxHashSet<u64>,
    credit: Credit,
    stream: SharedStream,
    /// Last, so that no kernel is the last to hold it, and closes it under a lock.
    device: Device,
}

impl Sender {
    pub(super) fn new(device: &Device, stream: SharedStream) -> Self {
        let (graphs, seen) = Default::default();
        Self {
            graphs,
            kept_steps: 0,
            seen,
            credit: Credit(Credit::MOST),
            stream,
            device: device.clone(),
        }
    }

    pub(super) fn stream(&self) -> &dyn Stream {
        &***self.stream
    }

    /// Leaves other steps in `chunk`, or the same. After an error, the steps before the one that it names have been sent.
    ///
    /// # Safety
    ///
    /// Each step has been checked, and what it names is ordered and stamped.
    pub(super) unsafe fn send(&mut self, chunk: &mut Chunk) -> Result<()> {
        let len = chunk.steps.len();
        // SAFETY: the caller says so.
        match unsafe { self.send_as_a_graph(chunk) } {
            Ok(true) => {
                self.credit.earn(len * Credit::SAVING);
                return Ok(());
            }
            Ok(false) => {}
            Err(error) if error.kind() == ErrorKind::DeviceLost => return Err(error),
            Err(error) => tracing::debug!(%error, "a batch is sent step by step"),
        }
        self.credit.earn(len * Credit::ALLOWANCE);
        // SAFETY: the caller says so.
        let issue = |action: &Action| unsafe { action.issue(self.device.context(), self.stream()) };
        chunk
            .steps
            .iter()
            .try_for_each(|Step { action, .. }| issue(action).map_err(|it| blame(action, it)))
    }

    /// Says whether it did. Otherwise nothing has been enqueued.
    ///
    /// # Safety
    ///
    /// As for [`send`](Self::send).
    unsafe fn send_as_a_graph(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let len = chunk.steps.len();
        // SAFETY: the caller says so.
        let Some(shape) = (unsafe { self.prepare(chunk)? }) else { return Ok(false) };
        let mut kept = self.take(shape);
        // SAFETY: the caller says so, and a graph that is half patched is never launched.
        if let Some(unfit) = kept.take_if(|it| !unsafe { it.patch(&chunk.steps) }) {
            self.retire(unfit);
        }
        let mut kept = match kept {
            Some(kept) => kept,
            None if self.credit.try_spend(len * Credit::BUILD) => {
                // SAFETY: the caller says so, and the graph is kept with its steps.
                let graph = Raw::new(unsafe { Step::build(self.device.context(), &chunk.steps)? });
                tracing::debug!(device = %self.device, steps = len, "built a graph for a batch");
                Kept { graph, steps: Vec::new(), last_used: 0 }
            }
            None => return Ok(false),
        };
        // SAFETY: its nodes are the chunk's steps, which the caller vouches for.
        if let Err(error) = unsafe { self.stream.launch_graph(&**kept.graph) } {
            self.retire(kept);
            return Err(error);
        }
        std::mem::swap(&mut kept.steps, &mut chunk.steps);
        kept.last_used = chunk.count;
        self.keep(shape, kept);
        Ok(true)
    }

    /// Gives each of the chunk's calls its recording, and gives the shape of its graph. It gives `None`
    /// for a chunk that is not worth one.
    ///
    /// # Safety
    ///
    /// As for [`send`](Self::send).
    unsafe fn prepare(&mut self, chunk: &mut Chunk) -> Result<Option<u64>> {
        let (len, mut shape) = (chunk.steps.len(), chunk.shape);
        if len < FEWEST_STEPS || self.seen.contains(&!shape) {
            return Ok(None);
        } else if self.seen.len() >= MOST_SEEN {
            self.seen.clear();
        }
        let recordings = self.device.part::<Recordings>();
        let (is_new, mut missing, mut new_calls) = (self.seen.insert(shape), 0, 0);
        for step in &mut chunk.steps {
            if let Action::Routine(call, recording) = &mut step.action {
                *recording = recordings.find(call);
                missing += usize::from(recording.is_none());
                new_calls += usize::from(
                    recording.is_none() && self.seen.insert(FxBuildHasher.hash_one(call)),
                );
            }
        }
        // A call that may never come again costs about what eight other steps save.
        if is_new || new_calls > len / 8 || !self.credit.try_spend(missing * Credit::RECORD) {
            return Ok(None);
        }
        for step in &mut chunk.steps {
            let Action::Routine(call, recording) = &mut step.action else { continue };
            // SAFETY: the caller vouches for the call.
            let make = || unsafe { recordings.find_or_make(self.device.context(), call) };
            let made = recording.take().map_or_else(make, Ok)?;
            let recording = recording.insert(made);
            let Some(its_shape) = recording.shape() else {
                self.seen.insert(!chunk.shape);
                return Ok(None);
            };
            shape = FxBuildHasher.hash_one((shape, its_shape));
        }
        Ok(Some(shape))
    }

    fn take(&mut self, shape: u64) -> Option<Kept> {
        self.graphs.remove(&shape).inspect(|kept| self.kept_steps -= kept.steps.len())
    }

    fn keep(&mut self, shape: u64, kept: Kept) {
        self.kept_steps += kept.steps.len();
        self.graphs.insert(shape, kept);
        while self.kept_steps > MOST_STEPS
            && let Some((&oldest, _)) = self.graphs.iter().min_by_key(|(_, it)| it.last_used)
            && let Some(oldest) = self.take(oldest)
        {
            self.retire(oldest);
        }
    }

    fn retire(&self, kept: Kept) {
        let context = self.device.context();
        context.retire(context.all_work(), Cost::Free, kept);
    }
}

impl Kept {
    /// Makes its nodes `steps`, and says whether it could. Otherwise it is of no more use.
    ///
    /// # Safety
    ///
    /// As for [`Step::build`].
    unsafe fn patch(&self, steps: &[Step]) -> bool {
        self.steps.len() == steps.len()
            && steps.iter().zip(&self.steps).enumerate().all(|(index, (new, old))| {
                // SAFETY: the caller says so.
                let put = || unsafe { new.action.put_in(&**self.graph, index) };
                new.has_shape_of(old) && (new.action.repeats(&old.action) || put().is_ok())
            })
    }
}

/// A lost device is some earlier kernel's doing.
fn blame(action: &Action, error: Error) -> Error {
    if error.kind() == ErrorKind::DeviceLost {
        return error;
    }
    let (name, cause) = (action.name(), error.message());
    error.restate(error.kind(), format!("`{name}` was accepted for a batch and then failed, so its stream runs nothing more: {cause}"))
}
