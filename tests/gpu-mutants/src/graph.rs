//! Graphs for a backend that has none: the wrapper keeps the nodes, and enqueues them one by one.

use std::sync::Arc;

use gpu_core::{
    Dim3, Error, ErrorKind, Fill, Graph, Kernel, Launch, Node, Operation, Recording, Result,
    Stream, Transfer, Transfer2d, downcast,
};
use parking_lot::{Mutex, MutexGuard};

use crate::Flaw;
use crate::module::WrappedKernel;
use crate::plan::Graphs;
use crate::strict::{Id, check_nodes, require};
use crate::token::Token;

/// An [`Operation`] that owns what it borrowed.
#[derive(Clone)]
pub(crate) enum Step {
    Launch(OwnedLaunch),
    Copy(Transfer),
    Copy2d(Transfer2d),
    Fill(Fill),
    Foreign(Id),
}

#[derive(Clone)]
pub(crate) struct OwnedLaunch {
    /// The id of the kernel's wrapper.
    pub(crate) id: Id,
    /// The index of the kernel's device.
    pub(crate) device: usize,
    kernel: Arc<dyn Kernel>,
    grid: Dim3,
    block: Dim3,
    arguments: Vec<Vec<u8>>,
    shared_memory: u32,
    cooperative: bool,
}

impl OwnedLaunch {
    /// Gives `body` the launch, which names the backend's own kernel.
    pub(crate) fn with<T>(&self, body: impl FnOnce(&Launch<'_>) -> T) -> T {
        let arguments: Vec<_> = self.arguments.iter().map(Vec::as_slice).collect();
        let mut launch = Launch::new(&*self.kernel, self.grid, self.block, &arguments);
        (launch.shared_memory, launch.cooperative) = (self.shared_memory, self.cooperative);
        body(&launch)
    }
}

impl Step {
    fn new(operation: &Operation<'_>) -> Result<Self> {
        Ok(match *operation {
            Operation::Launch(launch) => {
                let kernel = downcast::<WrappedKernel>(launch.kernel)?;
                Self::Launch(OwnedLaunch {
                    id: kernel.plan.id,
                    device: kernel.plan.device(),
                    kernel: kernel.inner.clone(),
                    grid: launch.grid,
                    block: launch.block,
                    arguments: launch.arguments.iter().map(|it| it.to_vec()).collect(),
                    shared_memory: launch.shared_memory,
                    cooperative: launch.cooperative,
                })
            }
            Operation::Copy(transfer) => Self::Copy(transfer),
            Operation::Copy2d(transfer) => Self::Copy2d(transfer),
            Operation::Fill(fill) => Self::Fill(fill),
            Operation::Foreign(it) => Self::Foreign(downcast::<HollowRecording>(it)?.0.id),
            _ => return Err(Error::new(ErrorKind::Unsupported, "an unknown kind of graph node")),
        })
    }

    /// The object that must outlive a graph with this step.
    pub(crate) fn need(&self) -> Option<Id> {
        match self {
            Self::Launch(OwnedLaunch { id, .. }) | Self::Foreign(id) => Some(*id),
            _ => None,
        }
    }
}

pub(crate) struct WrappedGraph {
    steps: Mutex<Vec<Step>>,
    plan: Token,
}

impl WrappedGraph {
    pub(crate) fn new(device: &Token, nodes: &[Node<'_>]) -> Result<Self> {
        let steps = nodes.iter().map(|node| Step::new(&node.operation));
        let (steps, plan) = (steps.collect::<Result<Vec<_>>>()?, device.child("graph"));
        plan.audit("Device::create_graph", |ledger| {
            check_nodes(nodes).and_then(|()| ledger.build_graph(&plan, &steps))
        })?;
        Ok(Self { steps: Mutex::new(steps), plan })
    }

    fn enter(&self, method: &'static str) -> Result<MutexGuard<'_, Vec<Step>>> {
        self.plan.call(method)?;
        let steps = self.steps.try_lock();
        self.plan.audit(method, |_| {
            require!(steps.is_some(), OneGraphUser, "another thread is inside it");
            Ok(())
        })?;
        Ok(steps.unwrap_or_else(|| self.steps.lock()))
    }

    /// Has `run` enqueue the steps on `stream`. Their order meets every dependency.
    pub(crate) fn launch(
        &self,
        stream: &Token,
        run: impl FnOnce(&[Step]) -> Result<()>,
    ) -> Result<()> {
        let method = "Stream::launch_graph";
        let steps = self.enter(method)?;
        self.plan.audit(method, |ledger| ledger.launch_graph(stream, &self.plan, &steps))?;
        if self.plan.graphs == Graphs::Hollow { Ok(()) } else { run(&steps) }
    }
}

/// # Safety
///
/// As for [`Stream::launch_graph`].
pub(crate) unsafe fn enqueue(steps: &[Step], stream: &dyn Stream) -> Result<()> {
    // SAFETY: the caller's rule covers everything that the graph names.
    steps.iter().try_for_each(|step| unsafe {
        match step {
            Step::Launch(launch) => launch.with(|launch| stream.launch(launch)),
            Step::Copy(transfer) => stream.copy(*transfer),
            Step::Copy2d(transfer) => stream.copy_2d(*transfer),
            Step::Fill(fill) => stream.fill(*fill),
            Step::Foreign(_) => Ok(()),
        }
    })
}

// SAFETY: a launch runs the nodes in their order. A hollow graph breaks the contract on purpose, for
// tests that read no result of a graph.
unsafe impl Graph for WrappedGraph {
    unsafe fn update(&self, index: usize, operation: &Operation<'_>) -> Result<()> {
        let method = "Graph::update";
        let (mut steps, new) = (self.enter(method)?, Step::new(operation)?);
        if self.plan.has(Flaw::RefusedUpdate) {
            return Err(Error::new(ErrorKind::Unsupported, "the change needs a new graph"));
        } else if self.plan.has(Flaw::StalePatch) {
            return Ok(());
        }
        self.plan.audit(method, |ledger| ledger.update_graph(&self.plan, &steps, index, &new))?;
        let missing = || Error::new(ErrorKind::InvalidArgument, "the graph has no such node");
        *steps.get_mut(index).ok_or_else(missing)? = new;
        Ok(())
    }
}

/// Foreign work that was run in place of being recorded, for
/// [`Plan::hollow_graphs`](crate::Plan::hollow_graphs).
pub(crate) struct HollowRecording(pub(crate) Token);

impl Recording for HollowRecording {
    fn shape(&self) -> Option<u64> {
        Some(0)
    }
}
