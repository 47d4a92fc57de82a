//! How many lanes a source's warps have.

use crate::Source;

/// How many lanes a kernel's warps have. [`Source::warp_width`] chooses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarpWidth {
    /// As many as the target's have: 64 on `gfx9` and `cpu-warp64`, and otherwise 32.
    #[default]
    Native,
    /// 32 on every target, as on NVIDIA. Each half of a wider warp acts as a warp of its own.
    Lanes32,
}

impl WarpWidth {
    /// C++ that goes between the dialect and the source, and so into the cache's key.
    pub(crate) fn prelude(self) -> &'static str {
        match self {
            Self::Native => "",
            Self::Lanes32 => include_str!("../include/warps_of_32.h"),
        }
    }
}

/// Whether the kernels of `source` have warps of 64 lanes on `architecture`.
pub(crate) fn is_wide(source: &Source, architecture: &str) -> bool {
    let chosen = source.options.iter().rfind(|option| option.ends_with("wavefrontsize64"));
    let is_natively_wide = match architecture.strip_prefix("gfx") {
        Some(number) if number.starts_with('1') => {
            chosen.is_some_and(|it| it == "-mwavefrontsize64")
        }
        Some(_) => true,
        None => architecture == "cpu-warp64",
    };
    is_natively_wide && source.warp_width == WarpWidth::Native
}
