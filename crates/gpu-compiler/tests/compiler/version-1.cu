namespace frozen {
__constant__ float factor = 10;

__global__ void rotate(const float* in, float* out, unsigned by) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = in[threadIdx.x] * factor;
    __syncthreads();
    out[threadIdx.x] = staged[(threadIdx.x + by) % blockDim.x];
}
}
