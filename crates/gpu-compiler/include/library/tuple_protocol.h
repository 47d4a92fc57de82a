// What structured bindings ask of a type. libcu++ declares the same two templates under NVRTC,
// with packs for parameters.
#ifndef __GPU_TUPLE_PROTOCOL_H
#define __GPU_TUPLE_PROTOCOL_H
#include <type_traits>
#include <utility>
#define __GPU_CONSTANT __host__ __device__ constexpr

namespace std {
#ifdef __CUDACC_RTC__
template <class... _T> struct tuple_size;
template <size_t _At, class... _T> struct tuple_element;
#else
template <class _T> struct tuple_size;
template <size_t _At, class _T> struct tuple_element;
#endif
template <class _T> struct tuple_size<const _T> : tuple_size<_T> {};
template <size_t _At, class _T> struct tuple_element<_At, const _T> {
    using type = const typename tuple_element<_At, _T>::type;
};
template <class _T> constexpr size_t tuple_size_v = tuple_size<_T>::value;
template <size_t _At, class _T> using tuple_element_t = typename tuple_element<_At, _T>::type;
}

// The other four comparisons of `_A` and `_B`, given `==` and `<`. The rest is the template's parameters.
#define __GPU_DERIVED_COMPARISONS(_A, _B, ...) \
    template <__VA_ARGS__> __GPU_CONSTANT bool operator!=(const _A& a, const _B& b) { return !(a == b); } \
    template <__VA_ARGS__> __GPU_CONSTANT bool operator>(const _A& a, const _B& b) { return b < a; } \
    template <__VA_ARGS__> __GPU_CONSTANT bool operator<=(const _A& a, const _B& b) { return !(b < a); } \
    template <__VA_ARGS__> __GPU_CONSTANT bool operator>=(const _A& a, const _B& b) { return !(a < b); }
#endif
