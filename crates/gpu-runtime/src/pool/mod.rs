//! Device memory: a cache for each stream, over a backend's pool.

mod cache;
mod handle;
mod plain;
mod shelves;
mod size_class;
mod state;

pub(crate) use cache::Cache;
pub(crate) use handle::Pools;
pub use handle::{Pool, PoolOptions, PoolStats};
pub(crate) use size_class::SizeClass;
pub(crate) use state::PoolState;
