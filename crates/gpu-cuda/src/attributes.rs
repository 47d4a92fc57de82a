//! What a launch asks for besides its grid, on a stream or as a graph's node.

use gpu_core::{Dim3, Launch, Result};

use crate::api::{AttributeValue, LaunchAttribute};
use crate::context::Context;
use crate::sys::CUgraphNode;
use crate::sys::CUlaunchAttributeID::{self, *};

/// Each is zero when it is not asked for.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Attributes {
    cooperative: u32,
    cluster: [u32; 3],
    cluster_policy: u32,
    pub(crate) dependent: bool,
}

fn attribute(id: CUlaunchAttributeID, words: &[u32]) -> Option<LaunchAttribute> {
    let mut value = AttributeValue::default();
    value.0[..words.len()].copy_from_slice(words);
    (words[0] != 0).then_some(LaunchAttribute(id as u32, value))
}

impl Attributes {
    #[inline]
    pub(crate) fn of(launch: &Launch<'_>) -> Self {
        Self {
            cooperative: launch.cooperative.into(),
            cluster: launch.cluster.map_or([0; 3], |Dim3 { x, y, z }| [x, y, z]),
            cluster_policy: 0,
            dependent: launch.dependent,
        }
    }

    /// Those of another library's kernel node, unless it has one that these cannot hold.
    ///
    /// # Safety
    ///
    /// The node is a live kernel node.
    pub(crate) unsafe fn of_node(
        context: &Context,
        node: CUgraphNode,
        dependent: bool,
    ) -> Result<Option<Self>> {
        // SAFETY: the caller says so, and the output is integers.
        let get = |id| unsafe {
            context.get(|cu, out| (cu.cuGraphKernelNodeGetAttribute)(node, id as u32, out))
        };
        let [x, y, z, ..] = get(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)?.0;
        let attributes = Self {
            cooperative: get(CU_LAUNCH_ATTRIBUTE_COOPERATIVE)?.0[0],
            cluster: [x, y, z],
            cluster_policy: get(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)?.0[0],
            dependent,
        };
        // A window starts with its address.
        Ok((get(CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW)?.0[..2] == [0; 2]).then_some(attributes))
    }

    /// In a graph, being dependent is a kind of edge.
    pub(crate) fn for_a_node(self) -> impl Iterator<Item = LaunchAttribute> {
        [
            attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &[self.cooperative]),
            attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &self.cluster),
            attribute(
                CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                &[self.cluster_policy],
            ),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn for_a_stream(self) -> Vec<LaunchAttribute> {
        let dependent = attribute(
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            &[self.dependent.into()],
        );
        self.for_a_node().chain(dependent).collect()
    }
}
