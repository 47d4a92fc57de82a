// Makes each half of a 64-lane warp a warp of its own. It follows the dialect if a source asks for it.
//
// Every function moves the caller's mask to its half, calls the target's own, and moves the answer back.
#if defined(__GPU_WARP_SIZE) && __GPU_WARP_SIZE == 64
namespace __gpu {
__device__ inline unsigned __half_start() {
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) & 32;
}
__device__ inline u64 __widened(unsigned lanes) { return u64(lanes) << __half_start(); }
__device__ inline unsigned __narrowed(u64 lanes) { return lanes >> __half_start(); }
}

// NVIDIA reads five bits of the lane or the distance, which also keeps a shuffle inside its half.
#define __GPU_HALF_SHUFFLE(name) \
    template <class _T> __device__ inline _T __gpu_32_##name(unsigned lanes, _T value, int which, int width = 32) { \
        return __##name##_sync(__gpu::__widened(lanes), value, which & 31, width < 32 ? width : 32); \
    }
__GPU_HALF_SHUFFLE(shfl)
__GPU_HALF_SHUFFLE(shfl_up)
__GPU_HALF_SHUFFLE(shfl_down)
__GPU_HALF_SHUFFLE(shfl_xor)

#define __GPU_HALF_REDUCE(name) \
    template <class _T> __device__ inline _T __gpu_32_reduce_##name(unsigned lanes, _T value) { \
        return __reduce_##name##_sync(__gpu::__widened(lanes), value); \
    }
__GPU_HALF_REDUCE(add)
__GPU_HALF_REDUCE(min)
__GPU_HALF_REDUCE(max)
__GPU_HALF_REDUCE(and)
__GPU_HALF_REDUCE(or)
__GPU_HALF_REDUCE(xor)

__device__ inline void __gpu_32_syncwarp(unsigned lanes = ~0u) { __syncwarp(__gpu::__widened(lanes)); }
__device__ inline unsigned __gpu_32_ballot(unsigned lanes, int vote) {
    return __gpu::__narrowed(__ballot_sync(__gpu::__widened(lanes), vote));
}
__device__ inline int __gpu_32_any(unsigned lanes, int vote) { return __gpu_32_ballot(lanes, vote) != 0; }
__device__ inline int __gpu_32_all(unsigned lanes, int vote) { return __gpu_32_ballot(lanes, !vote) == 0; }
template <class _T> __device__ inline unsigned __gpu_32_match_any(unsigned lanes, _T value) {
    return __gpu::__narrowed(__match_any_sync(__gpu::__widened(lanes), value));
}
template <class _T> __device__ inline unsigned __gpu_32_match_all(unsigned lanes, _T value, int* are_equal) {
    return __gpu::__narrowed(__match_all_sync(__gpu::__widened(lanes), value, are_equal));
}
#ifdef __GPU_CPU__
inline unsigned __gpu_32_activemask(unsigned line = __builtin_LINE()) { return __gpu::__narrowed(__activemask(line)); }
#else
__device__ inline unsigned __gpu_32_activemask() { return __gpu::__narrowed(__activemask()); }
#endif
// The macro gives a name and not a number, so a variable or a field may still be called `warpSize`.
static constexpr int __gpu_32_warp_size = 32;

#undef __GPU_WARP_SIZE
#define __GPU_WARP_SIZE 32
#undef warpSize
#define warpSize __gpu_32_warp_size
#undef __syncwarp
#define __syncwarp __gpu_32_syncwarp
#undef __activemask
#define __activemask __gpu_32_activemask
#undef __shfl_sync
#define __shfl_sync __gpu_32_shfl
#undef __shfl_up_sync
#define __shfl_up_sync __gpu_32_shfl_up
#undef __shfl_down_sync
#define __shfl_down_sync __gpu_32_shfl_down
#undef __shfl_xor_sync
#define __shfl_xor_sync __gpu_32_shfl_xor
#undef __ballot_sync
#define __ballot_sync __gpu_32_ballot
#undef __any_sync
#define __any_sync __gpu_32_any
#undef __all_sync
#define __all_sync __gpu_32_all
#undef __match_any_sync
#define __match_any_sync __gpu_32_match_any
#undef __match_all_sync
#define __match_all_sync __gpu_32_match_all
#undef __reduce_add_sync
#define __reduce_add_sync __gpu_32_reduce_add
#undef __reduce_min_sync
#define __reduce_min_sync __gpu_32_reduce_min
#undef __reduce_max_sync
#define __reduce_max_sync __gpu_32_reduce_max
#undef __reduce_and_sync
#define __reduce_and_sync __gpu_32_reduce_and
#undef __reduce_or_sync
#define __reduce_or_sync __gpu_32_reduce_or
#undef __reduce_xor_sync
#define __reduce_xor_sync __gpu_32_reduce_xor

// HIP's spellings. Elsewhere hip_runtime.h defines them by those above.
#ifdef __HIPCC_RTC__
#define __shfl(...) __gpu_32_shfl(~0u, __VA_ARGS__)
#define __shfl_up(...) __gpu_32_shfl_up(~0u, __VA_ARGS__)
#define __shfl_down(...) __gpu_32_shfl_down(~0u, __VA_ARGS__)
#define __shfl_xor(...) __gpu_32_shfl_xor(~0u, __VA_ARGS__)
#define __ballot(...) __gpu_32_ballot(~0u, __VA_ARGS__)
#define __any(...) __gpu_32_any(~0u, __VA_ARGS__)
#define __all(...) __gpu_32_all(~0u, __VA_ARGS__)
#define __lane_id() (__lane_id() & 31)
#endif
#endif
