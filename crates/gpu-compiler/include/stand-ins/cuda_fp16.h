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
__GPU_FLOAT16_TYPES(__half, __half2, half)
__GPU_FLOAT16_FUNCTIONS(__half, __half2, half)
typedef __half half;
typedef __half2 half2;
#endif
#endif
