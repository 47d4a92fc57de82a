use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::sys::{
    CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode, CUmemorytype,
    CUstream, CUstreamCaptureMode,
};
use gpu_core::support::with_argument_pointers;
use gpu_core::{
    DevicePtr, Error, ErrorKind, Fill, Graph, MemoryKind, Node, Operation, Pattern, Recording,
    Result, Transfer, Transfer2d, downcast,
};

use crate::api::KernelNode;
use crate::context::{Context, Handle};
use crate::module::CudaKernel;
use crate::stream::MAX_PITCH;

/// A `CUgraph`: work that is described, but not ready to launch.
pub(crate) struct CudaRecording {
    context: Arc<Context>,
    raw: Handle<CUgraph>,
}

impl CudaRecording {
    /// # Safety
    ///
    /// As for [`gpu_core::Stream::capture_foreign`].
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        stream: CUstream,
        enqueue: &mut dyn FnMut(),
    ) -> Result<Self> {
        // Libraries allocate workspaces on first use, which the stricter modes forbid.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the caller has the stream to itself, and the output is a handle.
        let raw = unsafe {
            context.call(|cu| (cu.cuStreamBeginCapture_v2)(stream, mode))?;
            enqueue();
            context.get(|cu, out| (cu.cuStreamEndCapture)(stream, out))?
        };
        let captured = Self { context: context.clone(), raw: Handle(raw) };
        // Only what can be cloned can be a node of another graph, and an allocation cannot.
        let advice = "the foreign work allocates memory, so a graph cannot hold it. Give the library \
                      a workspace, as with `cublasSetWorkspace`";
        // SAFETY: the graph is live, and the output is a handle.
        let clone = unsafe { context.get(|cu, out| (cu.cuGraphClone)(out, captured.raw.0)) };
        let clone = clone.map_err(|error| error.reclassify(ErrorKind::NotCapturable, advice))?;
        Ok(Self { context: context.clone(), raw: Handle(clone) })
    }

    /// # Safety
    ///
    /// `after` are nodes of this graph, and the operation is as [`CudaGraph::new`] asks.
    unsafe fn add(&self, operation: &Operation<'_>, after: &[CUgraphNode]) -> Result<CUgraphNode> {
        let (context, graph) = (&self.context, self.raw.0);
        let (after, count, owner) = (after.as_ptr(), after.len(), context.raw.0);
        // SAFETY: the caller vouches for the operation, and the output is a handle.
        let node = translate(operation, |parameters| unsafe {
            context.get(|cu, out| match parameters {
                Parameters::Kernel(it) => {
                    (cu.cuGraphAddKernelNode_v2)(out, graph, after, count, &it)
                }
                Parameters::Copy(it) => {
                    (cu.cuGraphAddMemcpyNode)(out, graph, after, count, &it, owner)
                }
                Parameters::Fill(it) => {
                    (cu.cuGraphAddMemsetNode)(out, graph, after, count, &it, owner)
                }
                Parameters::Child(it) => {
                    (cu.cuGraphAddChildGraphNode)(out, graph, after, count, it)
                }
            })
        })?;
        if Form::of_whole(operation) == Form::Cooperative {
            // `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`, whose value is the first integer of a union.
            let (attribute, value) = (2, [1, 0, 0, 0, 0, 0, 0, 0]);
            // SAFETY: the value is the attribute's.
            context.call(|cu| unsafe {
                (cu.cuGraphKernelNodeSetAttribute)(node, attribute, &value)
            })?;
        }
        Ok(node)
    }
}

impl Recording for CudaRecording {}

impl Drop for CudaRecording {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        self.context.destroy("a graph", |cu| unsafe { (cu.cuGraphDestroy)(self.raw.0) });
    }
}

/// An operation in the driver's terms.
enum Parameters {
    Kernel(KernelNode),
    Copy(CUDA_MEMCPY3D),
    Fill(CUDA_MEMSET_NODE_PARAMS),
    Child(CUgraph),
}

