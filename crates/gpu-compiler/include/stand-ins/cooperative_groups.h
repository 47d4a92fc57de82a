// Blocks, warp tiles and the grid. hiprtc has all but a tile's votes, and NVRTC needs the toolkit's
// header for the grid.
#ifndef __GPU_COOPERATIVE_GROUPS_H
#define __GPU_COOPERATIVE_GROUPS_H
namespace cooperative_groups {
template <bool _IsWide> struct __ballot_of { using __type = unsigned; };
template <> struct __ballot_of<true> { using __type = unsigned long long; };

// What the lanes of a tile exchange.
template <unsigned _N> struct __tile_lanes {
    static __device__ unsigned __first() {
        return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % warpSize / _N * _N;
    }
    static __device__ unsigned long long __lanes() { return ~0ull >> (64 - _N) << __first(); }
    template <class _T> static __device__ _T shfl(_T x, int from) { return __shfl_sync(__lanes(), x, from, _N); }
    template <class _T> static __device__ _T shfl_up(_T x, int by) { return __shfl_up_sync(__lanes(), x, by, _N); }
    template <class _T> static __device__ _T shfl_down(_T x, int by) { return __shfl_down_sync(__lanes(), x, by, _N); }
    template <class _T> static __device__ _T shfl_xor(_T x, int by) { return __shfl_xor_sync(__lanes(), x, by, _N); }
    static __device__ typename __ballot_of<(_N > 32)>::__type ballot(int vote) {
        return (__ballot_sync(__lanes(), vote) & __lanes()) >> __first();
    }
    static __device__ int any(int vote) { return ballot(vote) != 0; }
    static __device__ int all(int vote) { return ballot(!vote) == 0; }
};

#ifdef __HIPCC_RTC__
// It is still one of HIP's tiles, for the functions that take those.
template <unsigned _N, class _Parent = void> struct __gpu_tile : thread_block_tile<_N, _Parent>, __tile_lanes<_N> {
    template <class _From>
    __device__ __gpu_tile(const thread_block_tile<_N, _From>& tile) : thread_block_tile<_N, _Parent>(tile) {}
    using __tile_lanes<_N>::shfl, __tile_lanes<_N>::shfl_up, __tile_lanes<_N>::shfl_down, __tile_lanes<_N>::shfl_xor;
    using __tile_lanes<_N>::ballot, __tile_lanes<_N>::any, __tile_lanes<_N>::all;
};
template <unsigned _N, class _Parent> __device__ __gpu_tile<_N, _Parent> __gpu_partition(const _Parent& parent) {
    return tiled_partition<_N>(parent);
}
template <class _Parent> __device__ auto __gpu_partition(const _Parent& parent, unsigned size) {
    return tiled_partition(parent, size);
}
#define thread_block_tile __gpu_tile
#define tiled_partition __gpu_partition
#else
struct thread_block {
    static __device__ void sync() { __syncthreads(); }
    static __device__ unsigned thread_rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
    static __device__ unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static __device__ unsigned size() { return num_threads(); }
    static __device__ dim3 group_dim() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
    static __device__ dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
    static __device__ dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
};
__device__ inline thread_block this_thread_block() { return {}; }

template <unsigned _N> struct thread_block_tile : __tile_lanes<_N> {
    // Its place among the tiles of its parent.
    unsigned __rank, __count;
    static __device__ void sync() { __syncwarp(__tile_lanes<_N>::__lanes()); }
    static __device__ unsigned thread_rank() { return thread_block::thread_rank() % _N; }
    static __device__ unsigned num_threads() { return _N; }
    static __device__ unsigned size() { return _N; }
    __device__ unsigned meta_group_rank() const { return __rank; }
    __device__ unsigned meta_group_size() const { return __count; }
};
template <unsigned _N, class _Parent> __device__ thread_block_tile<_N> tiled_partition(const _Parent& parent) {
    return {{}, parent.thread_rank() / _N, (parent.size() + _N - 1) / _N};
}
template <class _Group> __device__ void sync(const _Group& group) { group.sync(); }
#endif

#ifdef __GPU_CPU__
struct grid_group {
    static void sync() { __gpu::synchronize_grid(); }
    static bool is_valid() { return __gpu::current->grid_barrier; }
    static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    static unsigned long long block_rank() {
        return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }
    static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
    static unsigned long long size() { return num_threads(); }
};
inline grid_group this_grid() { return {}; }
#endif
}
#endif
