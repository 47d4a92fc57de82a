// CUB's reductions, scans, loads and stores for a block. cub.h includes it.
//
// Each run of 32 threads works by shuffles, and the runs meet in shared memory. So there is one
// algorithm, whichever is named, and it combines values in the threads' order.
namespace cub {
enum BlockReduceAlgorithm {
    BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };
enum BlockLoadAlgorithm {
    BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE,
    BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
    BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE, BLOCK_STORE_TRANSPOSE,
    BLOCK_STORE_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

// For a collective that is given no storage.
template <class _Storage> __GPU_LANES_FUNCTION _Storage& __private_storage() {
    __shared__ _Storage storage;
    return storage;
}

template <class _T, int _Items, class _Op> __GPU_LANES_FUNCTION _T __combined(_T (&items)[_Items], _Op op) {
    _T value = items[0];
#pragma unroll
    for (int item = 1; item < _Items; ++item) value = op(value, items[item]);
    return value;
}

// Only the first thread gets the result.
template <class _T, int _X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int _Y = 1, int _Z = 1, int = 0>
class BlockReduce {
    static constexpr int __threads = _X * _Y * _Z;

public:
    struct TempStorage : __gpu::__slots<_T, (__threads + 31) / 32> {};
    __GPU_LANES_FUNCTION BlockReduce() : __totals(__private_storage<TempStorage>()) {}
    __GPU_LANES_FUNCTION BlockReduce(TempStorage& storage) : __totals(storage) {}

