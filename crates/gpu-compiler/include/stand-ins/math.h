// <math.h> and <stdlib.h>. The compiler has the functions; this adds the constants and `std::`.
#ifndef __GPU_MATH_H
#define __GPU_MATH_H
#ifdef __CUDACC_RTC__
// NVRTC has no built-ins for these, but folds a division by zero, with warning 39.
#pragma nv_diag_suppress 39
constexpr float __gpu_infinity = 1.0f / 0.0f, __gpu_nan = -(0.0f / 0.0f);
#pragma nv_diag_default 39
#define INFINITY (+__gpu_infinity)
#define NAN (+__gpu_nan)
#elif !defined(INFINITY)
#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL double(INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

#define __GPU_USING(a, b, c, d) using ::a; using ::b; using ::c; using ::d;
#define __GPU_USING_BOTH(a, b, c, d) __GPU_USING(a, b, c, d) __GPU_USING(a##f, b##f, c##f, d##f)
namespace std {
__GPU_USING(abs, labs, llabs, signbit)
__GPU_USING(isnan, isinf, isfinite, printf)
__GPU_USING_BOTH(sin, cos, tan, atan2)
__GPU_USING_BOTH(asin, acos, atan, hypot)
__GPU_USING_BOTH(sinh, cosh, tanh, pow)
__GPU_USING_BOTH(asinh, acosh, atanh, fma)
__GPU_USING_BOTH(exp, exp2, expm1, ldexp)
__GPU_USING_BOTH(log, log2, log10, log1p)
__GPU_USING_BOTH(sqrt, cbrt, fabs, copysign)
__GPU_USING_BOTH(erf, erfc, lgamma, tgamma)
__GPU_USING_BOTH(ceil, floor, trunc, round)
__GPU_USING_BOTH(rint, nearbyint, lrint, lround)
__GPU_USING_BOTH(fmin, fmax, fdim, nextafter)
__GPU_USING_BOTH(fmod, remainder, modf, frexp)
__GPU_USING_BOTH(llrint, llround, scalbn, remquo)
using ::memcpy;
using ::memset;
}
#endif
