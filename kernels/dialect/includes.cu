// The headers that real files include.
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <cuda.h>
#include <cuda/std/limits>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <math_constants.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include "table.h"

struct Padded { uint8_t tag; int64_t value; };
static_assert(std::is_same_v<std::uint16_t, unsigned short> && std::is_integral<int8_t>::value, "");

KERNEL constants(const double* in, double* out) {
    Table<double>(out) << FLT_MAX << DBL_EPSILON << INT_MIN << UINT32_MAX << M_PI << -INFINITY << CUDART_INF_F
        << offsetof(Padded, value) << std::numeric_limits<float>::lowest()
        << cuda::std::numeric_limits<int16_t>::max() << std::sqrt(in[hipThreadIdx_x])
        << float(half(0.5f) + half(2)) << float(__hip_bfloat16(1.5f))
        << __shfl_xor(int(threadIdx.x), 1) + __any(1) + __all(0);
}
