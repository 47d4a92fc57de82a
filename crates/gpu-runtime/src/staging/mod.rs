//! The pinned memory and the threads that carry data to and from ordinary host memory.
//!
//! A device can copy asynchronously only from and to pinned memory, and pinning is slower than
//! copying. So a transfer is *staged*: it passes through *chunks*, which are pinned blocks from the
//! device's [`HostPool`](host_pool::HostPool) that are used again and again. While the device moves
//! one chunk, a [`Crew`](crew::Crew) of threads fills or empties another. Both belong to the device's
//! [`Engine`]. Each stream also has a [`Ration`], which keeps it from pinning ever more memory when it
//! falls behind.

mod crew;
mod engine;
mod host_pool;
mod ration;
mod streaming;

pub(crate) use crew::Manner;
pub use engine::TransferLimits;
pub(crate) use engine::{Engine, chunk_start, pinned_allocation};
pub(crate) use ration::{LentChunk, Ration};
