//! Work that HIP's graphs cannot hold, which a replay enqueues between two of them.

use std::ffi::c_void;

use gpu_core::{Dim3, Fill, MemoryKind, Operation, Result, Stream, Transfer2d, downcast};
use hip_runtime_sys::hipFunction_t;

use crate::context::call_in;
use crate::module::RocmKernel;
use crate::stream::RocmStream;

pub(crate) enum Interlude {
    /// HIP may do a fill or a copy that touches no device memory on the calling thread.
    Fill(Fill),
    Copy(Transfer2d),
    /// HIP stores a node's cooperative attribute, and then launches the kernel in the ordinary way.
    Cooperative {
        function: hipFunction_t,
        grid: Dim3,
        block: Dim3,
        shared: u32,
        arguments: Vec<Vec<u8>>,
    },
}

fn is_on_host(kind: MemoryKind) -> bool {
    matches!(kind, MemoryKind::Pinned { .. } | MemoryKind::Managed)
}

impl Interlude {
    /// `None` for an operation that nodes can do.
    pub(crate) fn of(operation: &Operation<'_>) -> Result<Option<Self>> {
        Ok(match *operation {
            Operation::Fill(fill) if is_on_host(fill.kind) => Some(Self::Fill(fill)),
            Operation::HostCopy(copy)
                if is_on_host(copy.row.source_kind) && is_on_host(copy.row.destination_kind) =>
            {
                Some(Self::Copy(copy))
            }
            Operation::Launch(launch) if launch.cooperative => Some(Self::Cooperative {
                function: downcast::<RocmKernel>(launch.kernel)?.raw,
                grid: launch.grid,
                block: launch.block,
                shared: launch.shared_memory,
                arguments: launch.arguments.iter().map(|bytes| bytes.to_vec()).collect(),
            }),
            _ => None,
        })
    }

    /// # Safety
    ///
    /// As for [`Stream::launch_graph`].
    pub(crate) unsafe fn enqueue(&self, stream: &RocmStream) -> Result<()> {
        // SAFETY: the caller vouches for the operation, and HIP only copies a launch's arguments.
        unsafe {
            match *self {
                Self::Fill(fill) => stream.fill(fill),
                Self::Copy(copy) => stream.copy_2d(copy),
                Self::Cooperative { function, grid: g, block: b, shared, ref arguments } => {
                    let mut pointers: Vec<*mut c_void> =
                        arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
                    let (raw, arguments) = (stream.raw, pointers.as_mut_ptr());
                    call_in!(
                        &stream.context,
                        hipModuleLaunchCooperativeKernel(
                            function, g.x, g.y, g.z, b.x, b.y, b.z, shared, raw, arguments
                        )
                    )
                }
            }
        }
    }
}
