use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gpu_core::support::with_argument_pointers;
use gpu_core::{
    DevicePtr, Dim3, Error, ErrorKind, Fill, Graph, Launch, Node, Operation, Pattern, Recording,
    Result, Transfer2d, downcast,
};
use hip_runtime_sys::*;

use crate::context::{Context, call_in};
use crate::error::report;
use crate::interlude::Interlude;
use crate::module::RocmKernel;
use crate::stand_in;
use crate::stream::RocmStream;
use crate::transfer::Mappings;

/// HIP keeps the arguments of every update until the graph is destroyed. After this many, the
/// graph asks to be rebuilt.
const MOST_UPDATES: u32 = 1 << 16;

/// HIP walks a graph recursively as it instantiates it, with a frame for each node of a chain, and
/// 12,000 overflow a thread's stack. So a long chain becomes several graphs of this many nodes.
const NODES_PER_SEGMENT: usize = 1024;
/// The caller's stack may be small, so a longer chain is instantiated on a thread of its own.
const NODES_ON_ANY_STACK: usize = 64;
/// Several times the frame of that walk.
const STACK_PER_NODE: usize = 1024;
/// A node's pitches must be less than this, though a stream's copy takes any.
const PITCH_LIMIT: usize = i32::MAX as usize;

/// A `hipGraph_t`: operations and their order, not yet launchable.
pub(crate) struct RocmRecording {
    context: Arc<Context>,
    raw: hipGraph_t,
}

impl Recording for RocmRecording {}

impl RocmRecording {
    /// # Safety
    ///
    /// Nothing else uses the stream during the call, and `enqueue` does not unwind.
    pub(crate) unsafe fn capture(stream: &RocmStream, enqueue: &mut dyn FnMut()) -> Result<Self> {
        let RocmStream { context, raw, .. } = stream;
        // Only a relaxed capture can end on another thread than it began on, as it may with
        // stand-ins. A thread-local one also notices calls that cannot be recorded.
        let mode = match stand_in::thread_is_ending() {
            true => hipStreamCaptureModeRelaxed,
            false => hipStreamCaptureModeThreadLocal,
        };
        let record = |enqueue: &mut dyn FnMut()| {
            let mut graph = hipGraph_t::default();
            // SAFETY: the stream is alive, and the capture ends on a thread that its mode allows.
            unsafe { call_in!(context, hipStreamBeginCapture(*raw, mode))? };
            enqueue();
            // SAFETY: as above, and the pointer is to a local.
            unsafe { call_in!(context, hipStreamEndCapture(*raw, &mut graph))? };
            Ok::<_, Error>(Self { context: context.clone(), raw: graph })
        };
        record(enqueue).map_err(|error| {
            // HIP 6 leaves the stream refusing work after a broken capture, until one succeeds.
            report("reset a stream after a capture", record(&mut || ()).map(drop));
            error.reclassify(ErrorKind::NotCapturable, "the work cannot be recorded")
        })
    }

    fn empty(context: &Arc<Context>) -> Result<Self> {
        let mut raw = hipGraph_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipGraphCreate(&mut raw, 0))? };
        Ok(Self { context: context.clone(), raw })
    }

    fn len(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: with no array, HIP writes only the count.
        unsafe { call_in!(&self.context, hipGraphGetNodes(self.raw, null_mut(), &mut count))? };
        Ok(count)
    }

    /// # Safety
    ///
    /// `after` is a node of this graph, and a launch's arguments fit its kernel.
    unsafe fn add(
        &self,
        operation: &Operation<'_>,
        after: Option<&hipGraphNode_t>,
    ) -> Result<hipGraphNode_t> {
        let mut node = hipGraphNode_t::default();
        let (count, after) = after.map_or((0, std::ptr::null()), |node| (1, node as *const _));
        macro_rules! add {
            ($function:ident($($argument:expr),*)) => {
                // SAFETY: the caller vouches for the dependency, and HIP copies the parameters.
                unsafe { call_in!(&self.context, $function(&mut node, self.raw, after, count, $($argument),*)) }
            };
        }
        match operation {
            Operation::Launch(launch) => with_argument_pointers(launch, |arguments| {
                let parameters = kernel_parameters(launch, arguments)?;
                add!(hipGraphAddKernelNode(&parameters))
            }),
            Operation::Copy(copy) => {
                let (to, from) = (copy.destination.as_ptr(), copy.source.as_ptr());
                add!(hipGraphAddMemcpyNode1D(to, from, copy.bytes, hipMemcpyDefault))
            }
            Operation::Copy2d(copy) => add!(hipGraphAddMemcpyNode(&copy_parameters(copy))),
            Operation::Fill(fill) => add!(hipGraphAddMemsetNode(&fill_parameters(fill))),
            Operation::Foreign(recording) => match downcast::<Self>(*recording)? {
                recording if recording.len()? == 0 => add!(hipGraphAddEmptyNode()),
                recording => add!(hipGraphAddChildGraphNode(recording.raw)),
            },
            _ => Err(no_such_node()),
        }?;
        Ok(node)
    }
}

