//! Device memory: a cache for each stream, over a heap for each pool.
//!
//! A *block* is the memory of one buffer, rounded up a little by [`SizeClass`]. When the buffer is
//! dropped, the block goes to the [`Cache`] of the stream that allocated it, with its stamps intact.
//! That stream can use it again at once, because its new work runs after its old. A block that other
//! streams have *visited* is kept apart until they have finished.
//!
//! What a cache lacks or cannot keep comes from and goes to the pool's *heap* (`heap.rs`), whose free
//! memory splits and merges (`extents.rs`). The heap takes *chunks* from the device, by virtual memory
//! where there is any (`supply.rs`). A pool whose vendor's handle others can use has a pool of the
//! backend's in place of the heap.
//!
//! A [`PoolState`] joins these, and users see it as a [`Pool`]. Its policies have files of their own.
//! `accounts.rs` holds the limit. `recovery.rs` empties everything before an allocation is allowed to
//! fail, and then asks the users' caches in `handlers.rs`.

mod accounts;
mod bins;
mod cache;
mod extents;
mod free_lists;
mod handle;
mod handlers;
mod heap;
mod pools;
mod recovery;
mod scratch;
mod size_class;
mod state;
mod supply;

pub(crate) use cache::{Cache, Pooled};
pub use handle::{Pool, PoolOptions, PoolStats};
pub(crate) use handlers::Handlers;
pub use handlers::OutOfMemoryHandler;
pub(crate) use pools::Pools;
pub(crate) use recovery::recover;
pub(crate) use size_class::SizeClass;
pub(crate) use state::PoolState;
