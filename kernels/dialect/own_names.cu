// A file that declares for itself what nvcc would have given it, as those written for NVRTC do.
#include "table.h"

constexpr float FLT_MAX = 1000;
#ifndef CUDA_VERSION
#define CUDA_VERSION 7
#endif
typedef unsigned int uint;
struct CUtensorMap { char bytes[3]; };
__device__ void cudaGridDependencySynchronize() {}

namespace std {
template <class T> __device__ T clamp(T x) { return x % 10; }
}

KERNEL own_names(const uint* in, uint* out) {
    cudaGridDependencySynchronize();
    const uint2 gridDim = make_uint2(4, 5);
    const auto hidden = gridDim;
    out[threadIdx.x] = FLT_MAX + CUDA_VERSION + sizeof(CUtensorMap) + hidden.y + std::clamp(in[threadIdx.x]);
}
