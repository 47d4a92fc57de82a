// Each 32 threads compute `2 * (A * B + C) + 1` for matrices of their own, of 512 values each.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "table.h"

using namespace nvcuda::wmma;

template <int M, int N, int K, class Operand, class Stored, class Sum, class LayoutA, class LayoutB>
__device__ void multiply(const float* in, float* out, layout_t layout) {
    __shared__ __align__(32) char bytes[2][3][512 * sizeof(Sum)];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    Stored *const a = (Stored*)bytes[warp][0], *const b = (Stored*)bytes[warp][1];
    Sum* const c = (Sum*)bytes[warp][2];
    in += warp * 3 * 512;
    for (unsigned at = lane; at < 512; at += 32) a[at] = in[at], b[at] = in[512 + at], c[at] = in[1024 + at];
    __syncthreads();

    fragment<matrix_a, M, N, K, Operand, LayoutA> left;
    fragment<matrix_b, M, N, K, Operand, LayoutB> right;
    fragment<accumulator, M, N, K, Sum> sums, ones;
    // Lines are 16 values apart, unless they are longer.
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    load_matrix_sync(sums, c, (layout == mem_row_major ? N : M) > 16 ? 32 : 16, layout);
    fill_fragment(ones, 1.0f);
    mma_sync(sums, left, right, sums);
    for (int at = 0; at < sums.num_elements; ++at) sums.x[at] = sums.x[at] + sums.x[at] + ones.x[at];
    store_matrix_sync(c, sums, N, mem_row_major);
    __syncthreads();
    for (unsigned at = lane; at < M * N; at += 32) out[warp * M * N + at] = c[at];
}

#define MULTIPLY(name, layout, ...) \
    KERNEL name(const float* in, float* out) { multiply<__VA_ARGS__>(in, out, layout); }
MULTIPLY(halves, mem_row_major, 16, 16, 16, half, half, float, row_major, row_major)
MULTIPLY(half_sums, mem_col_major, 16, 16, 16, half, half, half, col_major, col_major)
MULTIPLY(bfloats, mem_col_major, 32, 8, 16, __nv_bfloat16, __nv_bfloat16, float, row_major, row_major)
MULTIPLY(bytes, mem_row_major, 8, 32, 16, signed char, signed char, int, row_major, col_major)
MULTIPLY(tf32s, mem_row_major, 16, 16, 8, precision::tf32, float, float, col_major, row_major)
MULTIPLY(doubles, mem_row_major, 8, 8, 4, double, double, double, row_major, col_major)

KERNEL round_to_tf32(const float* in, float* out) { Table<float>(out) << __float_to_tf32(in[COLUMN]); }
