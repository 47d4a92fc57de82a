use gpu_core::{Graph, Operation, Recording, Result};

use crate::plan::Token;

/// A driver's graph that runs nothing, for [`Plan::hollow_graphs`](crate::Plan::hollow_graphs).
pub(crate) struct HollowGraph(pub(crate) Token);

// SAFETY: it breaks the contract on purpose, for tests that read no result of a graph.
unsafe impl Graph for HollowGraph {
    unsafe fn update(&self, _: usize, _: &Operation<'_>) -> Result<()> {
        self.0.call("Graph::update")
    }
}

impl Recording for HollowGraph {}
