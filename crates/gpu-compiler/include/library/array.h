// <array>, without its reverse iterators.
#ifndef __GPU_ARRAY_H
#define __GPU_ARRAY_H
#include <__gpu_tuple_protocol.h>

namespace std {
template <class _T, size_t _N> struct __array_elements { using __type = _T[_N]; };
template <class _T> struct __array_elements<_T, 0> {
    struct __type { __GPU_CONSTANT operator _T*() const { return nullptr; } };
};

template <class _T, size_t _N> struct array {
    typename __array_elements<_T, _N>::__type __elements;

    using value_type = _T;
    using size_type = size_t;
    using difference_type = ptrdiff_t;
    using reference = _T&;
    using const_reference = const _T&;
    using pointer = _T*;
    using const_pointer = const _T*;
    using iterator = _T*;
    using const_iterator = const _T*;

#define __GPU_ARRAY_ACCESS(qualifier) \
    __GPU_CONSTANT qualifier _T* data() qualifier noexcept { return __elements; } \
    __GPU_CONSTANT qualifier _T* begin() qualifier noexcept { return data(); } \
    __GPU_CONSTANT qualifier _T* end() qualifier noexcept { return data() + _N; } \
    __GPU_CONSTANT qualifier _T& operator[](size_t at) qualifier noexcept { return data()[at]; } \
    __GPU_CONSTANT qualifier _T& front() qualifier noexcept { return data()[0]; } \
    __GPU_CONSTANT qualifier _T& back() qualifier noexcept { return data()[_N - 1]; } \
    __GPU_CONSTANT qualifier _T& at(size_t index) qualifier { \
        if (index >= _N) __trap(); \
        return data()[index]; \
    }
    __GPU_ARRAY_ACCESS()
    __GPU_ARRAY_ACCESS(const)
    __GPU_CONSTANT const _T* cbegin() const noexcept { return begin(); }
    __GPU_CONSTANT const _T* cend() const noexcept { return end(); }
    __GPU_CONSTANT size_t size() const noexcept { return _N; }
    __GPU_CONSTANT size_t max_size() const noexcept { return _N; }
    __GPU_CONSTANT bool empty() const noexcept { return _N == 0; }
    __GPU_CONSTANT void fill(const _T& value) {
        for (_T& element : *this) element = value;
    }
    __GPU_CONSTANT void swap(array& other) {
        for (size_t at = 0; at != _N; ++at) ::std::swap(data()[at], other[at]);
    }
};
template <class _T, class... _Rest> __host__ __device__ array(_T, _Rest...) -> array<_T, 1 + sizeof...(_Rest)>;

#define __GPU_ARRAY array<_T, _N>
template <class _T, size_t _N> __GPU_CONSTANT bool operator==(const __GPU_ARRAY& a, const __GPU_ARRAY& b) {
    for (size_t at = 0; at != _N; ++at) {
        if (!(a[at] == b[at])) return false;
    }
    return true;
}
template <class _T, size_t _N> __GPU_CONSTANT bool operator<(const __GPU_ARRAY& a, const __GPU_ARRAY& b) {
    for (size_t at = 0; at != _N; ++at) {
        if (a[at] < b[at] || b[at] < a[at]) return a[at] < b[at];
    }
    return false;
}
__GPU_DERIVED_COMPARISONS(__GPU_ARRAY, __GPU_ARRAY, class _T, size_t _N)

template <class _T, size_t _N> struct tuple_size<array<_T, _N>> : integral_constant<size_t, _N> {};
template <size_t _At, class _T, size_t _N> struct tuple_element<_At, array<_T, _N>> { using type = _T; };
#define __GPU_ARRAY_GET(qualifier, reference) \
    template <size_t _At, class _T, size_t _N> \
    __GPU_CONSTANT qualifier _T reference get(qualifier array<_T, _N> reference all) noexcept { \
        static_assert(_At < _N, "the index is past the array's end"); \
        return static_cast<qualifier _T reference>(all[_At]); \
    }
__GPU_ARRAY_GET(, &)
__GPU_ARRAY_GET(, &&)
__GPU_ARRAY_GET(const, &)

#define __GPU_OF_ANY_RANGE(name, of_plain_array) \
    template <class _Range> __GPU_CONSTANT auto name(_Range&& all) -> decltype(all.name()) { return all.name(); } \
    template <class _T, size_t _N> __GPU_CONSTANT auto name(_T (&all)[_N]) noexcept { return of_plain_array; }
__GPU_OF_ANY_RANGE(begin, all + 0)
__GPU_OF_ANY_RANGE(end, all + _N)
__GPU_OF_ANY_RANGE(data, all + 0)
__GPU_OF_ANY_RANGE(size, _N)
}
#endif
