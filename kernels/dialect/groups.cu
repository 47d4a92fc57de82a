// Cooperative groups' collectives, and copies that are waited for later.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline.h>

#include "table.h"

namespace cg = cooperative_groups;
typedef unsigned long long u64;

struct Three {
    unsigned sum, least, most;
};

KERNEL collectives(const u64* in, u64* out) {
    const unsigned x = in[COLUMN] % 1000;
    const cg::thread_block_tile<32> warp = cg::tiled_partition<32>(cg::this_thread_block());
    const auto eight = cg::tiled_partition<8>(warp);
    const Three three = cg::reduce(warp, Three{x, x, x}, [](Three a, Three b) {
        return Three{a.sum + b.sum, min(a.least, b.least), max(a.most, b.most)};
    });
    Table<u64>(out) << cg::reduce(warp, float(x), cg::plus<float>()) << cg::reduce(eight, x, cg::less<unsigned>())
        << cg::reduce(eight, x, cg::greater<unsigned>()) << cg::reduce(warp, in[COLUMN], cg::bit_xor<u64>())
        << three.sum + three.least + three.most << cg::inclusive_scan(warp, x) << cg::exclusive_scan(eight, x)
        << cg::inclusive_scan(eight, x, cg::greater<unsigned>())
        << eight.meta_group_rank() * 10 + eight.meta_group_size() << eight.match_any(x % 3);
}

KERNEL coalesced(const u64* in, u64* out) {
    const unsigned x = in[COLUMN] % 1000;
    Table<u64> table(out);
    if (x % 3) {
        const cg::coalesced_group active = cg::coalesced_threads();
        const cg::coalesced_group four = cg::tiled_partition(active, 4);
        table << active.size() << active.thread_rank() << active.shfl(x, 2) << active.shfl_up(x, 1)
            << active.ballot(x & 1) << cg::reduce(active, x, cg::plus<unsigned>()) << cg::exclusive_scan(active, x)
            << four.shfl(x, 0);
    }
}

// Takes a group of any kind.
__device__ unsigned sum_in(cg::thread_group group, unsigned* own, unsigned x) {
    *own = x;
    group.sync();
    unsigned sum = 0;
    for (unsigned rank = 0; rank < group.size(); ++rank) sum += (own - group.thread_rank())[rank];
    cg::sync(group);
    return sum;
}

KERNEL partitions(const u64* in, u64* out) {
    __shared__ unsigned values[128];
    unsigned *const own = values + threadIdx.x, x = in[COLUMN] % 1000;
    const cg::thread_block block = cg::this_thread_block();
    const auto warp = cg::tiled_partition<32>(block);
    Table<u64> table(out);
    table << sum_in(block, own, x) << sum_in(cg::tiled_partition(block, 16), own, x);
    block.sync();
    table << sum_in(warp, own, x) << cg::reduce(cg::binary_partition(warp, x & 1), x, cg::plus<unsigned>())
        << cg::labeled_partition(warp, x % 5).thread_rank();
}

// For a block of 256, whose halves meet different numbers of times.
KERNEL wide_tiles(const u64* in, u64* out) {
    __shared__ unsigned values[256];
    __shared__ cg::block_tile_memory<256> scratch;
    const auto half = cg::tiled_partition<128>(cg::this_thread_block(scratch));
    const auto quarter = cg::tiled_partition<64>(half);
    const unsigned x = in[COLUMN] % 1000;
    if (half.meta_group_rank() == 1) half.sync();
    Table<u64> table(out);
    table << cg::reduce(half, x, cg::plus<unsigned>()) << cg::reduce(quarter, x, cg::greater<unsigned>())
        << cg::exclusive_scan(half, x) << half.shfl(x, 77) << (half.any(threadIdx.x == 200) != 0);
    values[threadIdx.x] = x;
    half.sync();
    table << values[threadIdx.x ^ 127];
}

KERNEL copies(const u64* in, u64* out) {
    __shared__ __align__(16) u64 whole[128], part[128], own[256];
    const cg::thread_block block = cg::this_thread_block();
    const unsigned at = threadIdx.x;
    part[at] = 0;
    block.sync();
    cg::memcpy_async(block, whole, in, sizeof whole);
    cg::memcpy_async(block, (char*)part + 1, 1000, (const char*)in + 1, 99);
    cg::wait(block);
    Table<u64> table(out);
    table << whole[127 - at] << part[at];

    __pipeline_memcpy_async(own + 2 * at, in + at / 2 * 2, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    table << (own[2 * at] ^ own[2 * at + 1]);
    __pipeline_memcpy_async(own + 2 * at, in + at, 8, 3);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    table << own[2 * at];
}
