// <cuda/atomic> and <cuda/std/atomic>. Every value is kept as an integer of its size.
#ifndef __GPU_ATOMIC_H
#define __GPU_ATOMIC_H
#include <__gpu_atomic_words.h>
#include <cuda/std/type_traits>

#define __GPU_EACH_ORDER(each) each(relaxed) each(consume) each(acquire) each(release) each(acq_rel) each(seq_cst)

namespace cuda {
namespace std {
// C++17 spells an order `memory_order_relaxed`, and C++20 also `memory_order::relaxed`.
#define __GPU_ORDER_NAMES(name) name = ::__gpu::__##name, memory_order_##name = name,
enum class memory_order { __GPU_EACH_ORDER(__GPU_ORDER_NAMES) };
#define __GPU_ORDER_CONSTANT(name) constexpr memory_order memory_order_##name = memory_order::name;
__GPU_EACH_ORDER(__GPU_ORDER_CONSTANT)
}
using std::memory_order;
#define __GPU_ORDER_USED(name) using std::memory_order_##name;
__GPU_EACH_ORDER(__GPU_ORDER_USED)

enum thread_scope {
    thread_scope_system = ::__gpu::__system_scope,
    thread_scope_device = ::__gpu::__device_scope,
    thread_scope_block = ::__gpu::__block_scope,
    thread_scope_thread = ::__gpu::__thread_scope,
};
}

