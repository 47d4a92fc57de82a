// The ways in which C++ declares kernels.
#include "table.h"

__device__ __forceinline__ unsigned twice(unsigned x) { return 2 * x; }
__device__ __noinline__ unsigned thrice(unsigned x) { return 3 * x; }
__host__ __device__ constexpr unsigned eleven() { return 11; }

extern "C" __global__ void __launch_bounds__(256, 2)
qualified(const unsigned* __restrict__ in, unsigned* __restrict__ out) {
    const auto mix = [&](unsigned x) { return twice(x) ^ thrice(x); };
    unsigned x = in[COLUMN];
#pragma unroll
    for (int round = 0; round < 2; ++round) x = mix(x);
    out[COLUMN] = x + eleven();
}

__global__ void mangled(const unsigned* in, unsigned* out) { out[COLUMN] = in[COLUMN] + 1; }
static __global__ void internal(const unsigned* in, unsigned* out) { out[COLUMN] = in[COLUMN] + 2; }
namespace outer::inner {
__global__ void mangled(const unsigned* in, unsigned* out) { out[COLUMN] = in[COLUMN] + 3; }
}

template <class T, int N> __global__ void add(const T* in, T* out) { out[COLUMN] = in[COLUMN] + N; }

#define BITWISE(name, op) \
    KERNEL bitwise_##name(const unsigned* in, unsigned* out) { out[COLUMN] = in[COLUMN] op 0xff00u; }
#define EACH_OPERATION(make) make(or, |) make(xor, ^)
EACH_OPERATION(BITWISE)
#if 0
BITWISE(and, &)
#endif

KERNEL print(const unsigned* in, unsigned*) {
    printf("thread %d has %u, %s %.2f\n", int(threadIdx.x), in[COLUMN], "half of it", in[COLUMN] / 2.0);
}

KERNEL check(const unsigned* in, unsigned* out) {
    assert(in[COLUMN] != 13);
    out[COLUMN] = 1;
}
