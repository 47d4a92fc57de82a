//! The gate's branch for a thread that is capturing a graph.
//!
//! The runtime records operations itself, and hands a backend the finished graph. So no mark is ever
//! captured, a failed capture leaves every stream as it was, and a backend that has no graphs can
//! still replay one.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use gpu_core::{Capability, DevicePtr, Error, ErrorKind, Result};

use super::{Action, Command, Gate, Operation, Point, Step};
use crate::memory::{Access, Allocation};
use crate::process::{Mode, Raw};
use crate::progress::{Context, unique_id};

// It points into the capturing call's own frame, so it has no destructor to outlive.
scoped_tls::scoped_thread_local!(static RECORDER: RefCell<Recorder>);

/// What a capture made.
#[derive(Default)]
pub(crate) struct Capture {
    pub(crate) steps: Vec<Step>,
    /// What the steps use, in the order that it is locked in, and whether they write it.
    pub(crate) memory: Vec<(Arc<Allocation>, bool)>,
    /// Whether only the driver's graph can run the steps.
    pub(crate) has_foreign_work: bool,
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.memory.drain(..).for_each(|(allocation, _)| Allocation::release(allocation));
    }
}

/// An event recorded during a capture: the steps that it comes after.
#[derive(Clone)]
pub(crate) struct CapturedPoint {
    capture: u64,
    steps: Vec<usize>,
}

/// Blocks are interchangeable when they come from the same place and have the same size. Another
/// stream's block would tie two branches of the graph together.
pub(crate) type ScratchKey = (u64, usize);

struct Recorder {
    id: u64,
    context: Arc<Context>,
    steps: Vec<Step>,
    /// The id of each step's stream.
    streams: Vec<u64>,
    /// For each stream, the steps that its next one comes after.
    frontiers: HashMap<u64, Vec<usize>>,
    histories: BTreeMap<*const Allocation, History>,
    /// The blocks allocated in this capture.
    scratch: HashMap<DevicePtr, ScratchKey>,
    /// Those of them that no step has written since they were allocated.
    unwritten: HashSet<DevicePtr>,
    /// Those of them that have been dropped, for the capture to use again.
    spare: HashMap<ScratchKey, Vec<Arc<Allocation>>>,
}

struct History {
    allocation: Arc<Allocation>,
    write: Option<usize>,
    reads: Vec<usize>,
}

/// Runs `body`, turning what this thread enqueues on `context`'s device into steps.
pub(crate) fn capture<T, E: From<Error>>(
    context: &Arc<Context>,
    body: impl FnOnce() -> Result<T, E>,
) -> Result<(Capture, T), E> {
    context.run_outside_capture("capture", || Ok(()))?;
    let recorder = RefCell::new(Recorder {
        id: unique_id(),
        context: context.clone(),
        steps: Vec::new(),
        streams: Vec::new(),
        frontiers: HashMap::new(),
        histories: BTreeMap::new(),
        scratch: HashMap::new(),
        unwritten: HashSet::new(),
        spare: HashMap::new(),
    });
    let output = RECORDER.set(&recorder, || Mode::Capturing.scope(body))?;
    let Recorder { steps, histories, .. } = recorder.into_inner();
    let memory = histories.into_values().map(|it| (it.allocation, it.write.is_some())).collect();
    let has_foreign_work = steps.iter().any(|step| matches!(step.action, Action::Foreign(_)));
    Ok((Capture { steps, memory, has_foreign_work }, output))
}

/// Whether this thread is capturing a graph for `context`'s device.
pub(crate) fn is_capturing(context: &Arc<Context>) -> bool {
    RECORDER.is_set() && RECORDER.with(|it| Arc::ptr_eq(&it.borrow().context, context))
}

fn refusal(message: &str) -> Error {
    Error::new(ErrorKind::NotCapturable, message)
}

/// Lends this thread's recorder to `body`, which runs no code of the user's.
fn with_recorder<T>(gate: &Gate, body: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
    if !is_capturing(gate.context()) {
        return Err(refusal("this thread is capturing a graph for another device"));
    }
    RECORDER.with(|recorder| body(&mut recorder.borrow_mut()))
}

