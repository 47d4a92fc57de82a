// CUB's operators, and its reductions, scans, loads and stores for a warp.
//
// A "warp" here is CUB's logical one, of 32 lanes unless a template's argument says otherwise. It
// keeps to its own lanes, so results do not depend on the width of the target's warps.
#ifndef __GPU_CUB_H
#define __GPU_CUB_H
#include <__gpu_lanes.h>
// CUB brings these along, and files rely on that.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The release that came with the CUDA version that the dialect claims.
#define CUB_VERSION 200200
#define CUB_MAJOR_VERSION 2
#define CUB_MINOR_VERSION 2
#define CUB_SUBMINOR_VERSION 0
#define CUB_PTX_WARP_THREADS 32
#define CUB_PTX_LOG_WARP_THREADS 5
#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))
#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))

namespace cub {
struct NullType {};

template <class _Key, class _Value> struct KeyValuePair {
    using Key = _Key;
    using Value = _Value;
    Key key;
    Value value;

    KeyValuePair() = default;
    __GPU_LANES_FUNCTION KeyValuePair(const Key& key, const Value& value) : key(key), value(value) {}
    __GPU_LANES_FUNCTION bool operator!=(const KeyValuePair& other) const { return key != other.key || value != other.value; }
};

#define __GPU_CUB_OPERATOR(name, combined) \
    struct name { \
        template <class _A, class _B> __GPU_LANES_FUNCTION auto operator()(const _A& a, const _B& b) const { return combined; } \
    };
__GPU_CUB_OPERATOR(Sum, a + b)
__GPU_CUB_OPERATOR(Difference, a - b)
__GPU_CUB_OPERATOR(Max, b > a ? b : a)
__GPU_CUB_OPERATOR(Min, b < a ? b : a)
__GPU_CUB_OPERATOR(Equality, a == b)
__GPU_CUB_OPERATOR(Inequality, a != b)
// Of equal values, the one with the lesser key wins.
__GPU_CUB_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
__GPU_CUB_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)

__GPU_LANES_FUNCTION unsigned LaneId() { return __gpu::__rank_in_block() % 32; }
__GPU_LANES_FUNCTION int RowMajorTid(int width, int height, int depth) {
    return (depth == 1 ? 0 : threadIdx.z * width * height) + (height == 1 ? 0 : threadIdx.y * width) + threadIdx.x;
}

// A logical warp whose size is no power of two is alone in its 32 lanes.
template <int _Lanes> using __logical_warp = __gpu::__run_of_lanes<(_Lanes & (_Lanes - 1) ? (_Lanes + 31) / 32 * 32 : _Lanes), _Lanes>;

template <class _T, int _Lanes = 32, int = 0> class WarpReduce {
    using _Run = __logical_warp<_Lanes>;

    // `tails` has a bit for the last lane of each segment.
    template <class _Op> __GPU_LANES_FUNCTION _T __segmented(_T value, __gpu::__lane_set tails, _Op op) {
        const __gpu::__lane_set ahead = (tails | 1ull << (_Lanes - 1)) & ~__gpu::__lowest_lanes(_Run::__rank());
        return _Run::__reduce(value, op, __ffsll((long long)ahead));
    }

public:
    struct TempStorage {};
    __GPU_LANES_FUNCTION WarpReduce(TempStorage&) {}

    template <class _Op> __GPU_LANES_FUNCTION _T Reduce(_T value, _Op op, int valid = _Lanes) {
        return _Run::__reduce(value, op, valid < _Lanes ? valid : _Lanes);
    }
    __GPU_LANES_FUNCTION _T Sum(_T value, int valid = _Lanes) { return Reduce(value, cub::Sum(), valid); }
    __GPU_LANES_FUNCTION _T Max(_T value, int valid = _Lanes) { return Reduce(value, cub::Max(), valid); }
    __GPU_LANES_FUNCTION _T Min(_T value, int valid = _Lanes) { return Reduce(value, cub::Min(), valid); }

    template <class _Op, class _Flag> __GPU_LANES_FUNCTION _T HeadSegmentedReduce(_T value, _Flag is_head, _Op op) {
        return __segmented(value, _Run::__ballot_of(bool(is_head)) >> 1, op);
    }
    template <class _Op, class _Flag> __GPU_LANES_FUNCTION _T TailSegmentedReduce(_T value, _Flag is_tail, _Op op) {
        return __segmented(value, _Run::__ballot_of(bool(is_tail)), op);
    }
    template <class _Flag> __GPU_LANES_FUNCTION _T HeadSegmentedSum(_T value, _Flag is_head) {
        return HeadSegmentedReduce(value, is_head, cub::Sum());
    }
    template <class _Flag> __GPU_LANES_FUNCTION _T TailSegmentedSum(_T value, _Flag is_tail) {
        return TailSegmentedReduce(value, is_tail, cub::Sum());
    }
};

