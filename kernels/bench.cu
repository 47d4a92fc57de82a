// The kernels of the benchmarks.

extern "C" __global__ void vector_add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

// Arithmetic in proportion to `rounds`, with a result that the host can check exactly.
extern "C" __global__ void churn(const unsigned* in, unsigned* out, unsigned rounds, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned value = in[i];
    for (unsigned round = 0; round < rounds; round++) value = (value ^ value >> 15) * 2654435761u + 1;
    out[i] = value;
}
