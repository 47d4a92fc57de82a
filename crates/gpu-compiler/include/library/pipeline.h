// <cuda/pipeline> and <cuda/barrier>. A copy is made at once, which is one of the moments that NVIDIA allows.
#ifndef __GPU_CUDA_PIPELINE_H
#define __GPU_CUDA_PIPELINE_H
#include <__gpu_lanes.h>
#include <cuda/atomic>

namespace cuda {
template <size_t _Alignment> struct aligned_size_t {
    static constexpr size_t align = _Alignment;
    size_t value;
    __host__ __device__ constexpr explicit aligned_size_t(size_t size) : value(size) {}
    __host__ __device__ constexpr operator size_t() const { return value; }
};

template <thread_scope _Scope> struct barrier {
    // The phase that an arrival belongs to.
    using arrival_token = unsigned;
    // The low half counts the arrivals that are awaited, and the high half the phases that have ended.
    unsigned long long __state;
    unsigned __expected;

    friend __GPU_LANES_FUNCTION void init(barrier* it, ptrdiff_t expected) { it->__state = it->__expected = expected; }
    __GPU_LANES_FUNCTION arrival_token arrive(ptrdiff_t count = 1) {
        const atomic_ref<unsigned long long, _Scope> state(__state);
        const unsigned long long before = state.fetch_sub(count);
        if (unsigned(before) == count) state.fetch_add((1ull << 32) + atomic_ref<unsigned, _Scope>(__expected).load());
        return before >> 32;
    }
    __GPU_LANES_FUNCTION void wait(arrival_token&& phase) const {
        const atomic_ref<unsigned long long, _Scope> state(const_cast<barrier*>(this)->__state);
#ifdef __HIPCC_RTC__
        // The lanes of a wave must all have arrived before any of them spins.
        __builtin_amdgcn_wave_barrier();
#endif
        while (state.load() >> 32 == phase) __nanosleep(20);
    }
    __GPU_LANES_FUNCTION void arrive_and_wait() { wait(arrive()); }
    __GPU_LANES_FUNCTION void arrive_and_drop() {
        atomic_ref<unsigned, _Scope>(__expected).fetch_sub(1);
        arrive();
    }
};

// Every thread both produces and consumes, so a barrier of the block is all the waiting that is needed.
template <thread_scope _Scope> struct pipeline {
    static_assert(_Scope == thread_scope_thread || _Scope == thread_scope_block, "only NVIDIA targets have wider pipelines");
    __GPU_LANES_FUNCTION void producer_acquire() { if (_Scope == thread_scope_block) __syncthreads(); }
    __GPU_LANES_FUNCTION void producer_commit() {}
    __GPU_LANES_FUNCTION void consumer_wait() { producer_acquire(); }
    __GPU_LANES_FUNCTION void consumer_release() {}
};
template <thread_scope _Scope, uint8_t _Stages> struct pipeline_shared_state {};
__GPU_LANES_FUNCTION pipeline<thread_scope_thread> make_pipeline() { return {}; }
template <class _Block, thread_scope _Scope, uint8_t _Stages>
__GPU_LANES_FUNCTION pipeline<_Scope> make_pipeline(const _Block& block, pipeline_shared_state<_Scope, _Stages>*) {
    // A smaller group has no such member.
    (void)block.group_index();
    return {};
}
template <uint8_t _Pending> __GPU_LANES_FUNCTION void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {}

#define __GPU_COPIES_WITH(_Waiter) \
    template <thread_scope _Scope> \
    __GPU_LANES_FUNCTION void memcpy_async(void* to, const void* from, size_t bytes, _Waiter<_Scope>&) { \
        ::__gpu::__copy_share(to, from, bytes, 0, 1); \
    } \
    template <class _Group, thread_scope _Scope> \
    __GPU_LANES_FUNCTION void memcpy_async(const _Group& group, void* to, const void* from, size_t bytes, _Waiter<_Scope>&) { \
        ::__gpu::__copy_share(to, from, bytes, group.thread_rank(), group.size()); \
    }
__GPU_COPIES_WITH(pipeline)
__GPU_COPIES_WITH(barrier)
}
#endif
