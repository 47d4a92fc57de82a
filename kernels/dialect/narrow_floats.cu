// Half, bfloat16 and the 8-bit floats.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "table.h"

#define NARROW_KERNELS(H, H2, h) \
    KERNEL h##_rounding(const float* in, float* out) { \
        const float x = in[COLUMN]; \
        Table<float>(out) << __##h##2float(__float2##h(x)) << H(x); \
    } \
    KERNEL h##_widening(const H* in, float* out) { out[COLUMN] = __##h##2float(in[COLUMN]); } \
    KERNEL h##_arithmetic(const H* in, float* out) { \
        const H a = in[COLUMN], b = in[COLUMN ^ 1]; \
        const H2 pair = __halves2##h##2(a, b), swapped = __lowhigh2highlow(pair); \
        Table<float>(out) << a + b << a - b << a * b << __hfma(a, b, a) << __hneg(a) << __habs(-a) \
            << __hmax(a, b) << __hmin(a, b) << (a < b) << __hge(a, b) << __hisnan(a) \
            << __low2float(__hadd2(pair, swapped)) << __high2float(__hmul2(pair, pair)) \
            << __##h##22float2(__floats2##h##2_rn(1.5f, float(a))).y << __##h##2int_rz(a) \
            << __int2##h##_rn(COLUMN) << __ushort_as_##h(__##h##_as_ushort(a)) \
            << __shfl_xor_sync(0xffffffff, a, 1); \
    } \
    KERNEL h##_maths(const H* in, float* out) { \
        const H a = in[COLUMN]; \
        Table<float>(out) << a / in[COLUMN ^ 1] << hsqrt(a) << hrsqrt(a) << hrcp(a) << hexp(a) << hlog(a) \
            << hsin(a) << hcos(a) << hfloor(a); \
    } \
    KERNEL h##_atomics(const H* in, H* out) { atomicAdd(out + COLUMN % 3, in[COLUMN]); }

NARROW_KERNELS(__half, __half2, half)
NARROW_KERNELS(__nv_bfloat16, __nv_bfloat162, bfloat16)

KERNEL fp8_rounding(const float* in, float* out) {
    Table<float>(out) << float(__nv_fp8_e4m3(in[COLUMN])) << float(__nv_fp8_e5m2(in[COLUMN]));
}
