// <cuda/std/complex>. The CPU uses this too, since the system's `std::complex` is aligned differently.
#ifndef __GPU_COMPLEX_H
#define __GPU_COMPLEX_H
#include <cuda/std/cmath>
#include <cuda/std/type_traits>
#define __GPU_CONSTANT __host__ __device__ constexpr
#define __GPU_OF_COMPLEX template <class _T> __host__ __device__ inline

namespace cuda { namespace std {
template <class _T> class alignas(2 * sizeof(_T)) complex {
    _T __re, __im;

public:
    using value_type = _T;
    __GPU_CONSTANT complex(const _T& re = _T(), const _T& im = _T()) : __re(re), __im(im) {}
    // Only a conversion that loses nothing is implicit.
    template <class _U, typename ::std::enable_if<sizeof(_U) < sizeof(_T), int>::type = 0>
    __GPU_CONSTANT complex(const complex<_U>& z) : __re(_T(z.real())), __im(_T(z.imag())) {}
    template <class _U, typename ::std::enable_if<sizeof(_U) >= sizeof(_T), long>::type = 0>
    __GPU_CONSTANT explicit complex(const complex<_U>& z) : __re(_T(z.real())), __im(_T(z.imag())) {}

    __GPU_CONSTANT _T real() const { return __re; }
    __GPU_CONSTANT _T imag() const { return __im; }
    __GPU_CONSTANT void real(_T re) { __re = re; }
    __GPU_CONSTANT void imag(_T im) { __im = im; }
    __host__ __device__ _T real() const volatile { return __re; }
    __host__ __device__ _T imag() const volatile { return __im; }
    __host__ __device__ void real(_T re) volatile { __re = re; }
    __host__ __device__ void imag(_T im) volatile { __im = im; }

    __GPU_CONSTANT complex& operator=(const _T& re) { return *this = complex(re); }
    template <class _U> __GPU_CONSTANT complex& operator=(const complex<_U>& z) { return *this = complex(z); }
#define __GPU_ASSIGNING(op) \
    __GPU_CONSTANT complex& operator op##=(const _T& x) { return *this = *this op x; } \
    template <class _U> __GPU_CONSTANT complex& operator op##=(const complex<_U>& z) { return *this = *this op complex(z); }
    __GPU_ASSIGNING(+)
    __GPU_ASSIGNING(-)
    __GPU_ASSIGNING(*)
    __GPU_ASSIGNING(/)
};

namespace __plane {
template <class _T> __GPU_CONSTANT complex<_T> __product(const complex<_T>& a, const complex<_T>& b) {
    return {_T(a.real() * b.real() - a.imag() * b.imag()), _T(a.real() * b.imag() + a.imag() * b.real())};
}
template <class _T> __GPU_CONSTANT bool __is_lost(const complex<_T>& z) {
    return z.real() != z.real() && z.imag() != z.imag();
}
__GPU_OF_COMPLEX bool __is_infinite(const complex<_T>& z) { return ::isinf(z.real()) || ::isinf(z.imag()); }
__GPU_OF_COMPLEX bool __is_finite(const complex<_T>& z) { return ::isfinite(z.real()) && ::isfinite(z.imag()); }

// A finite number that points the same way as `z`.
__GPU_OF_COMPLEX complex<_T> __direction(const complex<_T>& z) {
    const bool is_infinite = __is_infinite(z);
    const auto part = [=](_T x) { return ::isinf(x) ? ::copysign(_T(1), x) : is_infinite || x != x ? ::copysign(_T(0), x) : x; };
    return {part(z.real()), part(z.imag())};
}
__GPU_OF_COMPLEX complex<_T> __stretched(const complex<_T>& z, _T by) { return {z.real() * by, z.imag() * by}; }
__GPU_OF_COMPLEX complex<_T> __shifted(const complex<_T>& z, int by) { return {::ldexp(z.real(), by), ::ldexp(z.imag(), by)}; }

// The power of two that the greater part of a finite `z` is just under.
__GPU_OF_COMPLEX int __exponent(const complex<_T>& z) {
    int exponent = 0;
    if (__is_finite(z)) ::frexp(::fmax(::fabs(z.real()), ::fabs(z.imag())), &exponent);
    return exponent;
}

// The divisor is brought near 1 first, so that its square neither overflows nor vanishes.
__GPU_OF_COMPLEX complex<_T> __quotient(const complex<_T>& a, const complex<_T>& b) {
    const int exponent = __exponent(b);
    const complex<_T> turned = __shifted(complex<_T>(b.real(), -b.imag()), -exponent), top = __product(a, turned);
    const _T norm = turned.real() * turned.real() + turned.imag() * turned.imag();
    const complex<_T> z = __shifted(complex<_T>(top.real() / norm, top.imag() / norm), -exponent);
    if (!__is_lost(z)) return z;
    if (norm == 0) return __stretched(a, ::copysign(_T(INFINITY), b.real()));
    const complex<_T> way = __product(__direction(a), __direction(turned));
    if (__is_infinite(a) && __is_finite(b)) return __stretched(way, _T(INFINITY));
    return __is_finite(a) && __is_infinite(b) ? __stretched(way, _T(0)) : z;
}

// Multiply and divide by i.
template <class _T> __GPU_CONSTANT complex<_T> __left(const complex<_T>& z) { return {-z.imag(), z.real()}; }
template <class _T> __GPU_CONSTANT complex<_T> __right(const complex<_T>& z) { return {z.imag(), -z.real()}; }

// A zero stays zero even if `size` has overflowed.
__GPU_OF_COMPLEX _T __times(_T size, _T x) { return x == 0 ? ::copysign(_T(1), size) * x : size * x; }

// The type in which real numbers of these types are worked on: an integer counts as a `double`.
template <class... _T> using __real_type = decltype((... + typename ::std::conditional<
    ::std::is_integral<_T>::value, double, typename ::std::enable_if<::std::is_arithmetic<_T>::value, _T>::type>::type()));
}

#define __GPU_BINARY(_Result, op, both, real_right, real_left) \
    template <class _T> __GPU_CONSTANT _Result operator op(const complex<_T>& a, const complex<_T>& b) { return both; } \
    template <class _T> __GPU_CONSTANT _Result operator op(const complex<_T>& a, const _T& b) { return real_right; } \
    template <class _T> __GPU_CONSTANT _Result operator op(const _T& a, const complex<_T>& b) { return real_left; }

// A product with an infinity is infinite, even where the formula gives two NaNs.
template <class _T> __GPU_CONSTANT complex<_T> __multiply(const complex<_T>& a, const complex<_T>& b) {
    using namespace __plane;
    const complex<_T> z = __product(a, b);
    if constexpr (::std::is_floating_point<_T>::value) {
        if (__is_lost(z) && (__is_infinite(a) || __is_infinite(b))) {
            return __stretched(__product(__direction(a), __direction(b)), _T(INFINITY));
        }
    }
    return z;
}
__GPU_BINARY(complex<_T>, +, complex<_T>(a.real() + b.real(), a.imag() + b.imag()),
             complex<_T>(a.real() + b, a.imag()), b + a)
__GPU_BINARY(complex<_T>, -, complex<_T>(a.real() - b.real(), a.imag() - b.imag()),
             complex<_T>(a.real() - b, a.imag()), complex<_T>(a - b.real(), -b.imag()))
__GPU_BINARY(complex<_T>, *, __multiply(a, b), complex<_T>(a.real() * b, a.imag() * b), b * a)
__GPU_BINARY(complex<_T>, /, __plane::__quotient(a, b), complex<_T>(a.real() / b, a.imag() / b), complex<_T>(a) / b)
__GPU_BINARY(bool, ==, a.real() == b.real() && a.imag() == b.imag(), a == complex<_T>(b), complex<_T>(a) == b)
__GPU_BINARY(bool, !=, !(a == b), !(a == b), !(a == b))
template <class _T> __GPU_CONSTANT complex<_T> operator+(const complex<_T>& z) { return z; }
template <class _T> __GPU_CONSTANT complex<_T> operator-(const complex<_T>& z) { return {-z.real(), -z.imag()}; }

// The functions below would otherwise hide those for real numbers.
using ::std::abs, ::std::exp, ::std::log, ::std::log10, ::std::pow, ::std::sqrt;
using ::std::sin, ::std::cos, ::std::tan, ::std::sinh, ::std::cosh, ::std::tanh;
using ::std::asin, ::std::acos, ::std::atan, ::std::asinh, ::std::acosh, ::std::atanh;

template <class _T> __GPU_CONSTANT _T real(const complex<_T>& z) { return z.real(); }
template <class _T> __GPU_CONSTANT _T imag(const complex<_T>& z) { return z.imag(); }
template <class _T> __GPU_CONSTANT _T norm(const complex<_T>& z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class _T> __GPU_CONSTANT complex<_T> conj(const complex<_T>& z) { return {z.real(), -z.imag()}; }
__GPU_OF_COMPLEX _T abs(const complex<_T>& z) { return ::hypot(z.real(), z.imag()); }
__GPU_OF_COMPLEX _T arg(const complex<_T>& z) { return ::atan2(z.imag(), z.real()); }
__GPU_OF_COMPLEX complex<_T> proj(const complex<_T>& z) {
    return __plane::__is_infinite(z) ? complex<_T>(_T(INFINITY), ::copysign(_T(0), z.imag())) : z;
}
#define __GPU_OF_REAL(name) \
    template <class _T, class _R = __plane::__real_type<_T>> __GPU_CONSTANT auto name(_T x) { return name(complex<_R>(x)); }
__GPU_OF_REAL(real)
__GPU_OF_REAL(imag)
__GPU_OF_REAL(norm)
__GPU_OF_REAL(conj)
__GPU_OF_REAL(arg)
__GPU_OF_REAL(proj)

__GPU_OF_COMPLEX complex<_T> polar(const _T& size, const _T& angle = _T()) {
    return {size * ::cos(angle), __plane::__times(size, ::sin(angle))};
}
__GPU_OF_COMPLEX complex<_T> exp(const complex<_T>& z) {
    return z.real() == -_T(INFINITY) && !::isfinite(z.imag()) ? complex<_T>() : polar(::exp(z.real()), z.imag());
}
__GPU_OF_COMPLEX complex<_T> log(const complex<_T>& z) { return {::log(abs(z)), arg(z)}; }
__GPU_OF_COMPLEX complex<_T> log10(const complex<_T>& z) { return log(z) * _T(M_LOG10E); }

// The greater part of the root is found first, by a sum that cannot cancel.
__GPU_OF_COMPLEX complex<_T> sqrt(const complex<_T>& z) {
    if (::isinf(z.imag())) return {_T(INFINITY), z.imag()};
    if (z == _T(0)) return {_T(0), z.imag()};
    const int half = __plane::__exponent(z) / 2;
    const complex<_T> near_one = __plane::__shifted(z, -2 * half);
    const _T greater = ::ldexp(::sqrt((::fabs(near_one.real()) + abs(near_one)) / 2), half);
    const _T lesser = ::fabs(z.imag()) / (2 * greater);
    if (z.real() < 0) return {lesser, ::copysign(greater, z.imag())};
    return {greater, ::copysign(lesser, z.imag())};
}

__GPU_OF_COMPLEX complex<_T> pow(const complex<_T>& z, const complex<_T>& power) { return exp(power * log(z)); }
#define __GPU_MIXED_POWER(_Base, _Power) \
    template <class _T, class _U, class _R = __plane::__real_type<_T, _U>> \
    __host__ __device__ inline complex<_R> pow(const _Base& z, const _Power& power) { \
        return exp(complex<_R>(power) * log(complex<_R>(z))); \
    }
__GPU_MIXED_POWER(complex<_T>, complex<_U>)
__GPU_MIXED_POWER(complex<_T>, _U)
__GPU_MIXED_POWER(_T, complex<_U>)

__GPU_OF_COMPLEX complex<_T> sinh(const complex<_T>& z) {
    return {::sinh(z.real()) * ::cos(z.imag()), __plane::__times(::cosh(z.real()), ::sin(z.imag()))};
}
__GPU_OF_COMPLEX complex<_T> cosh(const complex<_T>& z) {
    return {::cosh(z.real()) * ::cos(z.imag()), __plane::__times(::sinh(z.real()), ::sin(z.imag()))};
}
// In terms of the real tangents, none of which overflows.
__GPU_OF_COMPLEX complex<_T> tanh(const complex<_T>& z) {
    const _T x = ::tanh(z.real()), y = ::tan(z.imag()), secant = 1 / ::cosh(z.real()), under = 1 + x * x * y * y;
    return {x * (1 + y * y) / under, y * secant * secant / under};
}
__GPU_OF_COMPLEX complex<_T> sin(const complex<_T>& z) { return __plane::__right(sinh(__plane::__left(z))); }
__GPU_OF_COMPLEX complex<_T> cos(const complex<_T>& z) { return cosh(__plane::__left(z)); }
__GPU_OF_COMPLEX complex<_T> tan(const complex<_T>& z) { return __plane::__right(tanh(__plane::__left(z))); }

// Kahan's formulas, in which the sign of a zero chooses the side of a branch cut.
__GPU_OF_COMPLEX complex<_T> asin(const complex<_T>& z) {
    const complex<_T> a = sqrt(_T(1) - z), b = sqrt(_T(1) + z);
    return {::atan2(z.real(), __plane::__product(a, b).real()), ::asinh(__plane::__product(conj(a), b).imag())};
}
__GPU_OF_COMPLEX complex<_T> acos(const complex<_T>& z) {
    const complex<_T> a = sqrt(_T(1) - z), b = sqrt(_T(1) + z);
    return {2 * ::atan2(a.real(), b.real()), ::asinh(__plane::__product(conj(b), a).imag())};
}
__GPU_OF_COMPLEX complex<_T> acosh(const complex<_T>& z) {
    const complex<_T> angle = acos(z);
    return {::fabs(angle.imag()), ::copysign(angle.real(), z.imag())};
}
__GPU_OF_COMPLEX complex<_T> atanh(const complex<_T>& z) {
    const _T x = ::fabs(z.real()), y = z.imag(), distance = ::hypot(1 - x, y);
    const _T re = ::log1p(4 * (x / distance) / distance) / 4;
    return {::copysign(re, z.real()), (::atan2(y, 1 + x) + ::atan2(y, 1 - x)) / 2};
}
__GPU_OF_COMPLEX complex<_T> asinh(const complex<_T>& z) { return __plane::__left(asin(__plane::__right(z))); }
__GPU_OF_COMPLEX complex<_T> atan(const complex<_T>& z) { return __plane::__right(atanh(__plane::__left(z))); }
} }
#endif
