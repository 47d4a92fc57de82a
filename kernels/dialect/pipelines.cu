// libcu++'s pipelines and barriers.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "table.h"

KERNEL staged(const unsigned* in, unsigned* out) {
    __shared__ alignas(16) unsigned tile[128];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    const auto block = cooperative_groups::this_thread_block();
    const unsigned at = threadIdx.x;
    Table<unsigned> table(out);
    if (at == 0) init(&barrier, block.size());

    auto own = cuda::make_pipeline();
    own.producer_acquire();
    cuda::memcpy_async(tile + at, in + 127 - at, cuda::aligned_size_t<4>(4), own);
    own.producer_commit();
    cuda::pipeline_consumer_wait_prior<0>(own);
    table << tile[at];
    block.sync();

    auto together = cuda::make_pipeline(block, &state);
    for (int stage = 0; stage < 2; ++stage) {
        together.producer_acquire();
        cuda::memcpy_async(block, tile, in + 64 * stage, 64 * sizeof(unsigned), together);
        together.producer_commit();
        together.consumer_wait();
        table << tile[63 - at % 64];
        together.consumer_release();
    }

    barrier.arrive_and_wait();
    cuda::memcpy_async(block, tile, in, sizeof tile, barrier);
    barrier.wait(barrier.arrive());
    table << tile[at ^ 64];
}