/// Translates `operation` for `apply`, whose pointers last only for that call.
fn translate<T>(
    operation: &Operation<'_>,
    apply: impl FnOnce(Parameters) -> Result<T>,
) -> Result<T> {
    match *operation {
        Operation::Launch(launch) => with_argument_pointers(&launch, |arguments| {
            apply(Parameters::Kernel(KernelNode {
                function: downcast::<CudaKernel>(launch.kernel)?.raw.0,
                grid: launch.grid,
                block: launch.block,
                shared_memory: launch.shared_memory,
                arguments,
                unused: [0; 3],
            }))
        }),
        Operation::Copy(row) => apply(copy(Transfer2d::new(row, 1, row.bytes, row.bytes))),
        Operation::Copy2d(rows) | Operation::HostCopy(rows) => apply(copy(rows)),
        Operation::Fill(operation) => apply(fill(operation)),
        Operation::Foreign(recording) => {
            apply(Parameters::Child(downcast::<CudaRecording>(recording)?.raw.0))
        }
        _ => Err(Error::new(ErrorKind::Unsupported, "an unknown kind of graph node")),
    }
}

/// A copy's end as the driver's type and host address. Managed memory counts as the device's, since a
/// node may not call it unified where any device lacks concurrent access.
fn end(address: DevicePtr, kind: MemoryKind) -> (CUmemorytype, *mut c_void) {
    match kind.host_address(address).filter(|_| kind != MemoryKind::Managed) {
        Some(host) => (CUmemorytype::CU_MEMORYTYPE_HOST, host.as_ptr()),
        None => (CUmemorytype::CU_MEMORYTYPE_DEVICE, null_mut()),
    }
}

fn copy(copy: Transfer2d) -> Parameters {
    let source = end(copy.row.source, copy.row.source_kind);
    let destination = end(copy.row.destination, copy.row.destination_kind);
    Parameters::Copy(CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: source.0,
        srcHost: source.1,
        srcDevice: copy.row.source.0,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: copy.source_pitch,
        srcHeight: copy.rows,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: destination.0,
        dstHost: destination.1,
        dstDevice: copy.row.destination.0,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: copy.destination_pitch,
        dstHeight: copy.rows,
        WidthInBytes: copy.row.bytes,
        Height: copy.rows,
        Depth: 1,
    })
}

fn fill(fill: Fill) -> Parameters {
    Parameters::Fill(CUDA_MEMSET_NODE_PARAMS {
        dst: fill.destination.0,
        pitch: 0,
        value: match fill.pattern {
            Pattern::U8(value) => value.into(),
            Pattern::U16(value) => value.into(),
            Pattern::U32(value) => value,
        },
        elementSize: fill.pattern.size() as u32,
        width: fill.count,
        height: 1,
    })
}

/// The nodes that stand for a copy or a fill that is too wide for one, in order.
fn pieces(operation: &Operation<'_>) -> Option<Vec<Operation<'static>>> {
    const STEP: usize = 1 << 30;
    let steps = |len: usize| (0..len).step_by(STEP).map(move |at| (at, STEP.min(len - at)));
    let cut = |row: Transfer| {
        steps(row.bytes).map(move |(at, bytes)| {
            let mut piece = row;
            (piece.source, piece.destination) = (row.source.offset(at), row.destination.offset(at));
            piece.bytes = bytes;
            Operation::Copy(piece)
        })
    };
    match *operation {
        Operation::Copy(row) if row.bytes > MAX_PITCH => Some(cut(row).collect()),
        Operation::Copy2d(rows) | Operation::HostCopy(rows)
            if rows.source_pitch.max(rows.destination_pitch) > MAX_PITCH =>
        {
            Some(rows.each_row().flat_map(cut).collect())
        }
        Operation::Fill(fill) if fill.count > MAX_PITCH => {
            let part = |(at, count)| {
                let mut piece = fill;
                piece.destination = fill.destination.offset(at * fill.pattern.size());
                piece.count = count;
                Operation::Fill(piece)
            };
            Some(steps(fill.count).map(part).collect())
        }
        _ => None,
    }
}

/// What an update must leave as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    Cooperative,
    /// A chain of [`pieces`], which is never updated in place.
    Cut,
}

impl Form {
    fn of_whole(operation: &Operation<'_>) -> Self {
        match operation {
            Operation::Launch(launch) if launch.cooperative => Self::Cooperative,
            _ => Self::Plain,
        }
    }
}

pub(crate) struct CudaGraph {
    pub(crate) executable: Handle<CUgraphExec>,
    /// Updates name a node by its handle in this graph.
    source: CudaRecording,
    /// Each operation's last node.
    nodes: Vec<(Handle<CUgraphNode>, Form)>,
}

