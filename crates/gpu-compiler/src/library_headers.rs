//! Stand-ins for libcu++'s atomics, pipelines, containers and complex numbers, and for the standard headers that
//! it repeats.

/// Given to every compiler, for the stand-ins to include.
pub(crate) const ALWAYS: [(&str, &str); 2] = [
    ("__gpu_atomic_words.h", include_str!("../include/library/atomic_words.h")),
    ("__gpu_tuple_protocol.h", include_str!("../include/library/tuple_protocol.h")),
];

/// Each text, after the names that it goes by where the compiler lacks them.
///
/// `<cuda/std/type_traits>` makes all of `std` visible in `cuda::std`. So a header that libcu++ only
/// repeats is the standard one, which on the CPU is the system's.
pub(crate) const STAND_INS: [(&str, &str); 15] = [
    ("cuda/atomic", include_str!("../include/library/atomic.h")),
    ("cuda/std/atomic", "#include <cuda/atomic>\n"),
    ("cuda/pipeline", include_str!("../include/library/pipeline.h")),
    ("cuda/barrier", "#include <cuda/pipeline>\n"),
    ("cuComplex.h", include_str!("../include/library/cu_complex.h")),
    ("cuda/std/complex", include_str!("../include/library/complex.h")),
    ("array", include_str!("../include/library/array.h")),
    ("cuda/std/array", "#include <array>\n#include <cuda/std/type_traits>\n"),
    ("tuple", include_str!("../include/library/tuple.h")),
    ("cuda/std/tuple", "#include <tuple>\n#include <cuda/std/type_traits>\n"),
    ("functional", include_str!("../include/library/functional.h")),
    ("cuda/std/functional", "#include <functional>\n#include <cuda/std/type_traits>\n"),
    ("cuda/functional", include_str!("../include/library/cuda_functional.h")),
    ("cuda/std/span", include_str!("../include/library/span.h")),
    ("cuda/std/cassert", "#include <assert.h>\n"),
];
