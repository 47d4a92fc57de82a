// bfloat16: the upper half of a float.
#ifndef __CUDA_BF16_TYPES_EXIST__
#define __CUDA_BF16_TYPES_EXIST__
#include <__gpu_float16.h>
#include <cuda_fp16.h>

namespace __gpu {
__GPU_INLINE unsigned short __bfloat16_bits(float value) {
    const unsigned bits = __float_as_uint(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
__GPU_INLINE float __bfloat16_value(unsigned bits) { return __uint_as_float(bits << 16); }
}
__GPU_FLOAT16_TYPES(__nv_bfloat16, __nv_bfloat162, bfloat16)
__GPU_FLOAT16_FUNCTIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
#endif
