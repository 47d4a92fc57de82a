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

#define FP8_VECTOR_KERNELS(kind, FORMAT) \
    static_assert(alignof(__nv_fp8x2_##kind) == 2 && sizeof(__nv_fp8x2_##kind) == 2, ""); \
    static_assert(alignof(__nv_fp8x4_##kind) == 4 && sizeof(__nv_fp8x4_##kind) == 4, ""); \
    KERNEL kind##_packing(const float* in, unsigned* out) { \
        using Pair = __nv_fp8x2_##kind; \
        using Quad = __nv_fp8x4_##kind; \
        const float a = in[COLUMN], b = in[COLUMN ^ 1], c = in[COLUMN ^ 2], d = in[COLUMN ^ 3]; \
        const __half2 halves = __floats2half2_rn(a, b); \
        const __nv_bfloat162 bfloats = __floats2bfloat162_rn(a, b); \
        Table<unsigned>(out) << Pair(make_float2(a, b)).__x << Pair(make_double2(a, b)).__x \
            << Pair(halves).__x << Pair(bfloats).__x \
            << Quad(make_float4(a, b, c, d)).__x << Quad(double4{a, b, c, d}).__x \
            << Quad(halves, __floats2half2_rn(c, d)).__x << Quad(bfloats, __floats2bfloat162_rn(c, d)).__x \
            << __nv_cvt_float2_to_fp8x2(make_float2(a, b), __NV_SATFINITE, FORMAT) \
            << __nv_cvt_halfraw2_to_fp8x2(halves, __NV_SATFINITE, FORMAT) \
            << __nv_cvt_bfloat16raw2_to_fp8x2(bfloats, __NV_SATFINITE, FORMAT); \
    } \
    KERNEL kind##_unpacking(const __nv_fp8x4_##kind* in, float* out) { \
        const float4 quad = float4(in[COLUMN]); \
        const __nv_fp8x2_##kind pair = ((const __nv_fp8x2_##kind*)in)[2 * COLUMN]; \
        const __half2_raw raw = __nv_cvt_fp8x2_to_halfraw2(pair.__x, FORMAT); \
        const unsigned short low_bits = raw.x; \
        Table<float>(out) << quad.x << quad.y << quad.z << quad.w \
            << float2(pair).x << static_cast<float2>(pair).y << __high2float(__half2(pair)) \
            << __ushort_as_half(low_bits) << __high2float(__half2(raw)); \
    }

FP8_VECTOR_KERNELS(e4m3, __NV_E4M3)
FP8_VECTOR_KERNELS(e5m2, __NV_E5M2)
