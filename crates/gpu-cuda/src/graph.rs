use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{
    CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode, CUmemorytype,
    CUstream, CUstreamCaptureMode,
};
use gpu_core::support::with_argument_pointers;
use gpu_core::{
    DevicePtr, Error, ErrorKind, Fill, Graph, MemoryKind, Node, Operation, Pattern, Recording,
    Result, Transfer2d, downcast,
};

use crate::api::KernelNode;
use crate::context::{Context, Handle};
use crate::module::CudaKernel;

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

fn is_cooperative(operation: &Operation<'_>) -> bool {
    matches!(operation, Operation::Launch(launch) if launch.cooperative)
}

pub(crate) struct CudaGraph {
    pub(crate) executable: Handle<CUgraphExec>,
    /// Updates name a node by its handle in this graph.
    source: CudaRecording,
    /// Each node, and whether it is a cooperative launch.
    nodes: Vec<(Handle<CUgraphNode>, bool)>,
}

impl CudaGraph {
    /// # Safety
    ///
    /// As for [`gpu_core::Device::create_graph`].
    pub(crate) unsafe fn new(context: &Arc<Context>, nodes: &[Node<'_>]) -> Result<Self> {
        // SAFETY: the output is a handle.
        let graph = unsafe { context.get(|cu, out| (cu.cuGraphCreate)(out, 0))? };
        let source = CudaRecording { context: context.clone(), raw: Handle(graph) };
        let mut added: Vec<(Handle<CUgraphNode>, bool)> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let earlier = node.after.iter().map(|&index| Some(added.get(index)?.0.0));
            let earlier: Vec<_> = earlier.collect::<Option<_>>().ok_or_else(no_such_node)?;
            let (after, count, owner) = (earlier.as_ptr(), earlier.len(), context.raw.0);
            // SAFETY: the caller vouches for the operation, and the output is a handle.
            let handle = translate(&node.operation, |parameters| unsafe {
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
            let cooperative = is_cooperative(&node.operation);
            if cooperative {
                // `CU_LAUNCH_ATTRIBUTE_COOPERATIVE`, whose value is the first integer of a union.
                let (attribute, value) = (2, [1, 0, 0, 0, 0, 0, 0, 0]);
                // SAFETY: the value is the attribute's.
                context.call(|cu| unsafe {
                    (cu.cuGraphKernelNodeSetAttribute)(handle, attribute, &value)
                })?;
            }
            added.push((Handle(handle), cooperative));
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
        let &(Handle(node), cooperative) = self.nodes.get(index).ok_or_else(no_such_node)?;
        if cooperative != is_cooperative(operation) {
            return Err(Error::new(ErrorKind::Unsupported, "a launch stays cooperative, or not"));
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
