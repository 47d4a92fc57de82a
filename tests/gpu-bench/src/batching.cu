// A decoder's step in outline: products of a matrix and a vector, with small kernels between them.
#include <cuda_fp16.h>

// It does nothing unless the launch is dependent.
__device__ inline void follow() {
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
}

#define SMALL(name, bias)                                                                   \
    extern "C" __global__ void name(const __half* x, const __half*, __half* y, int n, int) { \
        follow();                                                                           \
        int i = blockIdx.x * blockDim.x + threadIdx.x;                                      \
        if (i < n) y[i] = __float2half(0.5f * __half2float(x[i]) + bias);                   \
    }

SMALL(small0, 0.0f)
SMALL(small1, 1.0f)
SMALL(small2, 2.0f)
SMALL(small3, 3.0f)

// One warp makes one row, from units of eight elements.
extern "C" __global__ void matvec(const __half* x, const __half* weights, __half* y, int rows, int columns) {
    follow();
    int row = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
    const uint4* units = reinterpret_cast<const uint4*>(weights + size_t(row) * columns);
    float sum = 0;
    for (int unit = lane; unit < columns / 8; unit += 32) {
        uint4 left = units[unit], right = reinterpret_cast<const uint4*>(x)[unit];
        const __half *a = reinterpret_cast<__half*>(&left), *b = reinterpret_cast<__half*>(&right);
        for (int at = 0; at < 8; at++) sum += __half2float(a[at]) * __half2float(b[at]);
    }
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (lane == 0 && row < rows) y[row] = __float2half(sum);
}