namespace __gpu {
// As in libcu++, an atomic that owns its value takes at least 4 bytes.
template <class _T> struct __owned_value {
    alignas(sizeof(_T) < 4 ? 4 : sizeof(_T)) _T __value;
    __GPU_ATOMIC_FUNCTION const volatile void* __address() const volatile { return &__value; }
};
template <class _T> struct __borrowed_value {
    _T* __value;
    __GPU_ATOMIC_FUNCTION const volatile void* __address() const volatile { return __value; }
};

// What is added to a `_T`, and how many of the word's units one of those is.
template <class _T> struct __step { using __type = _T; static __host__ __device__ constexpr size_t __bytes() { return 1; } };
template <class _T> struct __step<_T*> { using __type = ptrdiff_t; static __host__ __device__ constexpr size_t __bytes() { return sizeof(_T); } };

#define __GPU_ORDER ::cuda::memory_order order = ::cuda::memory_order::seq_cst
#define __GPU_MEMBER(...) __GPU_ATOMIC_FUNCTION __VA_ARGS__ const volatile noexcept

// The members of both `atomic` and `atomic_ref`. `_Place` says where the value is.
template <class _T, int _Scope, class _Place> class __atomic_members {
    using _Words = __atomic_words<_Scope>;
    using _Sized = __word_of_size<sizeof(_T)>;
    using _Word = typename _Sized::__without_sign;
    using _Step = typename __step<_T>::__type;
    static constexpr bool __is_whole = ::std::is_integral<_T>::value || ::std::is_pointer<_T>::value;

    _Place __place;

    __GPU_MEMBER(_Word* __word()) { return (_Word*)__place.__address(); }
    static __GPU_ATOMIC_FUNCTION _Word __bits(const _T& value) {
        _Word bits;
        memcpy(&bits, (const void*)&value, sizeof bits);
        return bits;
    }
    static __GPU_ATOMIC_FUNCTION _T __from(_Word bits) {
        alignas(_T) char bytes[sizeof bits];
        memcpy(bytes, &bits, sizeof bits);
        return *(_T*)bytes;
    }
    template <class _Change> __GPU_MEMBER(_T __change(::cuda::memory_order order, _Change change)) {
        return __from(__change_word<_Words>(__word(), int(order), [=](_Word old) { return __bits(change(__from(old))); }));
    }
    // Whole numbers wrap, signed ones too.
    static __GPU_ATOMIC_FUNCTION _Word __scaled(_Step step) {
        constexpr size_t bytes = __step<_T>::__bytes();
        return _Word(_Word(step) * bytes);
    }
    static __GPU_ATOMIC_FUNCTION _T __plus(_T old, _Step step) {
        if constexpr (__is_whole) return __from(_Word(__bits(old) + __scaled(step)));
        else return old + step;
    }
    static __GPU_ATOMIC_FUNCTION _Step __negated(_Step step) {
        if constexpr (__is_whole) return _Step(0ull - step);
        else return -step;
    }

protected:
    __atomic_members() = default;
    __host__ __device__ constexpr explicit __atomic_members(_Place place) : __place(place) {}

public:
    using value_type = _T;
    using difference_type = _Step;
    static constexpr bool is_always_lock_free = true;
    __GPU_MEMBER(bool is_lock_free()) { return true; }

    __GPU_MEMBER(_T load(__GPU_ORDER)) { return __from(_Words::__load(__word(), int(order))); }
    __GPU_MEMBER(operator _T()) { return load(); }
    __GPU_MEMBER(void store(_T value, __GPU_ORDER)) { _Words::__store(__word(), __bits(value), int(order)); }
    __GPU_MEMBER(_T exchange(_T value, __GPU_ORDER)) {
        return __from(_Words::__exchange(__word(), __bits(value), int(order)));
    }
#define __GPU_COMPARE_EXCHANGE(name) \
    __GPU_MEMBER(bool name(_T& expected, _T value, ::cuda::memory_order order, ::cuda::memory_order failure)) { \
        _Word seen = __bits(expected); \
        if (_Words::__replace(__word(), seen, __bits(value), int(order), int(failure))) return true; \
        memcpy((void*)&expected, &seen, sizeof seen); \
        return false; \
    } \
    __GPU_MEMBER(bool name(_T& expected, _T value, __GPU_ORDER)) { \
        return name(expected, value, order, ::cuda::memory_order(__reading_part(int(order)))); \
    }
    __GPU_COMPARE_EXCHANGE(compare_exchange_strong)
    __GPU_COMPARE_EXCHANGE(compare_exchange_weak)

    // A waiter polls, so it needs no notice.
    __GPU_MEMBER(void wait(_T old, __GPU_ORDER)) {
        while (_Words::__load(__word(), int(order)) == __bits(old)) {
#if !defined(__CUDACC_RTC__) || __CUDA_ARCH__ >= 700
            __nanosleep(64);
#endif
        }
    }
    __GPU_MEMBER(void notify_one()) {}
    __GPU_MEMBER(void notify_all()) {}

    __GPU_MEMBER(_T fetch_add(_Step step, __GPU_ORDER)) {
        if constexpr (__is_whole) return __from(_Words::__add(__word(), __scaled(step), int(order)));
        else return __change(order, [=](_T old) -> _T { return old + step; });
    }
    __GPU_MEMBER(_T fetch_sub(_Step step, __GPU_ORDER)) { return fetch_add(__negated(step), order); }
    __GPU_MEMBER(_T operator+=(_Step step)) { return __plus(fetch_add(step), step); }
    __GPU_MEMBER(_T operator-=(_Step step)) { return *this += __negated(step); }
    __GPU_MEMBER(_T operator++()) { return *this += _Step(1); }
    __GPU_MEMBER(_T operator--()) { return *this -= _Step(1); }
    __GPU_MEMBER(_T operator++(int)) { return fetch_add(_Step(1)); }
    __GPU_MEMBER(_T operator--(int)) { return fetch_sub(_Step(1)); }

#define __GPU_BITWISE(name, function, op) \
    __GPU_MEMBER(_T name(_T value, __GPU_ORDER)) { \
        static_assert(::std::is_integral<_T>::value, #name " needs an atomic integer"); \
        return __from(_Words::function(__word(), __bits(value), int(order))); \
    } \
    __GPU_MEMBER(_T operator op##=(_T value)) { return _T(name(value) op value); }
    __GPU_BITWISE(fetch_and, __and, &)
    __GPU_BITWISE(fetch_or, __or, |)
    __GPU_BITWISE(fetch_xor, __xor, ^)

    // As with `fmin`, a number is preferred to a NaN.
#define __GPU_FETCH_EXTREME(name, function, beats) \
    __GPU_MEMBER(_T name(_T value, __GPU_ORDER)) { \
        if constexpr (__is_whole) { \
            using _W = typename ::std::conditional<::std::is_signed<_T>::value, typename _Sized::__with_sign, _Word>::type; \
            return __from(_Words::function((_W*)__word(), _W(__bits(value)), int(order))); \
        } else { \
            return __change(order, [=](_T old) { return value beats old || old != old ? value : old; }); \
        } \
    }
    __GPU_FETCH_EXTREME(fetch_min, __least, <)
    __GPU_FETCH_EXTREME(fetch_max, __most, >)
};
}

#define __GPU_ATOMIC_CLASSES(scope, ...) \
    template <__VA_ARGS__> struct atomic : ::__gpu::__atomic_members<_T, scope, ::__gpu::__owned_value<_T>> { \
        atomic() = default; \
        __host__ __device__ constexpr atomic(_T value) noexcept \
            : ::__gpu::__atomic_members<_T, scope, ::__gpu::__owned_value<_T>>({value}) {} \
        atomic(const atomic&) = delete; \
        atomic& operator=(const atomic&) = delete; \
        __GPU_ATOMIC_FUNCTION _T operator=(_T value) noexcept { return this->store(value), value; } \
        __GPU_ATOMIC_FUNCTION _T operator=(_T value) volatile noexcept { return this->store(value), value; } \
    }; \
    template <__VA_ARGS__> struct atomic_ref \
        : ::__gpu::__atomic_members<typename ::std::remove_cv<_T>::type, scope, ::__gpu::__borrowed_value<_T>> { \
        static constexpr size_t required_alignment = sizeof(_T); \
        __host__ __device__ constexpr explicit atomic_ref(_T& value) noexcept \
            : ::__gpu::__atomic_members<typename ::std::remove_cv<_T>::type, scope, ::__gpu::__borrowed_value<_T>>({&value}) {} \
        atomic_ref(const atomic_ref&) = default; \
        atomic_ref& operator=(const atomic_ref&) = delete; \
        __GPU_ATOMIC_FUNCTION _T operator=(_T value) const noexcept { return this->store(value), value; } \
    };

namespace cuda {
__GPU_ATOMIC_CLASSES(_Scope, class _T, thread_scope _Scope = thread_scope_system)

__GPU_ATOMIC_FUNCTION void atomic_thread_fence(memory_order order, thread_scope scope = thread_scope_system) {
    if (scope == thread_scope_system) ::__gpu::__atomic_words<thread_scope_system>::__fence(int(order));
    else if (scope == thread_scope_device) ::__gpu::__atomic_words<thread_scope_device>::__fence(int(order));
    else ::__gpu::__atomic_words<thread_scope_block>::__fence(int(order));
}
__GPU_ATOMIC_FUNCTION void atomic_signal_fence(memory_order) { asm volatile("" : : : "memory"); }

namespace std {
__GPU_ATOMIC_CLASSES(thread_scope_system, class _T)
using ::cuda::atomic_signal_fence;
using ::cuda::atomic_thread_fence;

struct atomic_flag {
    atomic<bool> __is_set;
    atomic_flag() = default;
    __host__ __device__ constexpr atomic_flag(bool is_set) noexcept : __is_set(is_set) {}
    __GPU_MEMBER(bool test(__GPU_ORDER)) { return __is_set.load(order); }
    __GPU_MEMBER(bool test_and_set(__GPU_ORDER)) { return __is_set.exchange(true, order); }
    __GPU_MEMBER(void clear(__GPU_ORDER)) { __is_set.store(false, order); }
    __GPU_MEMBER(void wait(bool old, __GPU_ORDER)) { __is_set.wait(old, order); }
    __GPU_MEMBER(void notify_one()) {}
    __GPU_MEMBER(void notify_all()) {}
};

#define __GPU_ATOMIC_ALIASES(name, _Signed, _Unsigned) \
    using atomic_##name = atomic<_Signed>; \
    using atomic_u##name = atomic<_Unsigned>;
__GPU_ATOMIC_ALIASES(char, char, unsigned char)
__GPU_ATOMIC_ALIASES(short, short, unsigned short)
__GPU_ATOMIC_ALIASES(int, int, unsigned)
__GPU_ATOMIC_ALIASES(long, long, unsigned long)
__GPU_ATOMIC_ALIASES(llong, long long, unsigned long long)
__GPU_ATOMIC_ALIASES(int32_t, int32_t, uint32_t)
__GPU_ATOMIC_ALIASES(int64_t, int64_t, uint64_t)
using atomic_bool = atomic<bool>;
using atomic_size_t = atomic<size_t>;

// C's spellings, such as `atomic_fetch_add(&counter, 1)`.
#define __GPU_FREE_FORMS(name) \
    template <class _T, class... _A> \
    __GPU_ATOMIC_FUNCTION auto atomic_##name(const volatile atomic<_T>* it, _A... values) { return it->name(values...); } \
    template <class _T, class... _A> \
    __GPU_ATOMIC_FUNCTION auto atomic_##name##_explicit(const volatile atomic<_T>* it, _A... values) { return it->name(values...); }
__GPU_FREE_FORMS(load)
__GPU_FREE_FORMS(store)
__GPU_FREE_FORMS(exchange)
__GPU_FREE_FORMS(fetch_add)
__GPU_FREE_FORMS(fetch_sub)
__GPU_FREE_FORMS(fetch_and)
__GPU_FREE_FORMS(fetch_or)
__GPU_FREE_FORMS(fetch_xor)
#define __GPU_FREE_COMPARE_EXCHANGE(name) \
    template <class _T, class... _A> \
    __GPU_ATOMIC_FUNCTION bool name(volatile atomic<_T>* it, _T* expected, _A... rest) { \
        return it->compare_exchange_strong(*expected, rest...); \
    }
__GPU_FREE_COMPARE_EXCHANGE(atomic_compare_exchange_strong)
__GPU_FREE_COMPARE_EXCHANGE(atomic_compare_exchange_strong_explicit)
__GPU_FREE_COMPARE_EXCHANGE(atomic_compare_exchange_weak)
__GPU_FREE_COMPARE_EXCHANGE(atomic_compare_exchange_weak_explicit)
}
}
#endif
