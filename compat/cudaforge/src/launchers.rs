//! What candle-kernels gets in place of the library that nvcc would build for it.
//!
//! That library has host functions which launch the quantised products. We add Rust functions with
//! the same symbols to the crate, and they hand each call to our `cudarc`. The libraries that the
//! crate then links to are empty.

use std::path::Path;

use crate::Result;
use crate::builder::write;

/// From this one on, candle has its kernels for 8-bit floats.
pub(crate) const CUDA_ARCH: u32 = 890;
/// The last for which the quantised products use no tensor cores.
pub(crate) const PRODUCTS_CUDA_ARCH: u32 = 610;
/// The functions, which are compiled as a part of candle-kernels.
pub(crate) const RUST: &str = include_str!("launchers.in.rs");

/// Whether the build script is candle-kernels'.
pub(crate) fn is_for_candle() -> bool {
    std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "candle-kernels")
}

/// Writes `library`, a `cudart` beside it, and the `sources` that the functions embed.
pub(crate) fn provide(library: &Path, sources: &str) -> Result<()> {
    const EMPTY_ARCHIVE: &str = "!<arch>\n";
    write(library, EMPTY_ARCHIVE)?;
    write(&library.with_file_name("libcudart.a"), EMPTY_ARCHIVE)?;
    write(&library.with_file_name("launchers.sources"), sources)
}
