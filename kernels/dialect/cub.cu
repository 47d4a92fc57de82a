// CUB's reductions, scans, loads and stores.
#include <cub/cub.cuh>

#include "table.h"

typedef unsigned long long u64;
static_assert(CUB_VERSION >= 200000);

// Composes maps `x * high + low`, which is associative but depends on the order.
struct Then {
    __device__ u64 operator()(u64 a, u64 b) const { return (a >> 32) * (b >> 32) << 32 | unsigned(a * (b >> 32) + b); }
};

KERNEL in_warps(const u64* in, u64* out) {
    using Reduce = cub::WarpReduce<u64>;
    using Scan = cub::WarpScan<u64, 16>;
    using Odd = cub::WarpReduce<u64, 7>;
    __shared__ Reduce::TempStorage reduce[4][3];
    __shared__ Scan::TempStorage scan[8][4];
    __shared__ Odd::TempStorage odd[4];
    const u64 x = in[COLUMN];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, half = threadIdx.x / 16;
    const u64 composed = Reduce(reduce[warp][0]).Reduce(x, Then()), some = Reduce(reduce[warp][1]).Sum(x, 21);
    const u64 segment = Reduce(reduce[warp][2]).HeadSegmentedSum(x, lane % 5 == 0);
    const u64 seven = lane < 7 ? Odd(odd[warp]).Sum(x) : 0;
    u64 inclusive, total, exclusive, seeded;
    Scan(scan[half][0]).InclusiveScan(x, inclusive, Then(), total);
    Scan(scan[half][1]).ExclusiveSum(x, exclusive);
    Scan(scan[half][2]).ExclusiveScan(x, seeded, in[0], Then());
    Table<u64>(out) << (lane ? 0 : composed) << (lane ? 0 : some) << (lane % 5 ? 0 : segment) << (lane ? 0 : seven)
        << inclusive << total << exclusive << seeded << Scan(scan[half][3]).Broadcast(x, 3);
}

struct Running {
    u64 so_far;
    __device__ u64 operator()(u64 total) { return (so_far += total) - total; }
};

KERNEL in_blocks(const u64* in, u64* out) {
    using Pair = cub::KeyValuePair<int, float>;
    using Reduce = cub::BlockReduce<u64, 128>;
    using Best = cub::BlockReduce<Pair, 128>;
    using Scan = cub::BlockScan<u64, 128, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ union {
        Reduce::TempStorage reduce;
        Best::TempStorage best;
        Scan::TempStorage scan;
    } storage;
    const u64 x = in[COLUMN];
    Table<u64> table(out);
    const auto each = [&](u64 value) { table << value, __syncthreads(); };
    const auto first = [&](u64 value) { each(threadIdx.x ? 0 : value); };
    u64 two[2] = {x, x ^ 2}, result, total;

    first(Reduce(storage.reduce).Reduce(x, Then()));
    first(Reduce(storage.reduce).Reduce(x, cub::Min(), 70));
    first(Reduce().Sum(two));
    first(Best(storage.best).Reduce(Pair(threadIdx.x, x % 10), cub::ArgMax()).key);
    Scan(storage.scan).InclusiveScan(x, result, Then(), total);
    each(result), each(total);
    Scan(storage.scan).ExclusiveScan(two, two, in[0], Then());
    each(two[1]);
    Running running{5};
    Scan(storage.scan).ExclusiveSum(x, result, running);
    each(result);
    Scan(storage.scan).InclusiveSum(x, result, running);
    each(result);
}

// For a block of 20 by 5, whose last warp is short. It scans 290 values, and then gives their maximum.
KERNEL in_a_ragged_block(const u64* in, u64* out) {
    using Load = cub::BlockLoad<u64, 20, 3, cub::BLOCK_LOAD_TRANSPOSE, 5>;
    using Scan = cub::BlockScan<u64, 20, cub::BLOCK_SCAN_RAKING, 5>;
    using Reduce = cub::BlockReduce<u64, 20, cub::BLOCK_REDUCE_RAKING, 5>;
    using Store = cub::BlockStore<u64, 20, 3, cub::BLOCK_STORE_DIRECT, 5>;
    __shared__ Load::TempStorage load;
    __shared__ Scan::TempStorage scan;
    __shared__ Reduce::TempStorage reduce;
    __shared__ Store::TempStorage store;
    u64 items[3];
    Load(load).Load(in, items, 290, 0);
    const u64 most = Reduce(reduce).Reduce(items, cub::Max());
    Scan(scan).InclusiveSum(items, items);
    Store(store).Store(out, items, 290);
    if (threadIdx.x + threadIdx.y == 0) out[299] = most;
}

// Transposes 256 values as the block's, and then 64 at a time as each warp's.
KERNEL arrangements(const u64* in, u64* out) {
    using Load = cub::BlockLoad<u64, 128, 2, cub::BLOCK_LOAD_STRIPED>;
    using Store = cub::BlockStore<u64, 128, 2, cub::BLOCK_STORE_WARP_TRANSPOSE>;
    using WarpLoad = cub::WarpLoad<u64, 2, cub::WARP_LOAD_TRANSPOSE>;
    using WarpStore = cub::WarpStore<u64, 2, cub::WARP_STORE_STRIPED>;
    __shared__ Load::TempStorage load;
    __shared__ Store::TempStorage store;
    __shared__ WarpLoad::TempStorage warp_load[4];
    __shared__ WarpStore::TempStorage warp_store[4];
    const unsigned warp = threadIdx.x / 32;
    u64 items[2];
    Load(load).Load(in, items);
    Store(store).Store(out, items);
    WarpLoad(warp_load[warp]).Load(in + warp * 64, items);
    WarpStore(warp_store[warp]).Store(out + 256 + warp * 64, items);
}