template <class _T, int _Lanes = 32, int = 0> class WarpScan {
    using _Run = __logical_warp<_Lanes>;

public:
    struct TempStorage {};
    __GPU_LANES_FUNCTION WarpScan(TempStorage&) {}

    __GPU_LANES_FUNCTION _T Broadcast(_T value, unsigned lane) { return _Run::__from(value, lane); }

    template <class _Op> __GPU_LANES_FUNCTION void Scan(_T value, _T& inclusive, _T& exclusive, _Op op) {
        const _T scanned = _Run::__scan(value, op);
        exclusive = _Run::__from_below(scanned, 1);
        inclusive = scanned;
    }
    template <class _Op> __GPU_LANES_FUNCTION void Scan(_T value, _T& inclusive, _T& exclusive, _T initial, _Op op) {
        Scan(_Run::__rank() ? value : _T(op(initial, value)), inclusive, exclusive, op);
        if (_Run::__rank() == 0) exclusive = initial;
    }

    template <class _Op> __GPU_LANES_FUNCTION void InclusiveScan(_T value, _T& result, _Op op) { result = _Run::__scan(value, op); }
    template <class _Op> __GPU_LANES_FUNCTION void InclusiveScan(_T value, _T& result, _Op op, _T& total) {
        InclusiveScan(value, result, op);
        total = Broadcast(result, _Lanes - 1);
    }
    template <class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(_T value, _T& result, _Op op) { Scan(value, value, result, op); }
    template <class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(_T value, _T& result, _Op op, _T& total) {
        Scan(value, value, result, op);
        total = Broadcast(value, _Lanes - 1);
    }
    template <class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(_T value, _T& result, _T initial, _Op op) {
        Scan(value, value, result, initial, op);
    }
    // The total leaves `initial` out.
    template <class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(_T value, _T& result, _T initial, _Op op, _T& total) {
        Scan(value, value, result, op);
        total = Broadcast(value, _Lanes - 1);
        result = _Run::__rank() ? _T(op(initial, result)) : initial;
    }

    __GPU_LANES_FUNCTION void InclusiveSum(_T value, _T& result) { InclusiveScan(value, result, Sum()); }
    __GPU_LANES_FUNCTION void InclusiveSum(_T value, _T& result, _T& total) { InclusiveScan(value, result, Sum(), total); }
    __GPU_LANES_FUNCTION void ExclusiveSum(_T value, _T& result) { Scan(value, value, result, _T{}, Sum()); }
    __GPU_LANES_FUNCTION void ExclusiveSum(_T value, _T& result, _T& total) { ExclusiveScan(value, result, _T{}, Sum(), total); }
};

