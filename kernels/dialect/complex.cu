// Complex numbers, by both of CUDA's headers. Each number takes two rows of a table.
#include <cuComplex.h>
#include <cuda/std/complex>

#include "table.h"

// `HUGE_PART` is a number whose square the type cannot hold.
#define NAMED_FUNCTIONS(kernel, C, T, f, HUGE_PART) \
    __device__ Table<double>& operator<<(Table<double>& table, C z) { return table << cuCreal##f(z) << cuCimag##f(z); } \
    KERNEL kernel(const double2* in, double* out) { \
        const C a = make_##C(T(in[COLUMN].x), T(in[COLUMN].y)), b = make_##C(T(in[COLUMN ^ 1].x), T(in[COLUMN ^ 1].y)); \
        const C huge = make_##C(HUGE_PART, 0); \
        Table<double> table(out); \
        table << cuCadd##f(a, b) << cuCsub##f(a, b) << cuCmul##f(a, b) << cuCdiv##f(a, b) << cuCfma##f(a, b, a) \
            << cuConj##f(a) << cuCdiv##f(cuCmul##f(a, huge), cuCmul##f(b, huge)) \
            << make_##C(cuCabs##f(a), cuCabs##f(cuCmul##f(a, huge)) / HUGE_PART) \
            << cuComplexDoubleToFloat(cuComplexFloatToDouble(make_cuComplex(float(a.x), float(a.y)))); \
    }
NAMED_FUNCTIONS(named_f32, cuFloatComplex, float, f, 1e30f)
NAMED_FUNCTIONS(named_f64, cuDoubleComplex, double, , 1e300)

using cuda::std::complex;
static_assert(alignof(complex<float>) == 8 && alignof(complex<double>) == 16, "");
static_assert((complex<float>(1, 2) + 3.0f).real() == 4, "");

template <class T> __device__ Table<double>& operator<<(Table<double>& table, complex<T> z) {
    return table << z.real() << z.imag();
}

template <class T> __device__ void operators(const complex<double>* in, double* out, T huge) {
    const complex<T> a(in[COLUMN]), b(in[COLUMN ^ 1]);
    const T x = b.real();
    complex<T> changed = a;
    changed += b, changed *= a, changed -= x, changed /= b;
    changed.imag(-changed.imag());
    Table<double> table(out);
    table << a + b << a - b << a * b << a / b << -a << x - a << a * x << x / a << changed << a * huge / (b * huge)
        << complex<T>(a == a && a != b, a == a.real()) << conj(a) << complex<T>(abs(a), arg(a))
        << complex<T>(norm(a), cuda::std::abs(x)) << cuda::std::polar(cuda::std::abs(x), a.imag())
        << exp(a) << log(a) << log10(a) << cuda::std::sqrt(a) << pow(a, b) << pow(a, x) << complex<T>(pow(a, 3))
        << sin(a) << cos(a) << tan(a) << sinh(a) << cosh(a) << tanh(a)
        << asin(a) << acos(a) << atan(a) << asinh(a) << acosh(a) << atanh(a);
}
KERNEL operators_f32(const complex<double>* in, double* out) { operators(in, out, 1e30f); }
KERNEL operators_f64(const complex<double>* in, double* out) { operators(in, out, 1e300); }

// The input holds zero and infinity, so that the device does the work.
KERNEL edges(const float* in, double* out) {
    using C = complex<float>;
    const float zero = in[0], infinity = in[1];
    Table<double> table(out);
    table << C(1, -2) / C(zero, zero) << C(1, 2) / C(infinity, infinity) << C(infinity, infinity) * C(1, zero)
        << sqrt(C(-4, zero)) << sqrt(C(-4, -zero)) << sqrt(C(zero, zero)) << log(C(-1, -zero))
        << exp(C(-infinity, 1)) << proj(C(1, -infinity)) << acosh(C(-1, zero));
}
