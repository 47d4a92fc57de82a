// <cuda/std/span>, without its reverse iterators. The CPU uses this too, since C++17 has no <span>.
#ifndef __GPU_SPAN_H
#define __GPU_SPAN_H
#include <cuda/std/array>
#include <type_traits>
#define __GPU_CONSTANT __host__ __device__ constexpr

namespace cuda { namespace std {
constexpr size_t dynamic_extent = ~size_t(0);

// A span of a fixed length is only a pointer.
template <class _T, size_t _Extent> struct __span_fields {
    _T* __first;
    __GPU_CONSTANT __span_fields(_T* first, size_t) : __first(first) {}
    __GPU_CONSTANT size_t __length() const { return _Extent; }
};
template <class _T> struct __span_fields<_T, dynamic_extent> {
    _T* __first;
    size_t __count;
    __GPU_CONSTANT __span_fields(_T* first, size_t count) : __first(first), __count(count) {}
    __GPU_CONSTANT size_t __length() const { return __count; }
};

template <class _T, size_t _Extent = dynamic_extent> class span {
    __span_fields<_T, _Extent> __fields;

    // Whether this can view `_N` elements of type `_U`.
    template <class _U, size_t _N> using __if_fits = typename ::std::enable_if<
        (_Extent == dynamic_extent || _Extent == _N)
        && (::std::is_same<_T, _U>::value || ::std::is_same<_T, const _U>::value)>::type;

public:
    using element_type = _T;
    using value_type = typename ::std::remove_cv<_T>::type;
    using size_type = size_t;
    using difference_type = ptrdiff_t;
    using pointer = _T*;
    using reference = _T&;
    using iterator = _T*;
    static constexpr size_t extent = _Extent;

    template <class _U = _T, class = __if_fits<_U, 0>> __GPU_CONSTANT span() : __fields(nullptr, 0) {}
    __GPU_CONSTANT span(_T* first, size_t count) : __fields(first, count) {}
    template <class _U> __GPU_CONSTANT span(_T* first, _U* end) : __fields(first, end - first) {}
    template <class _U, size_t _N, class = __if_fits<_U, _N>> __GPU_CONSTANT span(_U (&all)[_N]) : __fields(all, _N) {}
    template <class _U, size_t _N, class = __if_fits<_U, _N>>
    __GPU_CONSTANT span(array<_U, _N>& all) : __fields(all.data(), _N) {}
    template <class _U, size_t _N, class = __if_fits<const _U, _N>>
    __GPU_CONSTANT span(const array<_U, _N>& all) : __fields(all.data(), _N) {}
    template <class _U, size_t _N, class = __if_fits<_U, _N>>
    __GPU_CONSTANT span(const span<_U, _N>& other) : __fields(other.data(), other.size()) {}

    __GPU_CONSTANT _T* data() const { return __fields.__first; }
    __GPU_CONSTANT size_t size() const { return __fields.__length(); }
    __GPU_CONSTANT size_t size_bytes() const { return size() * sizeof(_T); }
    __GPU_CONSTANT bool empty() const { return size() == 0; }
    __GPU_CONSTANT _T* begin() const { return data(); }
    __GPU_CONSTANT _T* end() const { return data() + size(); }
    __GPU_CONSTANT _T& operator[](size_t at) const { return data()[at]; }
    __GPU_CONSTANT _T& front() const { return data()[0]; }
    __GPU_CONSTANT _T& back() const { return data()[size() - 1]; }

    __GPU_CONSTANT span<_T> subspan(size_t start, size_t count = dynamic_extent) const {
        return {data() + start, count == dynamic_extent ? size() - start : count};
    }
    __GPU_CONSTANT span<_T> first(size_t count) const { return subspan(0, count); }
    __GPU_CONSTANT span<_T> last(size_t count) const { return subspan(size() - count); }
    template <size_t _Start, size_t _Count = dynamic_extent> __GPU_CONSTANT auto subspan() const {
        constexpr size_t length = _Count == dynamic_extent && _Extent != dynamic_extent ? _Extent - _Start : _Count;
        return span<_T, length>(data() + _Start, subspan(_Start, _Count).size());
    }
    template <size_t _Count> __GPU_CONSTANT span<_T, _Count> first() const { return {data(), _Count}; }
    template <size_t _Count> __GPU_CONSTANT span<_T, _Count> last() const { return {end() - _Count, _Count}; }
};
template <class _T, class _End> __host__ __device__ span(_T*, _End) -> span<_T>;
template <class _T, size_t _N> __host__ __device__ span(_T (&)[_N]) -> span<_T, _N>;
template <class _T, size_t _N> __host__ __device__ span(array<_T, _N>&) -> span<_T, _N>;
template <class _T, size_t _N> __host__ __device__ span(const array<_T, _N>&) -> span<const _T, _N>;
} }
#endif
