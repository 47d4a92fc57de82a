//! The gate's branch for a thread that is capturing a graph.
//!
//! The runtime records operations itself, and hands a backend the finished graph. So no mark is ever
//! captured, a failed capture leaves every stream as it was, and a backend that has no graphs can
//! still replay one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;

use gpu_core::{Capability, Error, ErrorKind, Result};
use rustc_hash::FxHashMap;

use super::arena::Cutter;
use super::branches::Branches;
use super::extents::{Turn, keep_latest};
use super::recordings::OwnedCall;
use super::step::After;
use super::{Action, Arena, Command, Gate, Operation, Point, Recordings, Step, Supplier};
use crate::device::Device;
use crate::memory::{Access, Allocation, Attachable, Hold, StillMapped};
use crate::process::{Mode, Raw};
use crate::progress::{Context, unique_id};

/// The recorder is absent once its capture has ended.
type State = (Arc<Context>, RefCell<Option<Recorder>>);

crate::sync::thread_local! {
    /// Its [`Session`] empties it. It has no destructor, so other thread-locals' can still capture.
    static CURRENT: ManuallyDrop<RefCell<Option<Rc<State>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// What a capture made.
pub(crate) struct Capture {
    pub(crate) steps: Vec<Step>,
    /// What the steps use, in the order that it is locked in. One token stands for all their scratch.
    pub(crate) memory: Vec<Hold>,
    /// Where the growable buffers are in `memory`, in the order that they are kept from shrinking in.
    growable: Vec<usize>,
    pub(crate) arena: Arc<Arena>,
    /// Whether only the driver's graph can run the steps.
    pub(crate) has_foreign_work: bool,
    /// Whether the steps use pinned or managed memory.
    pub(crate) has_host_memory: bool,
    /// Whether they use managed memory that only one stream may touch at a time.
    pub(crate) has_exclusive_memory: bool,
}

impl Capture {
    /// Keeps its growable buffers from shrinking, unless one is already too short.
    pub(crate) fn keep_mapped(&self) -> Result<StillMapped<'_>> {
        StillMapped::new(self.growable.iter().map(|&at| &self.memory[at]))
    }
}

/// An event recorded during a capture: the steps that it comes after.
#[derive(Clone)]
pub(crate) struct CapturedPoint {
    capture: u64,
    steps: Vec<Turn>,
}

struct Recorder {
    id: u64,
    device: Device,
    steps: Vec<Step>,
    /// For each stream, the steps that its next one comes after.
    frontiers: FxHashMap<u64, Vec<Turn>>,
    /// For two streams, the latest step of the second that the first is known to follow.
    followed: FxHashMap<(u64, u64), usize>,
    /// The memory from outside the capture that steps have used.
    outside: FxHashMap<*const Allocation, (Hold, History)>,
    /// By address, the buffers that the capture has allocated and not seen dropped.
    scratch: BTreeMap<u64, Scratch>,
    cutter: Cutter,
    /// What the first steps follow as branches, for as long as they are all of one stream that has those.
    spread: Vec<After>,
    branches: Branches,
}

/// The last write of some memory, and the reads since.
#[derive(Default)]
struct History {
    write: Option<Turn>,
    reads: Vec<Turn>,
}

impl History {
    /// Notes a use by `turn`, and adds what that must follow to `after`.
    fn note(&mut self, turn: Turn, write: bool, after: &mut Vec<Turn>) {
        after.extend(self.write);
        if write {
            after.append(&mut self.reads);
            self.write = Some(turn);
        } else if let Some(earlier) = self.reads.iter_mut().find(|it| it.stream == turn.stream) {
            *earlier = turn;
        } else {
            self.reads.push(turn);
        }
    }
}

struct Scratch {
    end: u64,
    /// The last uses of the buffers that were here before count as reads, which its first write follows.
    history: History,
}

/// While it lives, what this thread enqueues on its arena's device becomes steps.
pub(crate) struct Session {
    state: Rc<State>,
    arena: Arc<Arena>,
}

impl Session {
    pub(crate) fn begin(arena: &Arc<Arena>) -> Result<Self> {
        let context = arena.device().context();
        let recorder = Recorder {
            cutter: context.run_outside_capture("capture", || Cutter::new(arena))?,
            id: unique_id(),
            device: arena.device().clone(),
            steps: Vec::new(),
            frontiers: FxHashMap::default(),
            followed: FxHashMap::default(),
            outside: FxHashMap::default(),
            scratch: BTreeMap::new(),
            spread: Vec::new(),
            branches: Branches::default(),
        };
        let state = Rc::new((context.clone(), RefCell::new(Some(recorder))));
        CURRENT.with(|current| current.replace(Some(state.clone())));
        Mode::set_capturing(true);
        Ok(Self { state, arena: arena.clone() })
    }

