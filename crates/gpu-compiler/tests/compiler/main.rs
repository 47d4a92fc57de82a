//! Compilation, bundles and the cache, on the one compiler that every machine has.

mod bundle;
mod cache;
mod counting;
mod errors;
mod host_code;
mod includes;
mod kernels;
mod parts;
