use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use gpu_core::{DevicePtr, Error, ErrorKind, Operation, Recording, Result};

use super::step::{Action, Step};
use crate::memory::{Access, Allocation, Backing};
use crate::order::unique_id;
use crate::pool::SizeClass;
use crate::process::{Mode, Raw};
use crate::{Device, Kernel, Stream};

thread_local! {
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

/// What a capture made.
#[derive(Default)]
pub(super) struct Capture {
    pub(super) steps: Vec<Step>,
    /// What the steps use, in the order that it is locked in, and whether they write it.
    pub(super) memory: Vec<(Arc<Allocation>, bool)>,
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

struct Recorder {
    id: u64,
    device: Device,
    steps: Vec<Step>,
    /// The id of each step's stream.
    streams: Vec<u64>,
    /// For each stream, the steps that its next one comes after.
    frontiers: HashMap<u64, Vec<usize>>,
    histories: BTreeMap<*const Allocation, History>,
    /// The blocks allocated in this capture.
    temporaries: HashSet<DevicePtr>,
    /// Those of them that no step has written since they were allocated.
    unwritten: HashSet<DevicePtr>,
    /// Those of them that have been dropped, for the capture to use again.
    spare: Vec<Arc<Allocation>>,
}

struct History {
    allocation: Arc<Allocation>,
    write: Option<usize>,
    reads: Vec<usize>,
}

/// Runs `body`, turning what this thread enqueues on `device` into steps.
pub(super) fn run<T, E: From<Error>>(
    device: &Device,
    body: impl FnOnce() -> Result<T, E>,
) -> Result<(Capture, T), E> {
    /// Ends the capture, even when `body` panics.
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            RECORDER.take();
        }
    }
    device.context().run_now("capture", || Ok(()))?;
    RECORDER.set(Some(Recorder {
        id: unique_id(),
        device: device.clone(),
        steps: Vec::new(),
        streams: Vec::new(),
        frontiers: HashMap::new(),
        histories: BTreeMap::new(),
        temporaries: HashSet::new(),
        unwritten: HashSet::new(),
        spare: Vec::new(),
    }));
    let _end = End;
    let output = Mode::Capturing.scope(body)?;
    let capture = RECORDER.take().map(|recorder| Capture {
        steps: recorder.steps,
        memory: recorder
            .histories
            .into_values()
            .map(|it| (it.allocation, it.write.is_some()))
            .collect(),
    });
    Ok((capture.unwrap_or_default(), output))
}

pub(super) fn is_under_way(device: &Device) -> bool {
    let is_for_it = |it: &RefCell<Option<Recorder>>| {
        it.borrow().as_ref().is_some_and(|it| it.device == *device)
    };
    RECORDER.try_with(is_for_it).unwrap_or(false)
}

fn with_recorder<T>(stream: &Stream, body: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
    RECORDER.with_borrow_mut(|recorder| match recorder {
        Some(recorder) if recorder.device == *stream.device() => body(recorder),
        _ => Err(Error::new(
            ErrorKind::NotCapturable,
            "this thread is capturing a graph for another device",
        )),
    })
}

impl Recorder {
    fn add(&mut self, stream: u64, accesses: &[Access<'_>], action: Action) -> Result<()> {
        // The host could hold a slice of such memory during a replay, and no borrow would say so.
        if accesses.iter().any(|access| access.allocation.host.is_some()) {
            let message =
                "a graph cannot hold pinned or managed memory. Copy before or after the replay";
            return Err(Error::new(ErrorKind::NotCapturable, message));
        }
        for access in accesses.iter().filter(|access| access.write) {
            self.unwritten.remove(&access.allocation.address);
        }
        // Its block may be an earlier temporary's, which each replay writes first.
        if accesses.iter().any(|it| self.unwritten.contains(&it.allocation.address)) {
            let message = "it reads a buffer that this capture allocated and has not written. \
                           Allocate a graph's inputs before the capture";
            return Err(Error::new(ErrorKind::NotCapturable, message));
        }
        let index = self.steps.len();
        let mut after = self.frontiers.insert(stream, vec![index]).unwrap_or_default();
        for access in accesses {
            let history =
                self.histories.entry(Arc::as_ptr(access.allocation)).or_insert_with(|| {
                    access.usage().add_alias();
                    History {
                        allocation: access.allocation.clone(),
                        write: None,
                        reads: Vec::new(),
                    }
                });
            after.extend(history.write);
            if access.write {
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
}

pub(crate) fn record_operation(
    stream: &Stream,
    accesses: &[Access<'_>],
    operation: &Operation<'_>,
    kernel: Option<&Kernel>,
) -> Result<()> {
    let action = Action::new(operation, kernel)?;
    with_recorder(stream, |recorder| recorder.add(stream.id(), accesses, action))
}

pub(crate) fn record_foreign(
    stream: &Stream,
    accesses: &[Access<'_>],
    recording: Box<dyn Recording>,
) -> Result<()> {
    let action = Action::Foreign(Raw::new(recording));
    with_recorder(stream, |recorder| recorder.add(stream.id(), accesses, action))
}

pub(crate) fn record_point(stream: &Stream) -> Result<CapturedPoint> {
    with_recorder(stream, |recorder| {
        let steps = recorder.frontiers.get(&stream.id()).cloned().unwrap_or_default();
        Ok(CapturedPoint { capture: recorder.id, steps })
    })
}

pub(crate) fn wait_for_point(stream: &Stream, point: &CapturedPoint) -> Result<()> {
    with_recorder(stream, |recorder| {
        if point.capture != recorder.id {
            return Err(Error::new(ErrorKind::NotCapturable, "the event is from another capture"));
        }
        let frontier = recorder.frontiers.entry(stream.id()).or_default();
        frontier.extend(&point.steps);
        frontier.sort_unstable();
        frontier.dedup();
        Ok(())
    })
}

/// Allocates during a capture. The memory is real at once, and the graph keeps it.
pub(crate) fn allocate(stream: &Stream, bytes: usize) -> Result<Arc<Allocation>> {
    let fits = |spare: &Arc<Allocation>| {
        // Another stream's block would tie two branches of the graph together.
        matches!(&spare.backing, Backing::Pooled { cache, .. } if Arc::ptr_eq(cache, stream.cache()))
            && spare.bytes == SizeClass::of(bytes).bytes
    };
    let spare = with_recorder(stream, |recorder| {
        Ok(recorder.spare.iter().rposition(fits).map(|at| recorder.spare.remove(at)))
    })?;
    let allocation = spare.map_or_else(|| stream.cache().allocate(stream.device(), bytes), Ok)?;
    with_recorder(stream, |recorder| {
        recorder.temporaries.insert(allocation.address);
        match bytes {
            0 => recorder.unwritten.remove(&allocation.address),
            _ => recorder.unwritten.insert(allocation.address),
        };
        Ok(())
    })?;
    Ok(allocation)
}

/// Takes a buffer's reference to memory that something else also holds. If that is only this
/// capture, which allocated it, later steps may use the memory again.
pub(crate) fn recycle(allocation: Arc<Allocation>) {
    let _unwanted = RECORDER.with_borrow_mut(|recorder| match recorder {
        Some(recorder)
            if Arc::strong_count(&allocation) == 2
                && recorder.temporaries.contains(&allocation.address)
                && recorder.histories.contains_key(&Arc::as_ptr(&allocation)) =>
        {
            recorder.spare.push(allocation);
            None
        }
        _ => Some(allocation),
    });
}
