//! Device memory: a cache for each stream, over a backend's pool.
//!
//! A *block* is one allocation from a backend's pool, rounded up to a [`SizeClass`]. When its buffer
//! is dropped, the block goes to the [`Cache`] of the stream that allocated it, with its stamps
//! intact. That stream can use it again at once, with no driver call, because its new work runs after
//! its old. A block that other streams have *visited* is kept apart until they have finished.
//!
//! A [`PoolState`] holds the backend's pool and the accounts of all the caches over it. It empties
//! caches when they hold too much, and `recovery.rs` empties everything before an allocation is
//! allowed to fail. Users see it as a [`Pool`].

mod cache;
mod free_lists;
mod handle;
mod plain;
mod pools;
mod recovery;
mod scratch;
mod size_class;
mod state;

pub(crate) use cache::{Cache, Pooled};
pub use handle::{Pool, PoolOptions, PoolStats};
pub(crate) use pools::Pools;
pub(crate) use recovery::retry_when_out_of_memory;
pub(crate) use size_class::SizeClass;
pub(crate) use state::PoolState;
