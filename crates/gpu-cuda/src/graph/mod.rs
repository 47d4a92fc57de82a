//! Graphs that are ready to launch, and their updates.

mod node;
mod recording;

use std::sync::Arc;

use gpu_core::{Error, ErrorKind, Graph, Node, Operation, Result};

use self::node::{Form, Parameters, translate};
pub(crate) use self::recording::CudaRecording;
use crate::api::{Edge, LaunchAttribute};
use crate::built_in::BuiltIns;
use crate::context::{Context, Handle};
use crate::sys::{CUgraph, CUgraphExec, CUgraphNode};

/// A `CUgraph`: work that is described, but not ready to launch.
struct Source {
    context: Arc<Context>,
    raw: Handle<CUgraph>,
}

type Added = (Handle<CUgraphNode>, Form);

impl Source {
    /// # Safety
    ///
    /// `after` are nodes of this graph, and the parameters are as [`CudaGraph::new`] asks.
    unsafe fn add(&self, parameters: Parameters, after: &[Added]) -> Result<Added> {
        let (context, graph, form) = (&self.context, self.raw.0, parameters.form());
        // Anywhere else, a dependent launch waits for all that it follows, which is also right.
        let overlap = match (form, after) {
            (Form::Kernel(it), [(_, Form::Kernel(_))]) if it.dependent => {
                context.driver.cuGraphAddDependencies_v2
            }
            _ => None,
        };
        let earlier: Vec<_> = after.iter().map(|it| it.0.0).collect();
        let (count, owner) = (if overlap.is_some() { 0 } else { earlier.len() }, context.raw.0);
        let after = if count == 0 { std::ptr::null() } else { earlier.as_ptr() };
        // SAFETY: the caller vouches for the nodes and the parameters, and the output is a handle.
        unsafe {
            let node = context.get(|cu, out| match parameters {
                Parameters::Kernel(it, _) => {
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
            })?;
            if let Form::Kernel(attributes) = form {
                for LaunchAttribute(id, value) in attributes.for_a_node() {
                    context.call(|cu| (cu.cuGraphKernelNodeSetAttribute)(node, id, &value))?;
                }
            }
            if let Some(add_edges) = overlap {
                context.call(|_| add_edges(graph, earlier.as_ptr(), &node, &Edge::DEPENDENT, 1))?;
            }
            Ok((Handle(node), form))
        }
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the graph is ours.
        self.context.destroy("a graph", |cu| unsafe { (cu.cuGraphDestroy)(self.raw.0) });
    }
}

pub(crate) struct CudaGraph {
    pub(crate) executable: Handle<CUgraphExec>,
    /// Updates name a node by its handle in this graph.
    source: Source,
    /// The chain of nodes that stands for each operation.
    chains: Vec<Vec<Added>>,
    built_ins: Arc<BuiltIns>,
}

impl CudaGraph {
    /// # Safety
    ///
    /// As for [`gpu_core::Device::create_graph`].
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        built_ins: &Arc<BuiltIns>,
        nodes: &[Node<'_>],
    ) -> Result<Self> {
        // SAFETY: the output is a handle.
        let graph = unsafe { context.get(|cu, out| (cu.cuGraphCreate)(out, 0))? };
        let source = Source { context: context.clone(), raw: Handle(graph) };
        let mut chains: Vec<Vec<Added>> = Vec::with_capacity(nodes.len());
        for Node { operation, after, .. } in nodes {
            let earlier = after.iter().map(|&index| chains.get(index)?.last().copied());
            let (earlier, mut chain) =
                (earlier.collect::<Option<Vec<_>>>().ok_or_else(no_such_node)?, Vec::new());
            translate(built_ins, operation, &mut |parameters| {
                let after = chain.last().map_or(&*earlier, std::slice::from_ref);
                // SAFETY: the nodes are this graph's, and the caller vouches for the operation.
                unsafe { source.add(parameters, after) }.map(|node| chain.push(node))
            })?;
            chains.push(chain);
        }
        // SAFETY: the graph is live, and the output is a handle.
        let executable =
            unsafe { context.get(|cu, out| (cu.cuGraphInstantiateWithFlags)(out, graph, 0))? };
        Ok(Self { executable: Handle(executable), source, chains, built_ins: built_ins.clone() })
    }

    /// # Safety
    ///
    /// The node is this graph's and has the form of the parameters, which are as [`new`](Self::new) asks.
    unsafe fn set(&self, node: CUgraphNode, parameters: Parameters) -> Result<()> {
        let (context, graph) = (&self.source.context, self.executable.0);
        // SAFETY: the caller says so.
        let outcome = context.call(|cu| unsafe {
            match parameters {
                Parameters::Kernel(it, _) => {
                    (cu.cuGraphExecKernelNodeSetParams_v2)(graph, node, &it)
                }
                Parameters::Copy(it) => {
                    (cu.cuGraphExecMemcpyNodeSetParams)(graph, node, &it, context.raw.0)
                }
                Parameters::Fill(it) => {
                    (cu.cuGraphExecMemsetNodeSetParams)(graph, node, &it, context.raw.0)
                }
                Parameters::Child(it) => (cu.cuGraphExecChildGraphNodeSetParams)(graph, node, it),
            }
        });
        outcome.map_err(|error| {
            error.reclassify(ErrorKind::Unsupported, "the change needs a new graph")
        })
    }
}

fn no_such_node() -> Error {
    Error::new(ErrorKind::InvalidArgument, "the graph has no such node")
}

fn other_nodes() -> Error {
    Error::new(ErrorKind::Unsupported, "the change needs other nodes")
}

// SAFETY: CUDA graphs keep these promises.
unsafe impl Graph for CudaGraph {
    unsafe fn update(&self, index: usize, operation: &Operation<'_>) -> Result<()> {
        let chain = self.chains.get(index).ok_or_else(no_such_node)?;
        // The first pass changes nothing, so that a refusal leaves the graph as it was.
        for is_real in [false, true] {
            let mut nodes = chain.iter();
            translate(&self.built_ins, operation, &mut |parameters| {
                let (node, _) =
                    nodes.next().filter(|it| it.1 == parameters.form()).ok_or_else(other_nodes)?;
                // SAFETY: the forms agree, and the caller vouches for the operation.
                if is_real { unsafe { self.set(node.0, parameters) } } else { Ok(()) }
            })?;
            if nodes.next().is_some() {
                return Err(other_nodes());
            }
        }
        Ok(())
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
