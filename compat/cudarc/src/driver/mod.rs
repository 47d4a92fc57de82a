//! Devices, streams, memory, kernels and graphs.

mod context;
mod event;
mod graph;
mod host;
mod launch;
mod module;
mod pointer;
mod repr;
pub mod result;
mod slice;
mod stream;
pub mod sys;
mod transfer;
mod view;

pub use safe::*;

/// The same items as the module above, as in cudarc.
pub mod safe {
    pub use super::context::CudaContext;
    pub use super::event::CudaEvent;
    pub use super::graph::CudaGraph;
    pub use super::host::{HostSlice, PinnedHostSlice};
    pub use super::launch::{LaunchArgs, LaunchConfig, PushKernelArg};
    pub use super::module::{CudaFunction, CudaModule};
    pub use super::pointer::{DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
    pub use super::repr::{DeviceRepr, ValidAsZeroBits};
    pub use super::result::DriverError;
    pub use super::slice::CudaSlice;
    pub use super::stream::CudaStream;
    pub use super::view::{CudaView, CudaViewMut};
}

type Result<T> = std::result::Result<T, DriverError>;