    pub(crate) fn finish(self) -> Result<Capture> {
        let recorder = self.state.1.try_borrow_mut().ok().and_then(|mut it| it.take());
        let arena = self.arena.clone();
        drop(self);
        recorder.map(|it| gather(it, &arena)).ok_or_else(finding_memory)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        Mode::set_capturing(false);
        CURRENT.with(|current| current.take());
    }
}

fn gather(recorder: Recorder, arena: &Arc<Arena>) -> Capture {
    let Recorder { mut steps, outside, cutter, spread, frontiers, .. } = recorder;
    if spread.len() == steps.len() && frontiers.len() == 1 {
        steps.iter_mut().zip(spread).for_each(|(step, after)| step.after = after);
    }
    let context = arena.device().context();
    let mut memory: Vec<_> = outside.into_values().map(|(hold, _)| hold).collect();
    memory.extend(cutter.finish());
    memory.sort_by_key(|hold| Arc::as_ptr(hold.allocation()));
    let lock_of = |at: &usize| memory[*at].resizable().map(Arc::as_ptr);
    let mut growable: Vec<_> = (0..memory.len()).filter(|at| lock_of(at).is_some()).collect();
    growable.sort_by_key(lock_of);
    let allocations = || memory.iter().map(|hold| hold.allocation());
    Capture {
        growable,
        arena: arena.clone(),
        has_foreign_work: context.has(Capability::NativeGraphs)
            && steps.iter().any(|step| matches!(step.action, Action::Foreign(_))),
        has_host_memory: allocations().any(|it| it.host().is_some()),
        has_exclusive_memory: allocations()
            .any(|it| it.attachable().is_some_and(Attachable::is_exclusive)),
        steps,
        memory,
    }
}

/// Whether this thread is capturing a graph for `context`'s device.
pub(crate) fn is_capturing(context: &Arc<Context>) -> bool {
    state_for(context).is_some()
}

fn state_for(context: &Arc<Context>) -> Option<Rc<State>> {
    CURRENT.with(|current| current.borrow().clone()).filter(|it| Arc::ptr_eq(&it.0, context))
}

/// For a pool's out-of-memory handler that uses the capture.
fn finding_memory() -> Error {
    refusal("the capture is in the middle of finding memory")
}

fn refusal(message: &str) -> Error {
    Error::new(ErrorKind::NotCapturable, message)
}

/// Lends this thread's recorder to `body`.
fn with_recorder<T>(gate: &Gate, body: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
    let Some(state) = state_for(gate.context()) else {
        return Err(refusal("this thread is capturing a graph for another device"));
    };
    let mut recorder = state.1.try_borrow_mut().map_err(|_| finding_memory())?;
    body(recorder.as_mut().ok_or_else(finding_memory)?)
}

