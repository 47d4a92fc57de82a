// Less common spellings and intrinsics, which NVIDIA's compiler accepts.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "table.h"

// Kernels written for NVRTC, which has no <stdint.h>, often start this way.
typedef unsigned long long uint64_t;
typedef long long int64_t;

struct Cell {
    unsigned value;
    __device__ Cell() {}
};

namespace {
__device__ unsigned exchange(unsigned x) {
    extern __shared__ Cell cells[];
    extern __shared__ unsigned words[];
    cells[threadIdx.x].value = x;
    __syncthreads();
    return words[threadIdx.x ^ 1];
}
}

KERNEL shared_spellings(unsigned* out) {
    __shared__ char odd[3];
    __shared__ alignas(256) char by_number[3];
    __shared__ alignas(float4) char by_type[3];
    odd[0] = by_number[0] = by_type[0] = 0;
    out[COLUMN] = exchange(threadIdx.x) + (size_t)by_number % 256 + (size_t)by_type % 16 + odd[0];
}

// Waits for another agent to set `out[1]`, for a few seconds at most.
KERNEL polls_with_cache_hints(unsigned* out) {
    unsigned seen = 0;
    for (unsigned turn = 0; turn < 4000000000u && !seen; ++turn) seen = __ldcg(out + 1);
    __stcs(out, seen + __ldcv(out + 1));
    __stcg(out, __ldlu(out) + seen);
}

KERNEL packed_and_rounded(unsigned* out) {
    if (threadIdx.x > 0) return;
    const unsigned a = 0x10f08001 + *out, b = 0x20208002;
    const int odd = (1 << 24) + 1 + *out;
    const unsigned results[] = {
        __vabsdiffu4(a, b), __vmaxu4(a, b), __vminu4(a, b), __vaddus4(a, b), __vsubus4(a, b),
        unsigned(__dp2a_lo(0x0002ffff, 0x7f7ffd05, 100)), __dp2a_hi(0x0002ffffu, 0x01800000u, 0u),
        unsigned(__int2float_ru(odd)), unsigned(-__int2float_rz(-odd - 2)), unsigned(-__ll2float_rd(-odd)),
        __float_as_uint(__double2float_rz(1e300 + *out)),
    };
    for (unsigned result : results) *out++ = result;
}

KERNEL half_spellings(unsigned* out) {
    __shared__ __half slot;
    if (threadIdx.x > 0) return;
    volatile __half* const shared = &slot;
    __half x = __short2half_rn(short(*out - 3));
    x = __half_raw(x);
    *shared = ++x;
    const __half y = __half(*shared), one = __float2half(1);
    const unsigned results[] = {
        unsigned(-__half2short_rz(y)), __half2ushort_rn(y), __half2ushort_rn(__hfma_relu(y, one, one)),
        __half2ushort_rn(__hfma_sat(y, y, one)), __half2half2(y) == __half2half2(x),
    };
    for (unsigned result : results) *out++ = result;
}

// HIP's own tiles cannot be cut again.
#ifndef __HIPCC_RTC__
KERNEL nested_tiles(unsigned* out) {
    namespace cg = cooperative_groups;
    const auto tile = cg::tiled_partition<4>(cg::tiled_partition<32>(cg::this_thread_block()));
    out[COLUMN] = 100 * tile.meta_group_size() + tile.meta_group_rank();
}
#endif
