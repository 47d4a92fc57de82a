// What hiprtc lacks of the CUDA dialect. Releases differ in what they have, so each addition is a
// macro, which hides theirs, or a template, which yields to theirs.
#define __CUDACC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 2
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif
#define __CUDA_FP16_TYPES_EXIST__
#define __grid_constant__
#define __maxnreg__(...)

namespace __gpu {
using u64 = unsigned long long;
#if __GPU_WARP_SIZE == 64
using Mask = u64;
#else
using Mask = unsigned;
#endif

// A 32-bit mask was written for 32 lanes, so in a wave of 64 it stands for both halves.
struct Lanes {
    u64 mask;
    template <class T>
    __device__ Lanes(T lanes) : mask(sizeof(T) > 4 ? u64(lanes) : unsigned(lanes) * 0x100000001ull) {}
};

template <class T, class Move> __device__ inline T by_words(T value, Move move) {
    int words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, (const void*)&value, sizeof(T));
    for (int& word : words) word = move(word);
    __builtin_memcpy((void*)&value, words, sizeof(T));
    return value;
}

// A wave runs in lockstep, so shuffles have no use for the mask.
#define __GPU_HIP_SHUFFLE(name) \
    template <class T> __device__ inline T name(Lanes, T value, int which, int width = warpSize) { \
        return by_words(value, [=](int word) { return __##name(word, which, width); }); \
    }
__GPU_HIP_SHUFFLE(shfl)
__GPU_HIP_SHUFFLE(shfl_up)
__GPU_HIP_SHUFFLE(shfl_down)
__GPU_HIP_SHUFFLE(shfl_xor)

__device__ inline Mask ballot(Lanes lanes, int vote) { return __ballot(vote) & lanes.mask; }
__device__ inline int any(Lanes lanes, int vote) { return ballot(lanes, vote) != 0; }
__device__ inline int all(Lanes lanes, int vote) { return ballot(lanes, !vote) == 0; }
__device__ inline void sync_warp(Lanes = 0) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// Every active lane takes part in every step, whatever its own mask.
template <class T, class Visit> __device__ inline void each_lane(Lanes lanes, T value, Visit visit) {
    for (u64 rest = __ballot(1); rest; rest &= rest - 1) {
        const int lane = __builtin_ctzll(rest);
        const T theirs = shfl(lanes, value, lane);
        if (lanes.mask >> lane & 1) visit(lane, theirs);
    }
}
template <class T> __device__ inline Mask match_any(Lanes lanes, T value) {
    u64 equal = 0, own = 0;
    __builtin_memcpy(&own, &value, sizeof value);
    each_lane(lanes, own, [&](int lane, u64 theirs) { equal |= u64(theirs == own) << lane; });
    return equal;
}
template <class T> __device__ inline Mask match_all(Lanes lanes, T value, int* are_equal) {
    const u64 present = ballot(lanes, 1);
    *are_equal = match_any(lanes, value) == present;
    return *are_equal ? present : 0;
}

#define __GPU_HIP_REDUCE(name, combined) \
    template <class T> __device__ inline T reduce_##name(Lanes lanes, T a) { \
        each_lane(lanes, a, [&](int lane, T b) { if (lane != __lane_id()) a = combined; }); \
        return a; \
    }
__GPU_HIP_REDUCE(add, a + b)
__GPU_HIP_REDUCE(min, a < b ? a : b)
__GPU_HIP_REDUCE(max, a < b ? b : a)
__GPU_HIP_REDUCE(and, a & b)
__GPU_HIP_REDUCE(or, a | b)
__GPU_HIP_REDUCE(xor, a ^ b)
}

#define __shfl_sync ::__gpu::shfl
#define __shfl_up_sync ::__gpu::shfl_up
#define __shfl_down_sync ::__gpu::shfl_down
#define __shfl_xor_sync ::__gpu::shfl_xor
#define __ballot_sync ::__gpu::ballot
#define __any_sync ::__gpu::any
#define __all_sync ::__gpu::all
#define __match_any_sync ::__gpu::match_any
#define __match_all_sync ::__gpu::match_all
#define __reduce_add_sync ::__gpu::reduce_add
#define __reduce_min_sync ::__gpu::reduce_min
#define __reduce_max_sync ::__gpu::reduce_max
#define __reduce_and_sync ::__gpu::reduce_and
#define __reduce_or_sync ::__gpu::reduce_or
#define __reduce_xor_sync ::__gpu::reduce_xor
#define __syncwarp ::__gpu::sync_warp
#define __activemask() ::__gpu::Mask(__ballot(1))
#define __nanosleep(nanoseconds) ((void)(nanoseconds), __builtin_amdgcn_s_sleep(2))
#define __trap __builtin_trap
#define __tanhf tanhf

#define atomicAdd_block atomicAdd
#define atomicSub_block atomicSub
#define atomicExch_block atomicExch
#define atomicMin_block atomicMin
#define atomicMax_block atomicMax
#define atomicAnd_block atomicAnd
#define atomicOr_block atomicOr
#define atomicXor_block atomicXor
#define atomicCAS_block atomicCAS
#define atomicInc_block atomicInc
#define atomicDec_block atomicDec
template <int = 0> __device__ inline unsigned atomicInc_system(unsigned* address, unsigned limit) {
    return __builtin_amdgcn_atomic_inc32(address, limit, __ATOMIC_RELAXED, "");
}
template <int = 0> __device__ inline unsigned atomicDec_system(unsigned* address, unsigned limit) {
    return __builtin_amdgcn_atomic_dec32(address, limit, __ATOMIC_RELAXED, "");
}
template <int = 0>
__device__ inline unsigned short atomicCAS(unsigned short* address, unsigned short expected, unsigned short value) {
    __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

// hiprtc leaves these defined, and kernels use the same names for their own constants.
#undef MASK1
#undef MASK2
#undef ICMP_NE
#undef MAYBE_UNDEF
