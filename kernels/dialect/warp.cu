// Shuffles, votes and tiles, for warps of any size.
#include <cooperative_groups.h>

#include "table.h"

typedef unsigned long long u64;
constexpr unsigned ALL = 0xffffffff;

KERNEL shuffles(const u64* in, u64* out) {
    const u64 x = in[COLUMN];
    Table<u64>(out) << warpSize << __shfl_sync(ALL, x, 5) << __shfl_sync(ALL, x, threadIdx.x + 1, 8)
        << __shfl_up_sync(ALL, x, 3) << __shfl_up_sync(ALL, x, 3, 16)
        << __shfl_down_sync(ALL, x, 7) << __shfl_down_sync(ALL, x, 7, 16)
        << __shfl_xor_sync(ALL, x, warpSize - 1) << __shfl_xor_sync(ALL, unsigned(x), 1, 32)
        << __shfl_xor_sync(ALL, float(x % 1000), 2) << __shfl_xor_sync(ALL, double(x % 1000), 4);
}

KERNEL votes(const u64* in, u64* out) {
    __shared__ u64 neighbours[128];
    const u64 x = in[COLUMN];
    const int lane = threadIdx.x % warpSize;
    Table<u64> table(out);
    table << __ballot_sync(ALL, x & 1) << (__any_sync(ALL, threadIdx.x == 70) != 0)
        << (__all_sync(ALL, threadIdx.x != 70) != 0) << __match_any_sync(ALL, unsigned(x % 3));

    neighbours[threadIdx.x] = x;
    __syncwarp();
    table << neighbours[threadIdx.x ^ 1];

    // Only some lanes take part.
    const auto low = __ballot_sync(ALL, lane < 10);
    table << (lane < 10 ? __shfl_sync(low, x, 9) ^ __ballot_sync(low, x & 2) : 0);
    table << (__activemask() >> lane & 1);
}

KERNEL tiles(const u64* in, u64* out) {
    namespace cg = cooperative_groups;
    const cg::thread_block block = cg::this_thread_block();
    const auto tile = cg::tiled_partition<8>(block);
    unsigned sum = unsigned(in[COLUMN]);
    for (unsigned step = tile.size() / 2; step > 0; step /= 2) sum += tile.shfl_xor(sum, step);
    block.sync();
    Table<u64>(out) << block.thread_rank() << tile.thread_rank() << sum;
}

// For warps of 32, of which neighbours take different branches.
KERNEL warps_apart(const u64* in, u64* out) {
    const u64 x = in[COLUMN];
    int are_equal;
    Table<u64> table(out);
    table << sizeof __ballot_sync(~0u, 1);
#if __CUDA_ARCH__ >= 800
    table << __reduce_add_sync(~0u, unsigned(x % 1000)) << __reduce_max_sync(~0u, unsigned(x % 1000));
#else
    unsigned sum = 0, most = 0;
    for (int lane = 0; lane < 32; ++lane) {
        const unsigned theirs = __shfl_sync(~0u, x, lane) % 1000;
        sum += theirs, most = max(most, theirs);
    }
    table << sum << most;
#endif
    table << __match_all_sync(~0u, threadIdx.x / 32, &are_equal) << __shfl_sync(~0u, x, 33);
    if (threadIdx.x / 32 % 2) table << __shfl_sync(~0u, x, 3);
    else table << __ballot_sync(~0u, threadIdx.x % 32);
    table << cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block()).shfl(x, 2);
}

template <unsigned N> __device__ void vote_in_tiles(Table<u64>& table, u64 x) {
    const cooperative_groups::thread_block_tile<N> tile =
        cooperative_groups::tiled_partition<N>(cooperative_groups::this_thread_block());
    table << tile.ballot(x & 1) << tile.any(threadIdx.x == 70) << tile.all(threadIdx.x != 70)
        << tile.meta_group_rank();
}

KERNEL tile_votes(const u64* in, u64* out) {
    Table<u64> table(out);
    vote_in_tiles<8>(table, in[COLUMN]);
    vote_in_tiles<32>(table, in[COLUMN]);
}

// NVRTC has the grid only with the toolkit's header.
#if !defined(__CUDACC_RTC__) || !defined(__GPU_COOPERATIVE_GROUPS_H)
// Every value moves one block along, three times.
KERNEL rotate_blocks(const u64* in, u64* out) {
    const auto grid = cooperative_groups::this_grid();
    u64 x = in[COLUMN];
    for (int round = 0; round < 3; ++round) {
        out[grid.thread_rank()] = x;
        grid.sync();
        x = out[(COLUMN + blockDim.x) % grid.size()];
        grid.sync();
    }
    out[COLUMN] = x;
}
#endif
