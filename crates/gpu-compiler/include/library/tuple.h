// <tuple>.
#ifndef __GPU_TUPLE_H
#define __GPU_TUPLE_H
#include <__gpu_tuple_protocol.h>

namespace std {
template <class... _T> class tuple;

namespace __tuples {
template <size_t... _At> struct __places {};
template <size_t _N, size_t... _At> struct __count : __count<_N - 1, _N - 1, _At...> {};
template <size_t... _At> struct __count<0, _At...> { using __type = __places<_At...>; };
template <class _Tuple> using __bare = typename remove_cv<typename remove_reference<_Tuple>::type>::type;
template <class _Tuple> using __places_of = typename __count<tuple_size<__bare<_Tuple>>::value>::__type;

// Each element is a base of its own, so that deduction finds it by its place or by its type.
template <size_t _At, class _T> struct __leaf { _T __value; };
template <size_t _At, class _T> __GPU_CONSTANT _T& __at(const __leaf<_At, _T>& leaf) {
    return const_cast<__leaf<_At, _T>&>(leaf).__value;
}
template <size_t _At, class _T> __host__ __device__ __leaf<_At, _T> __leaf_at(const __leaf<_At, _T>*);
template <class _T, size_t _At> __GPU_CONSTANT size_t __place_of(const __leaf<_At, _T>*) { return _At; }

template <class _Places, class... _T> struct __leaves;
template <size_t... _At, class... _T> struct __leaves<__places<_At...>, _T...> : __leaf<_At, _T>... {
    __leaves() = default;
    template <class... _U>
    __GPU_CONSTANT __leaves(int, _U&&... values) : __leaf<_At, _T>{static_cast<_T>(static_cast<_U&&>(values))}... {}
    template <class... _U>
    __GPU_CONSTANT __leaves(const __leaves<__places<_At...>, _U...>& other) : __leaves(0, __at<_At>(other)...) {}

    template <class _Other> __GPU_CONSTANT void __assign(const _Other& other) {
        (void(__at<_At>(*this) = __at<_At>(other)), ...);
    }
    template <class _Other> __GPU_CONSTANT bool __equals(const _Other& other) const {
        return (... && (__at<_At>(*this) == __at<_At>(other)));
    }
    // Stops at the first elements that differ.
    template <class _Other> __GPU_CONSTANT bool __precedes(const _Other& other) const {
        bool is_less = false;
        void((... || ((is_less = __at<_At>(*this) < __at<_At>(other)) || __at<_At>(other) < __at<_At>(*this))));
        return is_less;
    }
};
template <class... _T> using __leaves_of = __leaves<typename __count<sizeof...(_T)>::__type, _T...>;

template <class _T> __host__ __device__ _T&& __some();
template <class... _T> __host__ __device__ int __takes(_T...);

struct __ignored {
    template <class _T> __GPU_CONSTANT const __ignored& operator=(const _T&) const { return *this; }
};
}

template <class... _T> class tuple : public __tuples::__leaves_of<_T...> {
    using _Leaves = __tuples::__leaves_of<_T...>;

public:
    __GPU_CONSTANT tuple() : _Leaves() {}
    tuple(const tuple&) = default;
    template <size_t _N = sizeof...(_T), class = typename enable_if<_N != 0>::type>
    __GPU_CONSTANT tuple(const _T&... values) : _Leaves(0, values...) {}
    template <class... _U, class = typename enable_if<sizeof...(_U) == sizeof...(_T) && sizeof...(_U) != 0>::type,
              class = decltype(__tuples::__takes<_T...>(__tuples::__some<_U>()...))>
    __GPU_CONSTANT tuple(_U&&... values) : _Leaves(0, static_cast<_U&&>(values)...) {}
    template <class... _U, class = typename enable_if<sizeof...(_U) == sizeof...(_T)>::type,
              class = decltype(__tuples::__takes<_T...>(__tuples::__some<_U&>()...))>
    __GPU_CONSTANT tuple(const tuple<_U...>& other) : _Leaves(static_cast<const __tuples::__leaves_of<_U...>&>(other)) {}

    __GPU_CONSTANT tuple& operator=(const tuple& other) { return this->__assign(other), *this; }
    template <class... _U> __GPU_CONSTANT tuple& operator=(const tuple<_U...>& other) {
        static_assert(sizeof...(_U) == sizeof...(_T), "the tuples differ in length");
        return this->__assign(other), *this;
    }
};
template <class... _T> __host__ __device__ tuple(_T...) -> tuple<_T...>;

template <class... _T> struct tuple_size<tuple<_T...>> : integral_constant<size_t, sizeof...(_T)> {};
template <size_t _At, class... _T> struct tuple_element<_At, tuple<_T...>> {
    static_assert(_At < sizeof...(_T), "the index is past the tuple's end");
    using type = decltype(__tuples::__leaf_at<_At>((tuple<_T...>*)nullptr).__value);
};

#define __GPU_TUPLE_GET(qualifier, reference) \
    template <size_t _At, class... _T> \
    __GPU_CONSTANT qualifier tuple_element_t<_At, tuple<_T...>> reference get(qualifier tuple<_T...> reference all) noexcept { \
        return static_cast<qualifier tuple_element_t<_At, tuple<_T...>> reference>(__tuples::__at<_At>(all)); \
    } \
    template <class _U, class... _T> __GPU_CONSTANT qualifier _U reference get(qualifier tuple<_T...> reference all) noexcept { \
        return static_cast<qualifier _U reference>(__tuples::__at<__tuples::__place_of<_U>((tuple<_T...>*)nullptr)>(all)); \
    }
__GPU_TUPLE_GET(, &)
__GPU_TUPLE_GET(, &&)
__GPU_TUPLE_GET(const, &)

#define __GPU_TUPLE_COMPARISON(op, member) \
    template <class... _T, class... _U> __GPU_CONSTANT bool operator op(const tuple<_T...>& a, const tuple<_U...>& b) { \
        static_assert(sizeof...(_U) == sizeof...(_T), "the tuples differ in length"); \
        return a.member(b); \
    }
__GPU_TUPLE_COMPARISON(==, __equals)
__GPU_TUPLE_COMPARISON(<, __precedes)
__GPU_DERIVED_COMPARISONS(tuple<_T...>, tuple<_U...>, class... _T, class... _U)

static __device__ constexpr __tuples::__ignored ignore{};
template <class... _T> __GPU_CONSTANT tuple<_T...> make_tuple(_T... values) { return tuple<_T...>(values...); }
template <class... _T> __GPU_CONSTANT tuple<_T&...> tie(_T&... values) { return tuple<_T&...>(values...); }
template <class... _T> __GPU_CONSTANT tuple<_T&&...> forward_as_tuple(_T&&... values) {
    return tuple<_T&&...>(static_cast<_T&&>(values)...);
}

namespace __tuples {
template <class _Function, class _Tuple, size_t... _At>
__GPU_CONSTANT decltype(auto) __apply(_Function& function, _Tuple&& all, __places<_At...>) {
    return function(get<_At>(static_cast<_Tuple&&>(all))...);
}
template <class _A, class _B, size_t... _InA, size_t... _InB>
__GPU_CONSTANT auto __join(const _A& a, const _B& b, __places<_InA...>, __places<_InB...>) {
    return tuple<tuple_element_t<_InA, _A>..., tuple_element_t<_InB, _B>...>(get<_InA>(a)..., get<_InB>(b)...);
}
}
template <class _Function, class _Tuple> __GPU_CONSTANT decltype(auto) apply(_Function&& function, _Tuple&& all) {
    return __tuples::__apply(function, static_cast<_Tuple&&>(all), __tuples::__places_of<_Tuple>());
}
__GPU_CONSTANT tuple<> tuple_cat() { return {}; }
template <class _First, class... _Rest> __GPU_CONSTANT auto tuple_cat(const _First& first, const _Rest&... rest) {
    const auto others = ::std::tuple_cat(rest...);
    return __tuples::__join(first, others, __tuples::__places_of<_First>(), __tuples::__places_of<decltype(others)>());
}
}
#endif
