// What HIP's kernels use that CUDA's do not.
#ifndef hipThreadIdx_x
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#endif

#ifndef HIP_DYNAMIC_SHARED
#define HIP_DYNAMIC_SHARED(_T, name) extern __shared__ _T name[];
#endif

#if !defined(__HIPCC_RTC__) && !defined(__GPU_HIP_RUNTIME_H)
#define __GPU_HIP_RUNTIME_H
#define __shfl(...) __shfl_sync(~0u, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(~0u, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(~0u, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(~0u, __VA_ARGS__)
#define __ballot(vote) __ballot_sync(~0u, vote)
#define __all(vote) __all_sync(~0u, vote)
// libcu++ has a class of this name, whose constructor survives only a plain renaming.
#define __any __gpu_any
__device__ inline int __gpu_any(int vote) { return __any_sync(~0u, vote); }
#endif
