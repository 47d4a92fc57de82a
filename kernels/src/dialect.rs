//! Kernels that use each part of the portable dialect.

/// `table.h`, which all the others include.
pub const TABLE: &str = include_str!("../dialect/table.h");
/// Threads, memory spaces, barriers and atomics.
pub const EXECUTION: &str = include_str!("../dialect/execution.cu");
/// The ways in which C++ declares kernels, and `printf` and `assert`.
pub const LANGUAGE: &str = include_str!("../dialect/language.cu");
/// Shuffles, votes and tiles.
pub const WARP: &str = include_str!("../dialect/warp.cu");
/// Vector types, the maths library and intrinsics.
pub const NUMBERS: &str = include_str!("../dialect/numbers.cu");
/// Half, bfloat16 and the 8-bit floats.
pub const NARROW_FLOATS: &str = include_str!("../dialect/narrow_floats.cu");
/// What nvcc gives a file that includes nothing.
pub const UNASKED: &str = include_str!("../dialect/unasked.cu");
/// A file that declares some of those names itself.
pub const OWN_NAMES: &str = include_str!("../dialect/own_names.cu");
/// Standard and vendors' headers.
pub const INCLUDES: &str = include_str!("../dialect/includes.cu");
/// Less common spellings and intrinsics.
pub const IDIOMS: &str = include_str!("../dialect/idioms.cu");
/// Cooperative groups' collectives, and copies that are waited for later.
pub const GROUPS: &str = include_str!("../dialect/groups.cu");
/// CUB's reductions, scans, loads and stores.
pub const CUB: &str = include_str!("../dialect/cub.cu");
/// Products of matrix fragments.
pub const FRAGMENTS: &str = include_str!("../dialect/fragments.cu");
/// libcu++'s atomics.
pub const ATOMICS: &str = include_str!("../dialect/atomics.cu");
/// Complex numbers, by both of CUDA's headers.
pub const COMPLEX: &str = include_str!("../dialect/complex.cu");
/// Arrays, spans, tuples and operators as objects.
pub const CONTAINERS: &str = include_str!("../dialect/containers.cu");
/// The inline PTX that every target takes.
pub const PTX: &str = include_str!("../dialect/ptx.cu");
/// libcu++'s pipelines and barriers.
pub const PIPELINES: &str = include_str!("../dialect/pipelines.cu");
