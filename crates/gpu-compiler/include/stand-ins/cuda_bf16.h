// bfloat16: the upper half of a float.
#ifndef __CUDA_BF16_TYPES_EXIST__
#define __CUDA_BF16_TYPES_EXIST__
#include <__gpu_float16.h>
#include <cuda_fp16.h>

__GPU_FLOAT16_TYPES(__nv_bfloat16, __nv_bfloat162, bfloat16)
__GPU_FLOAT16_FUNCTIONS(__nv_bfloat16, __nv_bfloat162, bfloat16)
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
#endif