// Where each of a thread's items is: beside the others, or a row of all threads apart if `_Stripe` is that row's length.
template <int _Stripe, int _Items> struct __arrangement {
    static __GPU_LANES_FUNCTION int __place(int thread, int item) { return _Stripe ? item * _Stripe + thread : thread * _Items + item; }

    template <class _From, class _T> static __GPU_LANES_FUNCTION void __load(int thread, _From from, _T (&items)[_Items], int valid) {
#pragma unroll
        for (int item = 0; item < _Items; ++item)
            if (__place(thread, item) < valid) items[item] = from[__place(thread, item)];
    }
    template <class _From, class _T, class _Default>
    static __GPU_LANES_FUNCTION void __load(int thread, _From from, _T (&items)[_Items], int valid, _Default beyond) {
        for (_T& item : items) item = beyond;
        __load(thread, from, items, valid);
    }
    template <class _To, class _T> static __GPU_LANES_FUNCTION void __store(int thread, _To to, _T (&items)[_Items], int valid) {
#pragma unroll
        for (int item = 0; item < _Items; ++item)
            if (__place(thread, item) < valid) to[__place(thread, item)] = items[item];
    }
};
constexpr int __all_valid = 0x7fffffff;

#define __GPU_CUB_DIRECT(Name, stripe, ...) \
    template <__VA_ARGS__ class _From, class _T, int _Items, class... _Default> __GPU_LANES_FUNCTION void \
    LoadDirect##Name(int thread, _From from, _T (&items)[_Items], int valid = __all_valid, _Default... beyond) { \
        __arrangement<stripe, _Items>::__load(thread, from, items, valid, beyond...); \
    } \
    template <__VA_ARGS__ class _To, class _T, int _Items> __GPU_LANES_FUNCTION void \
    StoreDirect##Name(int thread, _To to, _T (&items)[_Items], int valid = __all_valid) { \
        __arrangement<stripe, _Items>::__store(thread, to, items, valid); \
    }
__GPU_CUB_DIRECT(Blocked, 0, )
__GPU_CUB_DIRECT(Striped, _Threads, int _Threads, )

// The algorithms differ only in speed, but for those that leave the items striped.
template <class _T, int _Items, int _Stripe> struct __loader {
    struct TempStorage {};
    int __thread_rank;

    template <class _From> __GPU_LANES_FUNCTION void Load(_From from, _T (&items)[_Items], int valid = __all_valid) {
        __arrangement<_Stripe, _Items>::__load(__thread_rank, from, items, valid);
    }
    template <class _From, class _Default> __GPU_LANES_FUNCTION void Load(_From from, _T (&items)[_Items], int valid, _Default beyond) {
        __arrangement<_Stripe, _Items>::__load(__thread_rank, from, items, valid, beyond);
    }
};
template <class _T, int _Items, int _Stripe> struct __storer {
    struct TempStorage {};
    int __thread_rank;

    template <class _To> __GPU_LANES_FUNCTION void Store(_To to, _T (&items)[_Items], int valid = __all_valid) {
        __arrangement<_Stripe, _Items>::__store(__thread_rank, to, items, valid);
    }
};

enum WarpLoadAlgorithm { WARP_LOAD_DIRECT, WARP_LOAD_STRIPED, WARP_LOAD_VECTORIZE, WARP_LOAD_TRANSPOSE };
enum WarpStoreAlgorithm { WARP_STORE_DIRECT, WARP_STORE_STRIPED, WARP_STORE_VECTORIZE, WARP_STORE_TRANSPOSE };

#define __GPU_CUB_WARP_MOVER(Name, Base, PREFIX) \
    template <class _T, int _Items, Name##Algorithm _How = PREFIX##_DIRECT, int _Lanes = 32, int = 0> \
    struct Name : Base<_T, _Items, _How == PREFIX##_STRIPED ? _Lanes : 0> { \
        __GPU_LANES_FUNCTION Name() { this->__thread_rank = __logical_warp<_Lanes>::__rank(); } \
        __GPU_LANES_FUNCTION Name(typename Name::TempStorage&) : Name() {} \
    };
__GPU_CUB_WARP_MOVER(WarpLoad, __loader, WARP_LOAD)
__GPU_CUB_WARP_MOVER(WarpStore, __storer, WARP_STORE)
}

#include <__gpu_cub_block.h>
#endif
