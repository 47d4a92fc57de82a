#include <cuda_fp16.h>

// Without swizzling, an operand is made of tiles of 8 by 8, each 128 bytes.
__device__ int place(int row, int k) { return row / 8 * 128 + k / 8 * 64 + row % 8 * 8 + k % 8; }

// Its address, then the distances to the next tile along k and along the rows, in units of 16 bytes.
__device__ unsigned long long describe(const __half* operand) {
    return (__cvta_generic_to_shared(operand) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
}

// out[64][8] = a[64][16] times the transpose of b[8][16], by one block of 128 threads.
__global__ void multiply(const __half* a, const __half* b, float* out) {
    __shared__ __align__(256) __half left[64 * 16];
    __shared__ __align__(256) __half right[8 * 16];
    int t = threadIdx.x;
    for (int at = t; at < 64 * 16; at += 128) left[place(at / 16, at % 16)] = a[at];
    right[place(t / 16, t % 16)] = b[t];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    float d[4] = {};
    asm volatile(
        "wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;\n"
        "wgmma.commit_group.sync.aligned;\n"
        "wgmma.wait_group.sync.aligned 0;"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "l"(describe(left)), "l"(describe(right))
        : "memory");
    int row = t / 32 * 16 + t % 32 / 4, column = t % 4 * 2;
    for (int i = 0; i < 4; i++) out[(row + i / 2 * 8) * 8 + column + i % 2] = d[i];
}
