//! Stands in for the `cudaforge` crate in a build script, and needs no nvcc.
//!
//! Where the real crate compiles kernels to PTX, this one embeds their sources. Our `cudarc` knows that
//! text when a program loads it as a module, and compiles it for whichever device is there.
//! `docs/candle.md` has the patch that puts both in place.

mod builder;
mod launchers;
#[doc(hidden)]
pub mod package;

use std::fmt;
use std::path::PathBuf;

pub use builder::{KernelBuilder, PtxOutput};

/// An older name of [`KernelBuilder`].
pub type Builder = KernelBuilder;
/// An older name of [`PtxOutput`].
pub type Bindings = PtxOutput;
/// The result of a step of a build.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a build cannot go on.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read or written.
    #[error("cannot use {0}: {1}")]
    File(PathBuf, #[source] std::io::Error),
    /// A pattern for files is malformed.
    #[error("a pattern for kernel files is malformed: {0}")]
    Pattern(#[from] glob::PatternError),
    /// The build script's own input or output failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The named crate wants host code compiled, which takes nvcc.
    #[error(
        "{0} needs nvcc to compile host code into a library, and gpu-runtime's cudaforge has none. \
         Turn off the feature that brings {0} in, such as `flash-attn`, or remove the patch"
    )]
    NeedsNvcc(String),
}

/// A build script that fails prints this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An NVIDIA architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuArch(usize);

impl GpuArch {
    /// Its compute capability, such as 80.
    pub fn base(&self) -> usize {
        self.0
    }
}

/// Gives compute capability 8.0, which is what kernels see on AMD and the CPU. The device itself is
/// not known until the program runs.
pub fn detect_compute_cap() -> Result<GpuArch> {
    Ok(GpuArch(80))
}