impl Drop for RocmRecording {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        report("destroy a graph", unsafe { call_in!(&self.context, hipGraphDestroy(self.raw)) });
    }
}

/// The operation as nodes that HIP takes, which cross no mapping's end.
fn pieces<'a>(context: &Context, operation: Operation<'a>) -> Vec<Operation<'a>> {
    match operation {
        Operation::HostCopy(copy) => {
            let plain =
                if copy.rows == 1 { Operation::Copy(copy.row) } else { Operation::Copy2d(copy) };
            pieces(context, plain)
        }
        Operation::Copy(copy) => context.split_copy(copy).map(Operation::Copy).collect(),
        Operation::Fill(fill) => context.split_fill(fill).map(Operation::Fill).collect(),
        Operation::Copy2d(copy)
            if copy.source_pitch.max(copy.destination_pitch) >= PITCH_LIMIT
                || context.is_crossed_by(&copy) =>
        {
            copy.each_row().flat_map(|row| context.split_copy(row)).map(Operation::Copy).collect()
        }
        whole => vec![whole],
    }
}

fn kernel_parameters(
    launch: &Launch<'_>,
    arguments: *mut *mut c_void,
) -> Result<hipKernelNodeParams> {
    if launch.cooperative {
        return Err(Error::new(ErrorKind::Unsupported, "HIP's graphs lack cooperative launches"));
    }
    let extent = |Dim3 { x, y, z }| dim3 { x, y, z };
    Ok(hipKernelNodeParams {
        func: downcast::<RocmKernel>(launch.kernel)?.raw.0,
        gridDim: extent(launch.grid),
        blockDim: extent(launch.block),
        sharedMemBytes: launch.shared_memory,
        kernelParams: arguments,
        extra: null_mut(),
    })
}

fn copy_parameters(copy: &Transfer2d) -> hipMemcpy3DParms {
    let (width, height) = (copy.row.bytes, copy.rows);
    let rows = |start: DevicePtr, pitch| hipPitchedPtr {
        ptr: start.as_ptr(),
        pitch,
        xsize: width,
        ysize: height,
    };
    hipMemcpy3DParms {
        srcPtr: rows(copy.row.source, copy.source_pitch),
        dstPtr: rows(copy.row.destination, copy.destination_pitch),
        extent: hipExtent { width, height, depth: 1 },
        kind: hipMemcpyDefault,
        ..Default::default()
    }
}

fn fill_parameters(fill: &Fill) -> hipMemsetParams {
    hipMemsetParams {
        dst: fill.destination.as_ptr(),
        elementSize: fill.pattern.size() as u32,
        value: match fill.pattern {
            Pattern::U8(value) => value.into(),
            Pattern::U16(value) => value.into(),
            Pattern::U32(value) => value,
        },
        width: fill.count,
        height: 1,
        pitch: 0,
    }
}

/// A part of the chain, which is one graph to HIP.
struct Segment {
    executable: hipGraphExec_t,
    /// Updates name the nodes of the graph that the executable was made from.
    source: RocmRecording,
}

impl Segment {
    fn new(Chain { source, nodes, .. }: Chain) -> Result<Self> {
        let instantiate = || {
            let (RocmRecording { context, raw }, mut out) = (&source, hipGraphExec_t::default());
            // SAFETY: the graph is alive, and the pointer is to a local.
            unsafe { call_in!(context, hipGraphInstantiateWithFlags(&mut out, *raw, 0))? };
            Ok(out)
        };
        // Another library's recording cannot be cut, so the stack is sized for the chain.
        let executable = match nodes > NODES_ON_ANY_STACK {
            true => with_stack((2 << 20) + nodes * STACK_PER_NODE, instantiate),
            false => instantiate(),
        }?;
        Ok(Self { executable, source })
    }
}

fn with_stack<T: Send>(bytes: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("gpu-graph".into()).stack_size(bytes);
        let started = thread.spawn_scoped(scope, work);
        let thread =
            started.map_err(|cause| Error::io("start a thread to build a graph", cause))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the executable is ours, and has outlived its launches.
        let result =
            unsafe { call_in!(&self.source.context, hipGraphExecDestroy(self.executable)) };
        report("destroy a graph", result);
    }
}

enum Part {
    Segment(Segment),
    Interlude(Interlude),
}

