//! Headers that real kernel files include, for compilers that lack them.

use gpu_core::{Compiler, Header};

use crate::{group_headers, library_headers};

/// Goes between a compiler's own prelude and the source.
pub(crate) const DIALECT: &str = concat!(
    include_str!("../include/dialect.h"),
    include_str!("../include/packed.h"),
    include_str!("../include/arithmetic.h")
);
const FLOAT16: &str = include_str!("../include/stand-ins/float16.h");

/// Each text, after the names that it goes by.
const STAND_INS: &[(&str, &str)] = &[
    (
        "stdint.h cstdint inttypes.h cinttypes stddef.h cstddef limits.h climits",
        include_str!("../include/stand-ins/integers.h"),
    ),
    ("float.h cfloat", include_str!("../include/stand-ins/float.h")),
    ("math.h cmath", include_str!("../include/stand-ins/math.h")),
    ("endian.h", include_str!("../include/stand-ins/endian.h")),
    ("assert.h cassert", include_str!("../include/stand-ins/assert.h")),
    ("initializer_list", include_str!("../include/stand-ins/initializer_list.h")),
    ("limits type_traits utility algorithm", include_str!("../include/stand-ins/library.h")),
    (
        "cuda/std/limits cuda/std/type_traits cuda/std/utility cuda/std/cstdint cuda/std/cstddef \
         cuda/std/cmath cuda/std/cfloat cuda/std/climits",
        include_str!("../include/stand-ins/cuda_std.h"),
    ),
    // What kernels use of these is there without asking.
    (
        "stdio.h cstdio stdlib.h cstdlib string.h cstring stdbool.h cuda.h cuda_runtime.h \
         cuda_runtime_api.h device_launch_parameters.h device_functions.h builtin_types.h \
         vector_types.h vector_functions.h hip/hip_runtime_api.h hip/hip_vector_types.h",
        "",
    ),
    ("math_constants.h", include_str!("../include/stand-ins/math_constants.h")),
    ("cuda_fp16.h", include_str!("../include/stand-ins/cuda_fp16.h")),
    ("cuda_bf16.h", include_str!("../include/stand-ins/cuda_bf16.h")),
    ("cuda_fp8.h", include_str!("../include/stand-ins/cuda_fp8.h")),
    ("hip/hip_runtime.h", include_str!("../include/stand-ins/hip_runtime.h")),
    ("hip/hip_fp16.h", "#include <cuda_fp16.h>\n"),
    ("hip/hip_bf16.h", include_str!("../include/stand-ins/hip_bf16.h")),
    ("hip/hip_cooperative_groups.h", "#include <cooperative_groups.h>\n"),
];

/// Each name, with the text that goes by it where the compiler has no such header.
fn by_name() -> impl Iterator<Item = (&'static str, &'static str)> {
    let all =
        STAND_INS.iter().copied().chain(group_headers::STAND_INS).chain(library_headers::STAND_INS);
    all.flat_map(|(names, text)| names.split(' ').map(move |name| (name, text)))
}

/// Whether there is a stand-in of this name.
pub(crate) fn has(name: &str) -> bool {
    by_name().chain(group_headers::ALWAYS).any(|(it, _)| it == name)
}

pub(crate) fn lacked_by(compiler: &dyn Compiler) -> impl Iterator<Item = Header> {
    let lacked = by_name().filter(|(name, _)| !compiler.has_header(name));
    let lacked = lacked.chain([("__gpu_float16.h", FLOAT16)]).chain(group_headers::ALWAYS);
    lacked.chain(library_headers::ALWAYS).map(|(name, text)| Header::new(name, text))
}