    template <class _Op> __GPU_LANES_FUNCTION _T Reduce(_T value, _Op op, int valid = __threads) {
        const int thread = RowMajorTid(_X, _Y, _Z), end = valid < __threads ? valid : __threads;
        const int left = end - thread / 32 * 32;
        value = __logical_warp<32>::__reduce(value, op, left < 32 ? left : 32);
        if (thread % 32 == 0) __totals[thread / 32] = value;
        __syncthreads();
        if (thread == 0)
            for (int run = 1; run * 32 < end; ++run) value = op(value, __totals[run]);
        return value;
    }
    template <int _Items, class _Op> __GPU_LANES_FUNCTION _T Reduce(_T (&items)[_Items], _Op op) {
        return Reduce(__combined(items, op), op);
    }
    __GPU_LANES_FUNCTION _T Sum(_T value, int valid = __threads) { return Reduce(value, cub::Sum(), valid); }
    template <int _Items> __GPU_LANES_FUNCTION _T Sum(_T (&items)[_Items]) { return Reduce(items, cub::Sum()); }

private:
    TempStorage& __totals;
};

template <class _T, int _X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int _Y = 1, int _Z = 1, int = 0> class BlockScan {
    static constexpr int __threads = _X * _Y * _Z, __runs = (__threads + 31) / 32;

public:
    // The total of each run, and then the callback's prefix.
    struct TempStorage : __gpu::__slots<_T, __runs + 1> {};
    __GPU_LANES_FUNCTION BlockScan() : __totals(__private_storage<TempStorage>()) {}
    __GPU_LANES_FUNCTION BlockScan(TempStorage& storage) : __totals(storage) {}

private:
    TempStorage& __totals;

    // Scans the items, and gives their total. `start(total, value)` tells whether anything comes before
    // the block's first item, and if so sets `value` to it.
    template <bool _IsInclusive, int _Items, class _Op, class _Start>
    __GPU_LANES_FUNCTION _T __scan(_T (&items)[_Items], _T (&results)[_Items], _Op op, _Start start) {
        const int thread = RowMajorTid(_X, _Y, _Z);
        const _T scanned = __logical_warp<32>::__scan(__combined(items, op), op);
        _T before = __logical_warp<32>::__from_below(scanned, 1);
        bool has_before = thread % 32 != 0;
        const auto prepend = [&](_T& earlier) {
            before = has_before ? _T(op(earlier, before)) : earlier;
            has_before = true;
        };

        if (thread % 32 == 31 || thread == __threads - 1) __totals[thread / 32] = scanned;
        __syncthreads();
        _T total = __totals[0];
        for (int run = 1; run < __runs; ++run) {
            if (run == thread / 32) prepend(total);
            total = op(total, __totals[run]);
        }
        _T first = total;
        if (start(total, first)) prepend(first);
        // CUB asks for a barrier before the storage is used again, but its own often work without one.
        __syncthreads();

#pragma unroll
        for (int at = 0; at < _Items; ++at) {
            const _T through = has_before ? _T(op(before, items[at])) : items[at];
            results[at] = _IsInclusive ? through : before;
            before = through;
            has_before = true;
        }
        return total;
    }
    template <bool _IsInclusive, class _Op, class _Start>
    __GPU_LANES_FUNCTION _T __scan(_T value, _T& result, _Op op, _Start start) {
        _T items[1] = {value};
        const _T total = __scan<_IsInclusive>(items, items, op, start);
        result = items[0];
        return total;
    }

    struct _FromNothing {
        __GPU_LANES_FUNCTION bool operator()(const _T&, _T&) const { return false; }
    };
    struct _FromValue {
        _T initial;
        __GPU_LANES_FUNCTION bool operator()(const _T&, _T& first) const { return first = initial, true; }
    };
    // The first 32 threads call it, and the first one's answer counts.
    template <class _Callback> struct _FromCallback {
        _Callback& callback;
        TempStorage& storage;
        __GPU_LANES_FUNCTION bool operator()(_T total, _T& first) const {
            const int thread = RowMajorTid(_X, _Y, _Z);
            if (thread < 32) first = callback(total);
            if (thread == 0) storage[__runs] = first;
            __syncthreads();
            return first = storage[__runs], true;
        }
    };

public:
// Every scan, for a value or an array. The variable arguments start its template's parameters.
#define __GPU_CUB_SCANS(input, output, ...) \
    template <__VA_ARGS__ class _Op> __GPU_LANES_FUNCTION void InclusiveScan(input, output, _Op op) { \
        __scan<true>(in, out, op, _FromNothing()); \
    } \
    template <__VA_ARGS__ class _Op> __GPU_LANES_FUNCTION void InclusiveScan(input, output, _Op op, _T& total) { \
        total = __scan<true>(in, out, op, _FromNothing()); \
    } \
    template <__VA_ARGS__ class _Op, class _Callback> \
    __GPU_LANES_FUNCTION void InclusiveScan(input, output, _Op op, _Callback& callback) { \
        __scan<true>(in, out, op, _FromCallback<_Callback>{callback, __totals}); \
    } \
    template <__VA_ARGS__ class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(input, output, _T initial, _Op op) { \
        __scan<false>(in, out, op, _FromValue{initial}); \
    } \
    template <__VA_ARGS__ class _Op> __GPU_LANES_FUNCTION void ExclusiveScan(input, output, _T initial, _Op op, _T& total) { \
        total = __scan<false>(in, out, op, _FromValue{initial}); \
    } \
    template <__VA_ARGS__ class _Op, class _Callback> \
    __GPU_LANES_FUNCTION void ExclusiveScan(input, output, _Op op, _Callback& callback) { \
        __scan<false>(in, out, op, _FromCallback<_Callback>{callback, __totals}); \
    } \
    template <__VA_ARGS__ int = 0> __GPU_LANES_FUNCTION void InclusiveSum(input, output) { \
        __scan<true>(in, out, Sum(), _FromNothing()); \
    } \
    template <__VA_ARGS__ class _Last> __GPU_LANES_FUNCTION void InclusiveSum(input, output, _Last& total_or_callback) { \
        InclusiveScan(in, out, Sum(), total_or_callback); \
    } \
    template <__VA_ARGS__ int = 0> __GPU_LANES_FUNCTION void ExclusiveSum(input, output) { \
        __scan<false>(in, out, Sum(), _FromValue{_T{}}); \
    } \
    template <__VA_ARGS__ int = 0> __GPU_LANES_FUNCTION void ExclusiveSum(input, output, _T& total) { \
        total = __scan<false>(in, out, Sum(), _FromValue{_T{}}); \
    } \
    template <__VA_ARGS__ class _Callback> __GPU_LANES_FUNCTION void ExclusiveSum(input, output, _Callback& callback) { \
        __scan<false>(in, out, Sum(), _FromCallback<_Callback>{callback, __totals}); \
    }
    __GPU_CUB_SCANS(_T in, _T& out, )
    __GPU_CUB_SCANS(_T (&in)[_Items], _T (&out)[_Items], int _Items, )
};

#define __GPU_CUB_BLOCK_MOVER(Name, Base, PREFIX) \
    template <class _T, int _X, int _Items, Name##Algorithm _How = PREFIX##_DIRECT, int _Y = 1, int _Z = 1, int = 0> \
    struct Name : Base<_T, _Items, _How == PREFIX##_STRIPED ? _X * _Y * _Z : 0> { \
        __GPU_LANES_FUNCTION Name() { this->__thread_rank = RowMajorTid(_X, _Y, _Z); } \
        __GPU_LANES_FUNCTION Name(typename Name::TempStorage&) : Name() {} \
    };
__GPU_CUB_BLOCK_MOVER(BlockLoad, __loader, BLOCK_LOAD)
__GPU_CUB_BLOCK_MOVER(BlockStore, __storer, BLOCK_STORE)
}