pub(crate) struct RocmGraph {
    parts: Vec<Part>,
    /// Each node that is a launch in a segment, with the index of that part.
    launches: Vec<Option<(usize, hipGraphNode_t)>>,
    updates: AtomicU32,
}

/// A segment that is still growing.
struct Chain {
    source: RocmRecording,
    last: Option<hipGraphNode_t>,
    /// Its nodes, counting those of its children.
    nodes: usize,
}

impl RocmGraph {
    /// # Safety
    ///
    /// As for [`gpu_core::Device::create_graph`].
    pub(crate) unsafe fn new(context: &Arc<Context>, nodes: &[Node<'_>]) -> Result<Self> {
        // The nodes form one chain, which keeps every order that they name. HIP replays only a
        // chain from prebuilt packets, and in HIP 6 a branch does not wait for a child graph.
        let (mut parts, mut launches) = (Vec::new(), Vec::with_capacity(nodes.len()));
        let has_foreign_work = nodes.iter().any(|it| matches!(it.operation, Operation::Foreign(_)));
        let close = |chain: Option<Chain>| {
            chain.map(Segment::new).transpose().map(|it| it.map(Part::Segment))
        };
        let mut open: Option<Chain> = None;
        for Node { operation, .. } in nodes {
            let mut launch = None;
            match Interlude::of(operation)? {
                // The caller can replay these steps itself, and then updates any of them in place.
                Some(_) if !has_foreign_work => return Err(no_such_node()),
                Some(interlude) => {
                    parts.extend(close(open.take())?);
                    parts.push(Part::Interlude(interlude));
                }
                None => {
                    for piece in pieces(context, *operation) {
                        parts.extend(close(open.take_if(|it| it.nodes >= NODES_PER_SEGMENT))?);
                        let chain = open.take().map_or_else(|| Chain::new(context), Ok)?;
                        // SAFETY: the caller vouches for the operation.
                        let node = unsafe { open.insert(chain).push(&piece)? };
                        launch =
                            matches!(piece, Operation::Launch(_)).then_some((parts.len(), node));
                    }
                }
            }
            launches.push(launch);
        }
        parts.extend(close(open)?);
        Ok(Self { parts, launches, updates: AtomicU32::new(0) })
    }

    /// # Safety
    ///
    /// As for [`gpu_core::Stream::launch_graph`].
    pub(crate) unsafe fn launch(&self, stream: &RocmStream) -> Result<()> {
        // SAFETY: the caller vouches for all that the graph names.
        self.parts.iter().try_for_each(|part| unsafe {
            match part {
                Part::Segment(it) => {
                    call_in!(&stream.context, hipGraphLaunch(it.executable, stream.raw))
                }
                Part::Interlude(interlude) => interlude.enqueue(stream),
            }
        })
    }
}

impl Chain {
    fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self { source: RocmRecording::empty(context)?, last: None, nodes: 0 })
    }

    /// # Safety
    ///
    /// A launch's arguments fit its kernel.
    unsafe fn push(&mut self, operation: &Operation<'_>) -> Result<hipGraphNode_t> {
        self.nodes += match *operation {
            Operation::Foreign(child) => 1 + downcast::<RocmRecording>(child)?.len()?,
            _ => 1,
        };
        // SAFETY: the last node is this graph's, and the caller vouches for the operation.
        let node = unsafe { self.source.add(operation, self.last.as_ref())? };
        Ok(*self.last.insert(node))
    }
}

fn no_such_node() -> Error {
    Error::new(ErrorKind::Unsupported, "HIP's graphs lack this operation")
}

// SAFETY: HIP runs a chain's nodes once each, in order.
unsafe impl Graph for RocmGraph {
    unsafe fn update(&self, index: usize, operation: &Operation<'_>) -> Result<()> {
        let needs_rebuild = |why| Err(Error::new(ErrorKind::Unsupported, why));
        let (Some(&Some((segment, node))), Operation::Launch(launch)) =
            (self.launches.get(index), operation)
        else {
            return needs_rebuild("only launches are updated in place");
        };
        if self.updates.load(Relaxed) == MOST_UPDATES {
            return needs_rebuild("the graph has had too many updates");
        }
        self.updates.fetch_add(1, Relaxed);
        let Part::Segment(Segment { source, executable }) = &self.parts[segment] else {
            return needs_rebuild("the launch is no node");
        };
        with_argument_pointers(launch, |arguments| {
            let parameters = kernel_parameters(launch, arguments)?;
            // SAFETY: the node is a launch of this graph, and the caller vouches for the new one.
            unsafe {
                call_in!(
                    &source.context,
                    hipGraphExecKernelNodeSetParams(*executable, node, &parameters)
                )
            }
        })
    }
}
