// Threads, memory spaces, barriers and atomics.
#include "table.h"

KERNEL indices(const unsigned*, unsigned* out) {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const unsigned digits[] = {gridDim.z, blockIdx.z, blockIdx.y, blockIdx.x, threadIdx.z, threadIdx.y, threadIdx.x};
    unsigned number = 0;
    for (unsigned digit : digits) number = 10 * number + digit;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = number;
}

// Each block transposes a tile of 16 by 16.
KERNEL transpose(const unsigned* in, unsigned* out) {
    __shared__ unsigned tile[16][17];
    const unsigned at = 256 * blockIdx.x + 16 * threadIdx.y + threadIdx.x;
    tile[threadIdx.y][threadIdx.x] = in[at];
    __syncthreads();
    out[at] = tile[threadIdx.x][threadIdx.y];
}

// All `extern __shared__` arrays start at one address, apart from the static ones.
extern __shared__ unsigned shared_words[];
KERNEL reverse(const unsigned* in, unsigned* out) {
    extern __shared__ __align__(16) unsigned char shared_bytes[];
    static __shared__ unsigned first;
    if (threadIdx.x == 0) first = in[COLUMN];
    shared_words[threadIdx.x] = in[COLUMN];
    __syncthreads();
    out[COLUMN] = reinterpret_cast<unsigned*>(shared_bytes)[blockDim.x - 1 - threadIdx.x] ^ first;
}

KERNEL block_votes(const unsigned* in, unsigned* out) {
    const unsigned x = in[COLUMN];
    Table<unsigned>(out) << __syncthreads_count(x & 1) << (__syncthreads_and(x & 1) != 0)
        << (__syncthreads_and(blockIdx.x) != 0) << (__syncthreads_or(x & 1) != 0)
        << (__syncthreads_or(blockIdx.x) != 0);
}

// The last block to finish adds up what the others published. `out` is the total, a count of
// finished blocks, and then each block's sum.
KERNEL fenced_sum(const unsigned* in, unsigned* out) {
    __shared__ unsigned sums[256];
    volatile unsigned* published = out + 2;
    sums[threadIdx.x] = in[COLUMN];
    __threadfence_block();
    for (unsigned half = blockDim.x / 2; __syncthreads(), half > 0; half /= 2)
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    if (threadIdx.x != 0) return;
    published[blockIdx.x] = sums[0];
    __threadfence();
    if (atomicAdd(out + 1, 1) != gridDim.x - 1) return;
    __threadfence_system();
    for (unsigned block = 0; block < gridDim.x; ++block) out[0] += published[block];
}

template <class T> __device__ void multiply_atomically(T* product, T factor) {
    for (T seen = 0, expected = 1; seen != expected;) {
        expected = seen;
        seen = atomicCAS(product, expected, (expected | 1) * factor);
    }
}

// Each works on zeroed cells. Exchanging loses nothing: cells 6 and 7 end up with every value.
template <class T, class Signed> __device__ void integer_atomics(T x, T* out) {
    atomicAdd(out, x);
    atomicMax(out + 1, x);
    atomicMin(reinterpret_cast<Signed*>(out + 2), Signed(x));
    atomicOr(out + 3, x & (x >> 7) & 0x0ff0ff0f);
    atomicXor(out + 4, x);
    multiply_atomically(out + 5, x | 1);
    atomicAdd(out + 7, atomicExch(out + 6, x));
    const T own_bit = T(1) << threadIdx.x % (8 * sizeof(T));
    atomicOr(out + 8, own_bit);
    if (threadIdx.x % 2) atomicAnd(out + 8, ~own_bit);
}

KERNEL atomics_32(const unsigned* in, unsigned* out) {
    __shared__ int in_block;
    if (threadIdx.x == 0) in_block = 0;
    __syncthreads();
    atomicAdd(&in_block, int(in[COLUMN] % 7) - 3);
    integer_atomics<unsigned, int>(in[COLUMN], out);
    atomicSub(out + 9, in[COLUMN]);
    atomicInc(out + 10, 99);
    atomicDec(out + 11, 99);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(out + 12, unsigned(in_block));
}

KERNEL atomics_64(const unsigned long long* in, unsigned long long* out) {
    integer_atomics<unsigned long long, long long>(in[COLUMN], out);
}

KERNEL atomics_float(const float* in, float* out) {
    atomicAdd(out, in[COLUMN]);
    atomicAdd(out + 2, atomicExch(out + 1, in[COLUMN]));
}

KERNEL atomics_double(const double* in, double* out) { atomicAdd(out, in[COLUMN]); }

__constant__ unsigned weights[4] = {2, 3, 5, 7};
namespace tally { __device__ unsigned calls = 100; }

KERNEL variables(const unsigned* in, unsigned* out) {
    out[COLUMN] = in[COLUMN] * weights[COLUMN % 4];
    atomicAdd(&tally::calls, 1);
}
