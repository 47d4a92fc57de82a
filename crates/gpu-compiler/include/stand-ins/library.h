// The parts of <limits>, <type_traits>, <utility> and <algorithm> that kernels commonly use.
#ifndef __GPU_LIBRARY_H
#define __GPU_LIBRARY_H
#include <float.h>
#define __GPU_FUNCTION __host__ __device__ constexpr

// Some compilers have a few of these in `std` already. Lookup finds theirs first.
namespace __gpu_std {
template <class _T, _T _V> struct integral_constant {
    static constexpr _T value = _V;
    __GPU_FUNCTION operator _T() const { return _V; }
};
template <bool _V> using bool_constant = integral_constant<bool, _V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool, class _T = void> struct enable_if {};
template <class _T> struct enable_if<true, _T> { using type = _T; };
template <bool _V, class _T = void> using enable_if_t = typename enable_if<_V, _T>::type;
template <bool, class _T, class _U> struct conditional { using type = _U; };
template <class _T, class _U> struct conditional<true, _T, _U> { using type = _T; };
template <bool _V, class _T, class _U> using conditional_t = typename conditional<_V, _T, _U>::type;
template <class...> using void_t = void;

#define __GPU_REMOVE(name, _Form) \
    template <class _T> struct name { using type = _T; }; \
    template <class _T> struct name<_Form> { using type = _T; }; \
    template <class _T> using name##_t = typename name<_T>::type;
__GPU_REMOVE(remove_const, const _T)
__GPU_REMOVE(remove_volatile, volatile _T)
__GPU_REMOVE(remove_pointer, _T*)
__GPU_REMOVE(remove_reference, _T&)
template <class _T> struct remove_reference<_T&&> { using type = _T; };
template <class _T> struct remove_cv : remove_const<remove_volatile_t<_T>> {};
template <class _T> using remove_cv_t = typename remove_cv<_T>::type;

template <class _T, class _U> struct is_same : false_type {};
template <class _T> struct is_same<_T, _T> : true_type {};
template <class _T, class _U> constexpr bool is_same_v = is_same<_T, _U>::value;
template <class _T, class... _U> constexpr bool __is_one_of = (is_same_v<remove_cv_t<_T>, _U> || ...);
#define __GPU_TRAIT(name, ...) \
    template <class _T> constexpr bool name##_v = __VA_ARGS__; \
    template <class _T> struct name : bool_constant<name##_v<_T>> {};
__GPU_TRAIT(is_floating_point, __is_one_of<_T, float, double>)
__GPU_TRAIT(is_signed, __is_one_of<_T, char, signed char, short, int, long, long long, float, double>)
__GPU_TRAIT(is_unsigned, __is_one_of<_T, bool, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>)
__GPU_TRAIT(is_arithmetic, is_signed_v<_T> || is_unsigned_v<_T>)
__GPU_TRAIT(is_integral, is_arithmetic_v<_T> && !is_floating_point_v<_T>)
__GPU_TRAIT(is_pointer, !is_same_v<remove_pointer_t<remove_cv_t<_T>>, remove_cv_t<_T>>)
__GPU_TRAIT(is_const, is_same_v<_T, const _T>)

template <class _T, bool = is_integral_v<_T>> struct __limits {
    static constexpr bool is_specialized = false;
};
template <class _T> struct __limits<_T, true> {
    static constexpr bool is_specialized = true, is_integer = true, has_infinity = false;
    static constexpr bool is_signed = is_signed_v<_T>;
    static constexpr int digits = is_same_v<_T, bool> ? 1 : 8 * sizeof(_T) - is_signed;
    static __GPU_FUNCTION _T max() { return _T(~0ull >> (64 - digits)); }
    static __GPU_FUNCTION _T min() { return is_signed ? _T(-1 - max()) : _T(0); }
    static __GPU_FUNCTION _T lowest() { return min(); }
    static __GPU_FUNCTION _T epsilon() { return 0; }
    static __GPU_FUNCTION _T infinity() { return 0; }
};
#define __GPU_LIMITS(_T, prefix) \
    template <> struct __limits<_T> { \
        static constexpr bool is_specialized = true, is_integer = false, has_infinity = true; \
        static constexpr bool is_signed = true; \
        static constexpr int digits = prefix##_MANT_DIG; \
        static __GPU_FUNCTION _T max() { return prefix##_MAX; } \
        static __GPU_FUNCTION _T min() { return prefix##_MIN; } \
        static __GPU_FUNCTION _T lowest() { return -prefix##_MAX; } \
        static __GPU_FUNCTION _T epsilon() { return prefix##_EPSILON; } \
        static __GPU_FUNCTION _T denorm_min() { return prefix##_TRUE_MIN; } \
        static __GPU_FUNCTION _T infinity() { return INFINITY; } \
        static __GPU_FUNCTION _T quiet_NaN() { return NAN; } \
    };
__GPU_LIMITS(float, FLT)
__GPU_LIMITS(double, DBL)

template <class _T> __GPU_FUNCTION const _T& min(const _T& a, const _T& b) { return b < a ? b : a; }
template <class _T> __GPU_FUNCTION const _T& max(const _T& a, const _T& b) { return a < b ? b : a; }
template <class _T> __GPU_FUNCTION const _T& clamp(const _T& x, const _T& low, const _T& high) {
    return x < low ? low : high < x ? high : x;
}
template <class _T> __GPU_FUNCTION remove_reference_t<_T>&& move(_T&& x) {
    return static_cast<remove_reference_t<_T>&&>(x);
}
template <class _T> __GPU_FUNCTION _T&& forward(remove_reference_t<_T>& x) { return static_cast<_T&&>(x); }
template <class _T> __GPU_FUNCTION void swap(_T& a, _T& b) {
    _T kept = a;
    a = b;
    b = kept;
}
}

namespace std {
using namespace __gpu_std;
template <class _T> struct numeric_limits : __gpu_std::__limits<__gpu_std::remove_cv_t<_T>> {};
}
#endif
