//! Two jobs for candle. Nothing here knows of gpu-runtime: the patch in `Cargo.toml` is all it takes.

pub mod chat;
pub mod embed;
pub mod model;
