// What only NVIDIA compiles.
#include <cooperative_groups.h>
#include <mma.h>

// One warp multiplies two matrices of 16 by 16, stored by rows.
__global__ void tensor_cores(const __half* a, const __half* b, float* out) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    fill_fragment(sums, 0);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(out, sums, 16, mem_row_major);
}

__global__ void reversed_texels(cudaTextureObject_t texels, float* out) {
    out[threadIdx.x] = tex1Dfetch<float>(texels, blockDim.x - 1 - threadIdx.x);
}

__global__ void nested_tiles(unsigned* out) {
    namespace cg = cooperative_groups;
    const auto tile = cg::tiled_partition<4>(cg::tiled_partition<32>(cg::this_thread_block()));
    out[threadIdx.x] = 100 * tile.meta_group_size() + tile.meta_group_rank();
}
