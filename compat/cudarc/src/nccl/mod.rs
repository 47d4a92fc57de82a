//! Collectives, over NCCL, RCCL or CPU devices.
//!
//! A wait for another rank gives an error after ten minutes.

mod call;
mod comm;
mod group;

pub use safe::*;

/// The same items as the module above, as in cudarc.
pub mod safe {
    pub use super::comm::{Comm, Id, NcclType, ReduceOp};
    pub use super::group::Group;
    pub use super::result::{group_end, group_start};
}

/// NCCL's codes.
#[allow(non_camel_case_types, missing_docs)]
pub mod sys {
    crate::error::enums! {
        nccl;
        ncclResult_t {
            ncclSuccess = 0,
            ncclUnhandledCudaError = 1,
            ncclSystemError = 2,
            ncclInvalidArgument = 4,
            ncclInvalidUsage = 5,
            ncclRemoteError = 6,
        }
    }
}

/// NCCL's error, and groups of calls.
pub mod result {
    pub use super::call::{group_end, group_start};

    crate::error::error! {
        NcclError(super::sys::ncclResult_t) {
            InvalidArgument | LengthMismatch | OutOfBounds | WrongDevice => ncclInvalidArgument,
            InvalidOperation | NotCapturable | Unsupported => ncclInvalidUsage,
            BackendUnavailable | Io => ncclSystemError,
            PeerLost | Timeout => ncclRemoteError,
            _ => ncclUnhandledCudaError,
        }
    }

    /// How a call went.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum NcclStatus {
        /// It is enqueued, or in its group.
        Success,
    }
}
