//! Device memory: a cache for each stream, over a backend's pool.

mod cache;
mod handle;
mod plain;
mod pools;
mod shelves;
mod size_class;
mod state;

pub(crate) use cache::Cache;
pub use handle::{Pool, PoolOptions, PoolStats};
pub(crate) use pools::Pools;
pub(crate) use size_class::SizeClass;
pub(crate) use state::PoolState;