#[inline(never)]
pub(super) fn record(gate: &Gate, operation: Operation<'_>) -> Result<()> {
    let (Operation { command, accesses, .. }, stream) = (operation, gate.id());
    gate.check_owns(accesses)?;
    let add_as = |command: &Command<'_>, action| {
        with_recorder(gate, |recorder| {
            recorder.add(stream, accesses, action)?;
            if gate.has_branches() {
                recorder.spread.push(recorder.branches.place(command, accesses));
            }
            Ok(())
        })
    };
    let add = |action| add_as(&command, action);
    let add_foreign = |recording| {
        add_as(&Command::Foreign(&mut |_| ()), Action::Foreign(Arc::new(Raw::new(recording))))
    };
    match command {
        Command::Launch(launch, kernel) => add(Action::launch(launch, kernel)),
        Command::Copy(copy) => add(Action::Copy(copy)),
        Command::Copy2d(rows) => add(Action::Copy2d(rows)),
        Command::CopyBatch(batch) => {
            batch.each_block().try_for_each(|copy| add(Action::Copy(copy)))
        }
        Command::Fill(fill) => add(Action::Fill(fill)),
        Command::Foreign(_) | Command::Call(_) | Command::Routine(..)
            if !gate.context().has(Capability::ForeignCapture) =>
        {
            Err(refusal("this device cannot capture foreign work"))
        }
        Command::Foreign(enqueue) => {
            add_foreign(gate.capture_foreign(&mut |it| enqueue(it.raw()))?)
        }
        Command::Call(call) => add_foreign(gate.capture_foreign(call.enqueue)?),
        Command::Routine(routine, arguments) => {
            let device = with_recorder(gate, |recorder| Ok(recorder.device.clone()))?;
            let (recordings, call) =
                (device.part::<Recordings>(), OwnedCall::new(routine, arguments));
            // SAFETY: they are the routine's own arguments.
            add(Action::Foreign(unsafe { recordings.find_or_make(gate.context(), &call)? }))
        }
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
    /// The buffer of this capture's that `allocation` is, or is a piece of.
    fn scratch_of(&mut self, allocation: &Allocation) -> Option<&mut Scratch> {
        let address = self.cutter.owns(allocation).then_some(allocation.address.0)?;
        let (_, scratch) = self.scratch.range_mut(..=address).next_back()?;
        (address < scratch.end).then_some(scratch)
    }

    fn add(&mut self, stream: u64, accesses: &[Access<'_>], action: Action) -> Result<()> {
        for Access { allocation, .. } in accesses.iter().filter(|it| it.allocation.bytes > 0) {
            let writes = |it: &Access<'_>| it.write && Arc::ptr_eq(it.allocation, allocation);
            // Its memory may be an earlier temporary's, which each replay writes first.
            if self.scratch_of(allocation).is_some_and(|it| it.history.write.is_none())
                && !accesses.iter().any(writes)
            {
                let message = "it reads a buffer that this capture allocated and has not written. \
                               Allocate a graph's inputs before the capture";
                return Err(refusal(message));
            }
        }
        let turn = Turn { stream, step: self.steps.len() };
        let mut after = std::mem::take(self.frontiers.entry(stream).or_default());
        for &Access { allocation, write } in accesses {
            if let Some(scratch) = self.scratch_of(allocation) {
                scratch.history.note(turn, write, &mut after);
                continue;
            }
            let entry = self.outside.entry(Arc::as_ptr(allocation));
            let (hold, history) =
                entry.or_insert_with(|| (Hold::new(allocation), History::default()));
            hold.note_use(write);
            history.note(turn, write, &mut after);
        }
        // Drivers run a graph with no spare edges fastest.
        after.retain(|&earlier| earlier != turn);
        keep_latest(&mut after);
        self.follow(stream, &after);
        let mut steps: After = after.drain(..).map(|earlier| earlier.step).collect();
        steps.sort_unstable();
        self.steps.push(Step { action, after: steps });
        after.push(turn);
        self.frontiers.insert(stream, after);
        Ok(())
    }

    fn wait(&mut self, stream: u64, point: &CapturedPoint) -> Result<()> {
        if point.capture != self.id {
            return Err(refusal("the event is from another capture"));
        }
        self.follow(stream, &point.steps);
        let frontier = self.frontiers.entry(stream).or_default();
        frontier.extend(&point.steps);
        keep_latest(frontier);
        Ok(())
    }

    fn follow(&mut self, stream: u64, turns: &[Turn]) {
        for turn in turns.iter().filter(|turn| turn.stream != stream) {
            let latest = self.followed.entry((stream, turn.stream)).or_default();
            *latest = turn.step.max(*latest);
        }
    }

    fn allocate(
        &mut self,
        stream: u64,
        supplier: &dyn Supplier,
        bytes: usize,
    ) -> Result<Arc<Allocation>> {
        let Self { cutter, scratch, followed, .. } = self;
        cutter.take_back(|start| {
            let History { write, mut reads } =
                scratch.remove(&start).map(|it| it.history).unwrap_or_default();
            reads.extend(write);
            reads
        });
        let is_followed = |turn: &Turn| {
            turn.stream == stream || followed.get(&(stream, turn.stream)) >= Some(&turn.step)
        };
        let (allocation, extent) = cutter.cut(stream, supplier, bytes, is_followed)?;
        let (start, end) = (extent.start, extent.end());
        scratch
            .insert(start, Scratch { end, history: History { write: None, reads: extent.after } });
        Ok(allocation)
    }
}

impl Gate {
    /// In a capture, gives `bytes` of the graph's scratch: memory that the capture has finished with,
    /// or else more from `supplier`. It is real at once. Outside a capture this gives `None`.
    pub(crate) fn scratch(
        &self,
        supplier: &dyn Supplier,
        bytes: usize,
    ) -> Result<Option<Arc<Allocation>>> {
        let allocate = || with_recorder(self, |it| it.allocate(self.id(), supplier, bytes));
        (Mode::current() == Mode::Capturing).then(allocate).transpose()
    }
}
