// What cooperative groups, CUB and the fragments share: a thread's place, and shuffles of any type.
#ifndef __GPU_LANES_H
#define __GPU_LANES_H
#define __GPU_LANES_FUNCTION __device__ __forceinline__

namespace __gpu {
// A bit for each lane of the widest warp.
typedef unsigned long long __lane_set;
#if defined(__GPU_WARP_SIZE) && __GPU_WARP_SIZE == 64
constexpr unsigned __warp_lanes = 64;
typedef unsigned long long __warp_mask;
#else
constexpr unsigned __warp_lanes = 32;
typedef unsigned __warp_mask;
#endif

template <bool, class _Yes, class _No> struct __either { using __type = _No; };
template <class _Yes, class _No> struct __either<true, _Yes, _No> { using __type = _Yes; };

__GPU_LANES_FUNCTION unsigned __rank_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__GPU_LANES_FUNCTION unsigned __lane_in_warp() { return __rank_in_block() % __warp_lanes; }
__GPU_LANES_FUNCTION __lane_set __lowest_lanes(unsigned count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

// Takes `value` through a shuffle in as few pieces as it can. On the CPU each piece costs a wait.
template <class _T, class _Shuffle> __GPU_LANES_FUNCTION _T __in_pieces(_T value, _Shuffle shuffle) {
    using _Piece = typename __either<sizeof(_T) % 8 == 0, unsigned long long, unsigned>::__type;
    _Piece pieces[(sizeof(_T) + sizeof(_Piece) - 1) / sizeof(_Piece)] = {};
    memcpy(pieces, (const void*)&value, sizeof(_T));
    for (_Piece& piece : pieces) piece = shuffle(piece);
    memcpy((void*)&value, pieces, sizeof(_T));
    return value;
}

// Room for `_Count` values. It has no constructor, so it may be `__shared__` or in a union.
template <class _T, int _Count> struct __slots {
    alignas(_T) char __bytes[_Count * sizeof(_T)];
    __GPU_LANES_FUNCTION _T& operator[](int at) { return reinterpret_cast<_T*>(__bytes)[at]; }
};

// Copies the part of `bytes` that falls to thread `rank` of `threads`.
__GPU_LANES_FUNCTION void __copy_share(void* to, const void* from, size_t bytes, size_t rank, size_t threads) {
    const bool is_aligned = ((size_t)to | (size_t)from) % 4 == 0;
    const size_t words = is_aligned ? bytes / 4 : 0;
    for (size_t at = rank; at < words; at += threads) ((unsigned*)to)[at] = ((const unsigned*)from)[at];
    for (size_t at = words * 4 + rank; at < bytes; at += threads) ((char*)to)[at] = ((const char*)from)[at];
}

// The first `_Count` lanes of each run of `_Width`, which is a power of two.
template <unsigned _Width, unsigned _Count = _Width> struct __run_of_lanes {
    static_assert(_Width <= __warp_lanes, "a group that is wider than a warp cannot do this");

    static __GPU_LANES_FUNCTION unsigned __rank() { return __rank_in_block() % _Width; }
    static __GPU_LANES_FUNCTION unsigned __first() { return __lane_in_warp() / _Width * _Width; }
    static __GPU_LANES_FUNCTION __warp_mask __mask() { return __lowest_lanes(_Count) << __first(); }
    static __GPU_LANES_FUNCTION __lane_set __ballot_of(int vote) {
        return (__ballot_sync(__mask(), vote) & __mask()) >> __first();
    }
#define __GPU_RUN_SHUFFLE(name, shuffle) \
    template <class _T> static __GPU_LANES_FUNCTION _T name(_T value, int which) { \
        return __in_pieces(value, [=](auto piece) { return shuffle(__mask(), piece, which, _Width); }); \
    }
    __GPU_RUN_SHUFFLE(__from, __shfl_sync)
    __GPU_RUN_SHUFFLE(__from_below, __shfl_up_sync)
    __GPU_RUN_SHUFFLE(__from_above, __shfl_down_sync)
    __GPU_RUN_SHUFFLE(__from_across, __shfl_xor_sync)

    // Each lane gets the values from its own up to `end`, combined in order.
    template <class _T, class _Op> static __GPU_LANES_FUNCTION _T __reduce(_T value, _Op op, int end) {
        for (int step = 1; step < int(_Count); step *= 2) {
            _T above = __from_above(value, step);
            if (int(__rank()) + step < end) value = op(value, above);
        }
        return value;
    }
    // Each lane gets the values up to and including its own, combined in order.
    template <class _T, class _Op> static __GPU_LANES_FUNCTION _T __scan(_T value, _Op op) {
        for (unsigned step = 1; step < _Count; step *= 2) {
            _T below = __from_below(value, step);
            if (__rank() >= step) value = op(below, value);
        }
        return value;
    }
};
}
#endif
