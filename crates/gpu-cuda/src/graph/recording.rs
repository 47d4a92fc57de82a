//! Another library's work, as the driver has captured it.
//!
//! Most such work is a short chain of kernels. Those become nodes of our own graphs, since a child
//! graph takes thirty times as long to update and runs more slowly.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::null_mut;
use std::sync::Arc;

use gpu_core::{DevicePtr, ErrorKind, Fill, Pattern, Recording, Result};

use super::Source;
use crate::api::{Edge, KernelNode};
use crate::attributes::Attributes;
use crate::built_in::{BuiltIns, TRANSFER_BYTES};
use crate::context::{Context, Handle};
use crate::sys::CUgraphNodeType::*;
use crate::sys::{CUgraphNode, CUstream, CUstreamCaptureMode};

pub(crate) struct CudaRecording {
    pub(super) source: Source,
    /// Its nodes in order, if they are a chain of these.
    pub(super) chain: Option<Vec<Link>>,
}

pub(super) enum Link {
    /// Its arguments lie in the recording's graph.
    Kernel(KernelNode, Attributes),
    Fill(Fill),
}

// SAFETY: the driver is thread-safe, and the arguments are only read.
unsafe impl Send for Link {}
// SAFETY: as for `Send`.
unsafe impl Sync for Link {}

impl CudaRecording {
    /// # Safety
    ///
    /// As for [`gpu_core::Stream::capture_foreign`].
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        built_ins: &BuiltIns,
        stream: CUstream,
        enqueue: &mut dyn FnMut(),
    ) -> Result<Self> {
        // Libraries allocate workspaces on first use, which the stricter modes forbid.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the caller has the stream to itself, and the output is a handle.
        let (raw, has_lead) = unsafe {
            context.call(|cu| (cu.cuStreamBeginCapture_v2)(stream, mode))?;
            // That a launch is dependent shows only in its edge, so the first needs a kernel to follow.
            let has_lead = context.driver.cuGraphGetEdges_v2.is_some()
                && matches!(built_ins.launch_nothing(stream), Some(Ok(())));
            enqueue();
            (context.get(|cu, out| (cu.cuStreamEndCapture)(stream, out))?, has_lead)
        };
        let source = Source { context: context.clone(), raw: Handle(raw) };
        if has_lead && let Some(chain) = source.chain()? {
            return Ok(Self { source, chain: Some(chain) });
        }
        // Only what can be cloned can be a node of another graph, and an allocation cannot.
        let advice = "the foreign work allocates memory, so a graph cannot hold it. Give the library \
                      a workspace, as with `cublasSetWorkspace`";
        // SAFETY: the graph is live, and the output is a handle.
        let clone = unsafe { context.get(|cu, out| (cu.cuGraphClone)(out, source.raw.0)) };
        let clone = clone.map_err(|error| error.reclassify(ErrorKind::NotCapturable, advice))?;
        let source = Source { context: context.clone(), raw: Handle(clone) };
        if has_lead && let Some(lead) = source.only_root()? {
            // SAFETY: the node is this graph's.
            context.call(|cu| unsafe { (cu.cuGraphDestroyNode)(lead) })?;
        }
        Ok(Self { source, chain: None })
    }
}

impl Source {
    fn only_root(&self) -> Result<Option<CUgraphNode>> {
        let (mut roots, mut count) = ([null_mut(); 2], 2);
        // SAFETY: the graph is live, and the array has that many places.
        self.context.call(|cu| unsafe {
            (cu.cuGraphGetRootNodes)(self.raw.0, roots.as_mut_ptr(), &mut count)
        })?;
        Ok((count == 1).then_some(roots[0]))
    }

    /// The nodes after the first, if they form a short chain of kernels and fills.
    fn chain(&self) -> Result<Option<Vec<Link>>> {
        const ROOM: usize = 64;
        let (Some(get_edges), Some(mut last)) =
            (self.context.driver.cuGraphGetEdges_v2, self.only_root()?)
        else {
            return Ok(None);
        };
        let (mut from, mut to, mut edges, mut count) =
            ([null_mut(); ROOM], [null_mut(); ROOM], [Edge::PLAIN; ROOM], ROOM);
        // SAFETY: the graph is live, and each array has that many places.
        self.context.call(|_| unsafe {
            get_edges(
                self.raw.0,
                from.as_mut_ptr(),
                to.as_mut_ptr(),
                edges.as_mut_ptr(),
                &mut count,
            )
        })?;
        if !(1..ROOM).contains(&count) {
            return Ok(None);
        }
        // Only in a chain does one walk from the root take every edge.
        let mut chain = Vec::with_capacity(count);
        for _ in 0..count {
            let Some(at) = from[..count].iter().position(|&it| it == last) else { return Ok(None) };
            last = to[at];
            // SAFETY: the node is this graph's.
            let Some(link) = (unsafe { self.link(last, edges[at])? }) else { return Ok(None) };
            chain.push(link);
        }
        Ok(Some(chain))
    }

    /// # Safety
    ///
    /// `node` is live.
    unsafe fn link(&self, node: CUgraphNode, edge: Edge) -> Result<Option<Link>> {
        let context = &self.context;
        // SAFETY: the caller says so, each call suits the node's type, and the outputs are plain data.
        unsafe {
            let kind = context.get(|cu, out| (cu.cuGraphNodeGetType)(node, out))?;
            if kind == CU_GRAPH_NODE_TYPE_KERNEL as u32
                && [Edge::PLAIN, Edge::DEPENDENT].contains(&edge)
            {
                let kernel =
                    context.get(|cu, out| (cu.cuGraphKernelNodeGetParams_v2)(node, out))?;
                let attributes = Attributes::of_node(context, node, edge == Edge::DEPENDENT)?;
                return Ok(attributes.map(|it| Link::Kernel(kernel, it)));
            } else if kind != CU_GRAPH_NODE_TYPE_MEMSET as u32 || edge != Edge::PLAIN {
                return Ok(None);
            }
            let fill = context.get(|cu, out| (cu.cuGraphMemsetNodeGetParams)(node, out))?;
            let pattern = match fill.elementSize {
                1 => Pattern::U8(fill.value as u8),
                2 => Pattern::U16(fill.value as u16),
                _ => Pattern::U32(fill.value),
            };
            let is_small =
                fill.height == 1 && (1..=TRANSFER_BYTES / pattern.size()).contains(&fill.width);
            Ok(is_small.then(|| Link::Fill(Fill::new(DevicePtr(fill.dst), pattern, fill.width))))
        }
    }
}

impl Recording for CudaRecording {
    fn shape(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        for link in self.chain.as_ref()? {
            match link {
                // The second of the rest stands in for the function, where that is null.
                Link::Kernel(node, attributes) => {
                    (node.function, node.rest[1], attributes).hash(&mut hasher)
                }
                Link::Fill(_) => 0.hash(&mut hasher),
            }
        }
        Some(hasher.finish())
    }
}
