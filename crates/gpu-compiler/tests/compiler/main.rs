//! Compilation, bundles and the cache, on the one compiler that every machine has.

mod bundle;
mod cache;
mod counting;
mod errors;
mod includes;
mod kernels;
mod parts;
