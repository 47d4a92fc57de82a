use gpu_core::{Dim3, Fill, Launch, Operation, Recording, Transfer, Transfer2d};

use crate::launch::Kernel;
use crate::process::Raw;

/// One captured operation, and the indices of the steps that it follows.
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) after: Vec<usize>,
}

/// An [`Operation`] that owns what it refers to.
pub(crate) enum Action {
    Launch(OwnedLaunch),
    Copy(Transfer),
    Copy2d(Transfer2d),
    Fill(Fill),
    Foreign(Raw<Box<dyn Recording>>),
}

#[derive(PartialEq)]
pub(crate) struct OwnedLaunch {
    pub(crate) kernel: Kernel,
    pub(crate) arguments: Vec<Vec<u8>>,
    grid: Dim3,
    block: Dim3,
    shared_memory: u32,
    cooperative: bool,
}

impl Action {
    pub(super) fn launch(launch: &Launch<'_>, kernel: &Kernel) -> Self {
        let &Launch { grid, block, shared_memory, cooperative, .. } = launch;
        let arguments = launch.arguments.iter().map(|bytes| bytes.to_vec()).collect();
        let kernel = kernel.clone();
        Self::Launch(OwnedLaunch { kernel, arguments, grid, block, shared_memory, cooperative })
    }

    /// The borrowed arguments that [`operation`](Self::operation) needs.
    pub(crate) fn arguments(&self) -> Vec<&[u8]> {
        match self {
            Self::Launch(launch) => launch.arguments.iter().map(Vec::as_slice).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn operation<'a>(&'a self, arguments: &'a [&'a [u8]]) -> Operation<'a> {
        match self {
            Self::Launch(owned) => {
                let mut launch =
                    Launch::new(owned.kernel.backend(), owned.grid, owned.block, arguments);
                (launch.shared_memory, launch.cooperative) =
                    (owned.shared_memory, owned.cooperative);
                Operation::Launch(launch)
            }
            Self::Copy(transfer) => Operation::Copy(*transfer),
            Self::Copy2d(transfer) => Operation::Copy2d(*transfer),
            Self::Fill(fill) => Operation::Fill(*fill),
            Self::Foreign(recording) => Operation::Foreign(&***recording),
        }
    }

    /// The [`operation`](Self::operation) for a driver's graph, where a plain copy stays on the device.
    pub(crate) fn node<'a>(&'a self, arguments: &'a [&'a [u8]]) -> Operation<'a> {
        self.host_copy().map_or_else(|| self.operation(arguments), Operation::HostCopy)
    }

    fn host_copy(&self) -> Option<Transfer2d> {
        let copy = match *self {
            Self::Copy(row) => Transfer2d::new(row, 1, row.bytes, row.bytes),
            Self::Copy2d(rows) => rows,
            _ => return None,
        };
        let kinds = [copy.row.source_kind, copy.row.destination_kind];
        kinds.iter().any(|kind| kind.host_address(copy.row.source).is_some()).then_some(copy)
    }

    /// Whether both certainly do the same.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Launch(ours), Self::Launch(theirs)) => ours == theirs,
            (Self::Copy(ours), Self::Copy(theirs)) => ours == theirs,
            (Self::Copy2d(ours), Self::Copy2d(theirs)) => ours == theirs,
            (Self::Fill(ours), Self::Fill(theirs)) => ours == theirs,
            _ => false,
        }
    }
}

impl Step {
    /// What kind of operation it is, and of which kernel.
    pub(crate) fn role(&self) -> (std::mem::Discriminant<Action>, Option<&Kernel>) {
        let kernel = match &self.action {
            Action::Launch(launch) => Some(&launch.kernel),
            _ => None,
        };
        (std::mem::discriminant(&self.action), kernel)
    }

    /// Whether one can replace the other in a built graph.
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        self.after == other.after
            && std::mem::discriminant(&self.action) == std::mem::discriminant(&other.action)
            && self.action.host_copy().is_some() == other.action.host_copy().is_some()
    }
}
