// Copies into shared memory that a thread waits for later. Here each is made at once, which is one of
// the moments that NVIDIA allows.
#ifndef __GPU_PIPELINE_H
#define __GPU_PIPELINE_H
// `bytes` is 4, 8 or 16, and the last `zeros` of them are not read.
__device__ __forceinline__ void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
    if (zeros == 0) {
        for (size_t at = 0; at < bytes / 4; ++at) ((unsigned*)to)[at] = ((const unsigned*)from)[at];
    } else {
        for (size_t at = 0; at < bytes; ++at) ((char*)to)[at] = at + zeros < bytes ? ((const char*)from)[at] : 0;
    }
}
__device__ __forceinline__ void __pipeline_commit() {}
__device__ __forceinline__ void __pipeline_wait_prior(size_t) {}
#endif
