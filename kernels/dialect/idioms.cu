// Less common spellings and intrinsics, which NVIDIA's compiler accepts.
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

KERNEL shared_spellings(const unsigned* in, unsigned* out) {
    __shared__ char odd[3];
    __shared__ alignas(256) char by_number[3];
    __shared__ alignas(float4) char by_type[3];
    if (threadIdx.x == 0) odd[0] = by_number[0] = by_type[0] = 0;
    const unsigned theirs = exchange(in[COLUMN]);
    out[COLUMN] = theirs + (size_t)by_number % 256 + (size_t)by_type % 16 + odd[0];
}

KERNEL cache_hints(const unsigned* in, unsigned* out) {
    const unsigned* const x = in + COLUMN;
    const unsigned row = gridDim.x * blockDim.x;
    out += COLUMN;
    __stcg(out, __ldcg(x) + __ldca(x));
    __stcs(out + row, __ldcs(x) + 1);
    __stwt(out + 2 * row, __ldcv(x) + 2);
    __stwb(out + 3 * row, __ldlu(x) + 3);
}

KERNEL packed(const uint64_t* in, unsigned* out) {
    const unsigned a = in[COLUMN], b = in[COLUMN] >> 32;
    Table<unsigned>(out) << __vadd4(a, b) << __vsub4(a, b) << __vaddus4(a, b) << __vsubus4(a, b)
        << __vaddss4(a, b) << __vsubss4(a, b) << __vmaxu4(a, b) << __vminu4(a, b) << __vmaxs4(a, b)
        << __vmins4(a, b) << __vabsdiffu4(a, b) << __vabsdiffs4(a, b) << __vcmpeq4(a, b) << __vcmpne4(a, b)
        << __dp2a_lo(a, b, 100u) << __dp2a_hi(a, b, 100u)
        << __dp2a_lo(int(a), int(b), 100) << __dp2a_hi(int(a), int(b), 100);
}

// Inputs have at most 53 bits.
#define DIRECTED(from, x) __##from##2float_rz(x) << __##from##2float_ru(x) << __##from##2float_rd(x)
KERNEL directed(const int64_t* in, float* out) {
    const int64_t x = in[COLUMN];
    Table<float>(out) << DIRECTED(int, int(x)) << DIRECTED(uint, unsigned(x)) << DIRECTED(ll, x)
        << DIRECTED(double, x / 3.0) << DIRECTED(double, x * 1e280);
}

KERNEL half_spellings(const __half* in, float* out) {
    __shared__ __half slots[128];
    volatile __half* const slot = slots + threadIdx.x;
    const __half a = in[COLUMN], b = in[COLUMN ^ 1];
    const __half2 pair = __halves2half2(a, b), swapped = __lowhigh2highlow(pair);
    __half next = __half_raw(b);
    next = __half_raw(a);
    *slot = ++next;
    Table<float>(out) << __half(*slot) << __short2half_rn(short(COLUMN) - 3) << __half2short_rz(a)
        << __half2ushort_rn(a) << (pair == swapped)
        << __hadd_sat(a, b) << __hsub_sat(a, b) << __hmul_sat(a, b) << __hfma_sat(a, b, a) << __hfma_relu(a, b, a)
        << __high2float(__hadd2_sat(pair, swapped)) << __high2float(__hsub2_sat(pair, swapped))
        << __high2float(__hmul2_sat(pair, pair)) << __high2float(__hfma2_sat(pair, swapped, pair))
        << __high2float(__hfma2_relu(pair, swapped, pair));
}
