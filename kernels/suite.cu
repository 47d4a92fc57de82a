// The kernels of the conformance suite. A backend with no compiler for this dialect supplies its
// own versions, under the same names and with the same parameters. So this file and globals.cu never
// gain or change a kernel: a case that needs another compiles it, and is marked `compiling`.

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void vector_add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = INDEX;
    if (i < n) sum[i] = a[i] + b[i];
}

extern "C" __global__ void add_index(unsigned* values, unsigned n) {
    unsigned i = INDEX;
    if (i < n) values[i] += i;
}

// Neither commutes with itself nor forgets its inputs, so any wrong order shows in the result.
extern "C" __global__ void mix(const unsigned* in, unsigned* out, unsigned salt, unsigned n) {
    unsigned i = INDEX;
    if (i < n) out[i] = out[i] * 31u + (in ? in[i] : 0u) + salt;
}

// Every thread writes its place in the grid, x fastest.
extern "C" __global__ void number_threads(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[i] = i;
}

// One block reverses `values` through `n` words of dynamic shared memory.
extern "C" __global__ void reverse(unsigned* values, unsigned n) {
    extern __shared__ unsigned staged[];
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) values[i] = staged[n - 1 - i];
}

struct Affine {
    double scale;
    const float* in;
    int offset;
    unsigned n;
};

// Parameters of every alignment, so that wrong packing shows.
extern "C" __global__ void affine(unsigned char flag, Affine by, short bias, float* out) {
    unsigned i = INDEX;
    if (i < by.n) out[i] = (float)(by.in[i] * by.scale) + by.offset + bias + flag;
}

// Each block waits, for a bounded time, until all have arrived, and writes how many it saw.
extern "C" __global__ void rendezvous(unsigned* arrived, unsigned* seen) {
    if (threadIdx.x != 0) return;
    unsigned count = atomicAdd(arrived, 1u) + 1;
    for (long long start = clock64(); count < gridDim.x && clock64() - start < 8000000000ll;)
        count = atomicAdd(arrived, 0u);
    seen[blockIdx.x] = count;
}

extern "C" __global__ void write_at(unsigned* values, long long index) { values[index] = 1; }

extern "C" __global__ void trap() { __trap(); }