#[inline(never)]
pub(super) fn record(gate: &Gate, operation: Operation<'_>) -> Result<()> {
    let (Operation { command, accesses, .. }, stream) = (operation, gate.id());
    gate.check_owns(accesses)?;
    let add = |action| with_recorder(gate, |recorder| recorder.add(stream, accesses, action));
    match command {
        Command::Launch(launch, kernel) => add(Action::launch(launch, kernel)),
        Command::Copy(copy) => add(Action::Copy(copy)),
        Command::Copy2d(rows) => add(Action::Copy2d(rows)),
        Command::CopyBatch(copies) => copies.iter().try_for_each(|&copy| add(Action::Copy(copy))),
        Command::Fill(fill) => add(Action::Fill(fill)),
        Command::Foreign(enqueue) if gate.context().has(Capability::ForeignCapture) => {
            add(Action::Foreign(Raw::new(gate.capture_foreign(enqueue)?)))
        }
        Command::Foreign(_) => Err(refusal("this device cannot capture foreign work")),
        Command::Point(point) => with_recorder(gate, |recorder| {
            let steps = recorder.frontiers.get(&stream).cloned().unwrap_or_default();
            *point = Some(Point::Captured(CapturedPoint { capture: recorder.id, steps }));
            Ok(())
        }),
        Command::WaitFor(Point::Captured(point)) => {
            with_recorder(gate, |it| it.wait(stream, point))
        }
        Command::WaitFor(_) => {
            Err(refusal("a graph cannot wait for an event from outside its capture"))
        }
        _ => Err(refusal("a graph cannot hold this operation")),
    }
}

impl Recorder {
    fn add(&mut self, stream: u64, accesses: &[Access<'_>], action: Action) -> Result<()> {
        // The host could hold a slice of such memory during a replay, and no borrow would say so.
        if accesses.iter().any(|access| access.allocation.host().is_some()) {
            let message =
                "a graph cannot hold pinned or managed memory. Copy before or after the replay";
            return Err(refusal(message));
        }
        for access in accesses.iter().filter(|access| access.write) {
            self.unwritten.remove(&access.allocation.address);
        }
        // Its block may be an earlier temporary's, which each replay writes first.
        if accesses.iter().any(|it| self.unwritten.contains(&it.allocation.address)) {
            let message = "it reads a buffer that this capture allocated and has not written. \
                           Allocate a graph's inputs before the capture";
            return Err(refusal(message));
        }
        let index = self.steps.len();
        let mut after = self.frontiers.insert(stream, vec![index]).unwrap_or_default();
        for &Access { allocation, write } in accesses {
            allocation.usage.add_alias(write);
            let history = self.histories.entry(Arc::as_ptr(allocation)).or_insert_with(|| {
                History { allocation: allocation.clone(), write: None, reads: Vec::new() }
            });
            after.extend(history.write);
            if write {
                after.append(&mut history.reads);
                history.write = Some(index);
            } else {
                history.reads.push(index);
            }
        }
        // A stream's steps form a chain, so its latest stands for the rest. Drivers run a graph
        // with no spare edges fastest.
        after.retain(|&step| step != index);
        after.sort_unstable_by_key(|&step| (self.streams[step], std::cmp::Reverse(step)));
        after.dedup_by_key(|step| self.streams[*step]);
        after.sort_unstable();
        self.steps.push(Step { action, after });
        self.streams.push(stream);
        Ok(())
    }

    fn wait(&mut self, stream: u64, point: &CapturedPoint) -> Result<()> {
        if point.capture != self.id {
            return Err(refusal("the event is from another capture"));
        }
        let frontier = self.frontiers.entry(stream).or_default();
        frontier.extend(&point.steps);
        frontier.sort_unstable();
        frontier.dedup();
        Ok(())
    }
}

impl Gate {
    /// In a capture, gives a block for `bytes` of the graph's scratch: one with this `key` that the
    /// capture has finished with, or else what `allocate` gives. The memory is real at once, and the
    /// graph keeps it. Outside a capture it gives `None`.
    pub(crate) fn scratch(
        &self,
        key: ScratchKey,
        bytes: usize,
        allocate: impl FnOnce() -> Result<Arc<Allocation>>,
    ) -> Result<Option<Arc<Allocation>>> {
        if Mode::current() != Mode::Capturing {
            return Ok(None);
        }
        let spare = with_recorder(self, |it| Ok(it.spare.get_mut(&key).and_then(Vec::pop)))?;
        let block = spare.map_or_else(allocate, Ok)?;
        with_recorder(self, |recorder| {
            recorder.scratch.insert(block.address, key);
            match bytes {
                0 => recorder.unwritten.remove(&block.address),
                _ => recorder.unwritten.insert(block.address),
            };
            Ok(())
        })?;
        Ok(Some(block))
    }
}

/// Takes a buffer's reference to a block that something else also holds. If that is only this
/// thread's capture, which allocated it, later steps may use the block again.
pub(crate) fn offer_scratch(block: Arc<Allocation>) {
    if Mode::current() != Mode::Capturing || Arc::strong_count(&block) != 2 {
        return;
    }
    RECORDER.with(|recorder| {
        let recorder = &mut *recorder.borrow_mut();
        if let Some(key) = recorder.scratch.get(&block.address)
            && recorder.histories.contains_key(&Arc::as_ptr(&block))
        {
            recorder.spare.entry(*key).or_default().push(block.clone());
        }
    });
}
