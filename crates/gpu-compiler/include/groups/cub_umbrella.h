// CUB's own file of this name also has the algorithms that the host launches, which NVRTC cannot
// compile. This one takes only those for warps and blocks, from CUB if the toolkit has it.
#ifndef __GPU_CUB_UMBRELLA_H
#define __GPU_CUB_UMBRELLA_H
#if defined(__CUDACC_RTC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1204
// The CUB of these toolkits includes the host's headers everywhere.
#include <__gpu_cub.h>
#else
#include <cub/block/block_reduce.cuh>
#endif

#ifndef __GPU_CUB_H
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cub/warp/warp_store.cuh>

#if CUB_VERSION >= 300000
// CUB 3 dropped these, which kernels for CUB 2 use. A source's own `cub::Max` is found first.
namespace __gpu_cub_2 {
using Sum = ::cuda::std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;
using Equality = ::cuda::std::equal_to<>;
using Inequality = ::cuda::std::not_equal_to<>;
using Difference = ::cuda::std::minus<>;
}
namespace cub {
using namespace ::__gpu_cub_2;
}
#endif
#endif
#endif
