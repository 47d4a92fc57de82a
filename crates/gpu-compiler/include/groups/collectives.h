// Reductions, scans and copies by a whole cooperative group.
#ifndef __GPU_COLLECTIVES_H
#define __GPU_COLLECTIVES_H
#include <__gpu_lanes.h>
#include <cooperative_groups.h>

namespace cooperative_groups {
// `less` and `greater` give the lesser and the greater value, not a truth.
#define __GPU_GROUP_OPERATOR(name, combined) \
    template <class _T> struct name { \
        __GPU_LANES_FUNCTION _T operator()(_T a, _T b) const { return combined; } \
    };
__GPU_GROUP_OPERATOR(plus, a + b)
__GPU_GROUP_OPERATOR(less, b < a ? b : a)
__GPU_GROUP_OPERATOR(greater, a < b ? b : a)
__GPU_GROUP_OPERATOR(bit_and, a & b)
__GPU_GROUP_OPERATOR(bit_or, a | b)
__GPU_GROUP_OPERATOR(bit_xor, a ^ b)

template <class _T, class _Op> __GPU_LANES_FUNCTION auto inclusive_scan(const coalesced_group& group, _T own, _Op&& op) {
    auto value = static_cast<decltype(op(own, own))>(own);
    for (unsigned step = 1; step < group.size(); step *= 2) {
        auto below = group.shfl_up(value, step);
        if (group.thread_rank() >= step) value = op(below, value);
    }
    return value;
}
template <unsigned _N, class _T, class _Op> __GPU_LANES_FUNCTION auto inclusive_scan(const thread_block_tile<_N>& tile, _T own, _Op&& op) {
    auto value = thread_block_tile<_N>::_Run::__scan(static_cast<decltype(op(own, own))>(own), op);
    if constexpr (_N > __gpu::__warp_lanes)
        tile.__gather(value, 31, [&](decltype(value)* runs) {
            for (unsigned run = tile.thread_rank() / 32; run--;) value = op(runs[run], value);
        });
    return value;
}
template <class _Group, class _T> __GPU_LANES_FUNCTION _T inclusive_scan(const _Group& group, _T value) {
    return inclusive_scan(group, value, plus<_T>());
}

// The value of the thread whose rank is one less.
template <class _T> __GPU_LANES_FUNCTION _T __previous(const coalesced_group& group, _T value) { return group.shfl_up(value, 1); }
template <unsigned _N, class _T> __GPU_LANES_FUNCTION _T __previous(const thread_block_tile<_N>& tile, _T value) {
    _T below = thread_block_tile<_N>::_Run::__from_below(value, 1);
    if constexpr (_N > __gpu::__warp_lanes)
        tile.__gather(value, 31, [&](_T* runs) {
            if (tile.thread_rank() && tile.thread_rank() % 32 == 0) below = runs[tile.thread_rank() / 32 - 1];
        });
    return below;
}

// The first thread gets zero, whatever the operator.
template <class _Group, class _T, class _Op> __GPU_LANES_FUNCTION auto exclusive_scan(const _Group& group, _T own, _Op&& op) {
    auto below = __previous(group, cooperative_groups::inclusive_scan(group, own, op));
    if (group.thread_rank() == 0) below = {};
    return below;
}
template <class _Group, class _T> __GPU_LANES_FUNCTION _T exclusive_scan(const _Group& group, _T value) {
    return exclusive_scan(group, value, plus<_T>());
}

template <class _T, class _Op> __GPU_LANES_FUNCTION auto reduce(const coalesced_group& group, _T own, _Op&& op) {
    return group.shfl(inclusive_scan(group, own, op), group.size() - 1);
}
template <unsigned _N, class _T, class _Op> __GPU_LANES_FUNCTION auto reduce(const thread_block_tile<_N>& tile, _T own, _Op&& op) {
    auto value = static_cast<decltype(op(own, own))>(own);
    for (unsigned step = (_N > __gpu::__warp_lanes ? 32 : _N) / 2; step; step /= 2) {
        auto across = thread_block_tile<_N>::_Run::__from_across(value, step);
        value = op(value, across);
    }
    if constexpr (_N > __gpu::__warp_lanes)
        tile.__gather(value, 0, [&](decltype(value)* runs) {
            value = runs[0];
            for (unsigned run = 1; run < _N / 32; ++run) value = op(value, runs[run]);
        });
    return value;
}

// The copy is made at once, so waiting for it is only waiting for the other threads.
template <class _Group, class _T, class _Bytes>
__GPU_LANES_FUNCTION void memcpy_async(const _Group& group, _T* to, const _T* from, const _Bytes& bytes) {
    __gpu::__copy_share(to, from, size_t(bytes), group.thread_rank(), group.size());
}
template <class _Group, class _T, class _ToCount, class _FromCount> __GPU_LANES_FUNCTION void
memcpy_async(const _Group& group, _T* to, const _ToCount& room, const _T* from, const _FromCount& count) {
    memcpy_async(group, to, from, sizeof(_T) * (size_t(room) < size_t(count) ? size_t(room) : size_t(count)));
}
template <class _Group> __GPU_LANES_FUNCTION void wait(const _Group& group) { group.sync(); }
template <unsigned _Pending, class _Group> __GPU_LANES_FUNCTION void wait_prior(const _Group& group) { group.sync(); }
}
#endif