impl CudaGraph {
    /// # Safety
    ///
    /// As for [`gpu_core::Device::create_graph`].
    pub(crate) unsafe fn new(context: &Arc<Context>, nodes: &[Node<'_>]) -> Result<Self> {
        // SAFETY: the output is a handle.
        let graph = unsafe { context.get(|cu, out| (cu.cuGraphCreate)(out, 0))? };
        let source = CudaRecording { context: context.clone(), raw: Handle(graph) };
        let mut added: Vec<(Handle<CUgraphNode>, Form)> = Vec::with_capacity(nodes.len());
        for Node { operation, after, .. } in nodes {
            let earlier = after.iter().map(|&index| Some(added.get(index)?.0.0));
            let mut earlier: Vec<_> = earlier.collect::<Option<_>>().ok_or_else(no_such_node)?;
            let pieces = pieces(operation);
            for piece in pieces.as_deref().unwrap_or(std::slice::from_ref(operation)) {
                // SAFETY: the nodes are this graph's, and the caller vouches for the operation.
                let node = unsafe { source.add(piece, &earlier)? };
                earlier.clear();
                earlier.push(node);
            }
            let form = if pieces.is_some() { Form::Cut } else { Form::of_whole(operation) };
            added.push((Handle(earlier.pop().ok_or_else(no_such_node)?), form));
        }
        // SAFETY: the graph is live, and the output is a handle.
        let executable =
            unsafe { context.get(|cu, out| (cu.cuGraphInstantiateWithFlags)(out, graph, 0))? };
        Ok(Self { executable: Handle(executable), source, nodes: added })
    }
}

fn no_such_node() -> Error {
    Error::new(ErrorKind::InvalidArgument, "the graph has no such node")
}

// SAFETY: CUDA graphs keep these promises.
unsafe impl Graph for CudaGraph {
    unsafe fn update(&self, index: usize, operation: &Operation<'_>) -> Result<()> {
        let &(Handle(node), form) = self.nodes.get(index).ok_or_else(no_such_node)?;
        if form != Form::of_whole(operation) || pieces(operation).is_some() {
            return Err(Error::new(ErrorKind::Unsupported, "the change needs other nodes"));
        }
        let (context, graph) = (&self.source.context, self.executable.0);
        // SAFETY: the caller vouches for the operation.
        translate(operation, |parameters| unsafe {
            context.call(|cu| match parameters {
                Parameters::Kernel(it) => (cu.cuGraphExecKernelNodeSetParams_v2)(graph, node, &it),
                Parameters::Copy(it) => {
                    (cu.cuGraphExecMemcpyNodeSetParams)(graph, node, &it, context.raw.0)
                }
                Parameters::Fill(it) => {
                    (cu.cuGraphExecMemsetNodeSetParams)(graph, node, &it, context.raw.0)
                }
                Parameters::Child(it) => (cu.cuGraphExecChildGraphNodeSetParams)(graph, node, it),
            })
        })
        .map_err(|error| error.reclassify(ErrorKind::Unsupported, "the change needs a new graph"))
    }
}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        self.source
            .context
            .destroy("a graph", |cu| unsafe { (cu.cuGraphExecDestroy)(self.executable.0) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn only_what_is_too_wide_for_a_node_is_cut_and_every_byte_is_kept() {
        let spans = |operation| {
            let span = |piece: &Operation<'_>| match piece {
                Operation::Copy(it) => (it.source.0, it.destination.0, it.bytes as u64),
                Operation::Fill(it) => (0, it.destination.0, it.count as u64),
                _ => unreachable!(),
            };
            pieces(&operation).map(|pieces| Vec::from_iter(pieces.iter().map(span)))
        };
        let row = |bytes| Transfer::new(DevicePtr(0), DevicePtr(8), bytes);
        let rows = |pitch| Operation::Copy2d(Transfer2d::new(row(4), 2, pitch, 16));
        assert_eq!(spans(rows(MAX_PITCH)), None);
        assert_eq!(spans(rows(2 << 30)).unwrap(), [(0, 8, 4), (2 * GIB, 24, 4)]);
        let copy = spans(Operation::Copy(row((2 << 30) + 1))).unwrap();
        assert_eq!(copy, [(0, 8, GIB), (GIB, GIB + 8, GIB), (2 * GIB, 2 * GIB + 8, 1)]);
        let fill = spans(Operation::Fill(Fill::new(DevicePtr(0), Pattern::U16(1), 2 << 30)));
        assert_eq!(fill.unwrap(), [(0, 0, GIB), (0, 2 * GIB, GIB)]);
    }
}
