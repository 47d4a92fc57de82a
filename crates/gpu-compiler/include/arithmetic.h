
// The intrinsics that HIP's headers lack or get wrong, written once for AMD and for the CPU. So a test
// on the CPU runs the arithmetic that an AMD GPU would. Being templates, these yield to a compiler's
// own, unless its prelude renames them.
#if defined(__GPU_CPU__) || defined(__HIPCC_RTC__)
#define __GPU_SHARED template <int = 0> __device__ inline

__GPU_SHARED int __popc(unsigned x) { return __builtin_popcount(x); }
__GPU_SHARED int __popcll(uint64_t x) { return __builtin_popcountll(x); }
__GPU_SHARED int __ffs(int x) { return __builtin_ffs(x); }
__GPU_SHARED int __ffsll(int64_t x) { return __builtin_ffsll(x); }
__GPU_SHARED unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
// The place of the `offset`th set bit from `base`, downwards if `offset` is negative.
__GPU_SHARED unsigned __fns(unsigned mask, unsigned base, int offset) {
    base &= 31;
    if (offset == 0) return mask >> base & 1 ? base : ~0u;
    unsigned ahead = offset > 0 ? mask >> base : __brev(mask) >> (31 - base);
    for (unsigned count = offset > 0 ? offset : 0u - offset; ahead && count > 1; --count) ahead &= ahead - 1;
    return !ahead ? ~0u : offset > 0 ? base + __builtin_ctz(ahead) : base - __builtin_ctz(ahead);
}

// The sum is never formed, so it cannot overflow.
#define __GPU_AVERAGES(_T, down, up, distance) \
    __GPU_SHARED _T down(_T x, _T y) { return (x & y) + ((x ^ y) >> 1); } \
    __GPU_SHARED _T up(_T x, _T y) { return (x | y) - ((x ^ y) >> 1); } \
    __GPU_SHARED unsigned distance(_T x, _T y, unsigned sum) { return unsigned(max(x, y)) - min(x, y) + sum; }
__GPU_AVERAGES(int, __hadd, __rhadd, __sad)
__GPU_AVERAGES(unsigned, __uhadd, __urhadd, __usad)

#define __GPU_NAMED_EXTREMES(prefix, _T) \
    __GPU_SHARED _T prefix##min(_T x, _T y) { return y < x ? y : x; } \
    __GPU_SHARED _T prefix##max(_T x, _T y) { return x < y ? y : x; }
__GPU_NAMED_EXTREMES(u, unsigned)
__GPU_NAMED_EXTREMES(ll, int64_t)
__GPU_NAMED_EXTREMES(ull, uint64_t)

#define __GPU_ROUNDED(_T, f, suffix) \
    __GPU_SHARED _T __##f##add_rn(_T x, _T y) { __GPU_UNFUSED return x + y; } \
    __GPU_SHARED _T __##f##sub_rn(_T x, _T y) { __GPU_UNFUSED return x - y; } \
    __GPU_SHARED _T __##f##mul_rn(_T x, _T y) { __GPU_UNFUSED return x * y; } \
    __GPU_SHARED _T __##f##div_rn(_T x, _T y) { __GPU_UNFUSED return x / y; } \
    __GPU_SHARED _T __##f##rcp_rn(_T x) { __GPU_UNFUSED return 1 / x; } \
    __GPU_SHARED _T __##f##sqrt_rn(_T x) { __GPU_UNFUSED return __builtin_sqrt##suffix(x); }
__GPU_ROUNDED(float, f, f)
__GPU_ROUNDED(double, d, )
// No float's result is so near a tie that the two roundings in double change it.
__GPU_SHARED float __frsqrt_rn(float x) { return __drcp_rn(__dsqrt_rn(x)); }
__GPU_SHARED float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
__GPU_SHARED float __fmaf_ieee_rn(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
// NVIDIA defines it so. Unlike `powf`, it gives NaN for any negative base, and for 0 to the power of 0.
__GPU_SHARED float __powf(float x, float y) { return exp2f(y * log2f(x)); }

namespace __gpu {
// As PTX's `cvt` does it. A NaN gives 0, or only the top bit if either type has 64 bits.
template <class _To, class _From> __device__ inline _To __saturate(_From x) {
    constexpr _To top = _To(1ull << (8 * sizeof(_To) - 1)), lowest = top < 0 ? top : 0, highest = ~lowest;
    constexpr _To of_nan = sizeof(_To) == 8 || sizeof(_From) == 8 ? top : 0;
    constexpr _From too_high = _From(highest / 2 + 1) * 2;
    // One step at a time, which compiles to no branches.
    const _From raised = x > _From(lowest) ? x : _From(lowest);
    const _To whole = _To(x >= too_high ? 0 : raised);
    const _To clamped = whole | (x >= too_high ? highest : 0);
    return x != x ? of_nan : clamped;
}
}
#define __GPU_TO_INTEGER(_From, f, to, _To) \
    __GPU_SHARED _To __##_From##2##to##_rn(_From x) { return __gpu::__saturate<_To>(__builtin_rint##f(x)); } \
    __GPU_SHARED _To __##_From##2##to##_rz(_From x) { return __gpu::__saturate<_To>(x); } \
    __GPU_SHARED _To __##_From##2##to##_ru(_From x) { return __gpu::__saturate<_To>(__builtin_ceil##f(x)); } \
    __GPU_SHARED _To __##_From##2##to##_rd(_From x) { return __gpu::__saturate<_To>(__builtin_floor##f(x)); }
#define __GPU_TO_INTEGERS(_From, f) \
    __GPU_TO_INTEGER(_From, f, int, int) __GPU_TO_INTEGER(_From, f, uint, unsigned) \
    __GPU_TO_INTEGER(_From, f, ll, int64_t) __GPU_TO_INTEGER(_From, f, ull, uint64_t)
__GPU_TO_INTEGERS(float, f)
__GPU_TO_INTEGERS(double, )

// Without these a float would go through double. They take nothing else, so an integer still does.
#define __GPU_OF_FLOAT(name) \
    template <class _T, class = char[__is_same(_T, float) ? 1 : -1]> __device__ inline float name(_T x) { return name##f(x); }
__GPU_OF_FLOAT(rsqrt) __GPU_OF_FLOAT(rcbrt) __GPU_OF_FLOAT(exp10) __GPU_OF_FLOAT(sinpi) __GPU_OF_FLOAT(cospi)
__GPU_OF_FLOAT(erfinv) __GPU_OF_FLOAT(erfcinv) __GPU_OF_FLOAT(erfcx) __GPU_OF_FLOAT(normcdf) __GPU_OF_FLOAT(normcdfinv)
__GPU_SHARED void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
__GPU_SHARED void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
#endif

// hiprtc has the half types whether or not a file asks for them.
#ifdef __HIPCC_RTC__
#include <__gpu_float16.h>
__GPU_FLOAT16_FUNCTIONS(__half, __half2, half)
#endif
