// IEEE half precision. hiprtc has the types, and arithmetic.h has given them their functions.
#ifndef __GPU_FP16_H
#define __GPU_FP16_H
#include <__gpu_float16.h>

#ifdef __HIPCC_RTC__
#ifndef __HIP_NO_HALF_CONVERSIONS__
// HIP's template for these casts does not clamp.
#define __GPU_CLAMPING_CAST(_H, _T) \
    template <> __GPU_INLINE _H::operator _T() const { return __gpu::__clamp<_T>(__half2float(*this)); }
__GPU_EACH_INTEGER(__GPU_CLAMPING_CAST, __half)
#endif
#else
#define __CUDA_FP16_TYPES_EXIST__
namespace __gpu {
__GPU_INLINE unsigned short __half_bits(float value) {
    const unsigned bits = __float_as_uint(value), size = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
    if (size > 0x7f800000) return 0x7fff;
    if (size >= 0x477ff000) return sign | 0x7c00;
    // Floats from 0.5 up are spaced as subnormal halves are, so the addition does the rounding.
    if (size < 0x38800000) return sign | (__float_as_uint(fabsf(value) + 0.5f) & 0x7ff);
    return sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
}

__GPU_INLINE float __half_value(unsigned bits) {
    const unsigned size = bits & 0x7fff;
    const unsigned wide = size < 0x400 ? __float_as_uint(int(size) * 0x1p-24f)
                                       : (size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000);
    return __uint_as_float(wide | (bits & 0x8000) << 16);
}
}
__GPU_FLOAT16_TYPES(__half, __half2, half)
__GPU_FLOAT16_FUNCTIONS(__half, __half2, half)
typedef __half half;
typedef __half2 half2;
#endif
#endif
