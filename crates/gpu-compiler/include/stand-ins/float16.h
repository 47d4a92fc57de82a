// What half and bfloat16 share. Arithmetic is done in float, whose 24 bits are enough for one
// rounding of a sum, product, quotient or root to give what 16-bit hardware gives.
#ifndef __GPU_FLOAT16_H
#define __GPU_FLOAT16_H
#define __GPU_INLINE __device__ inline

namespace __gpu {
// Rounds to odd, after which rounding again to fewer bits is as good as rounding once.
__GPU_INLINE float __sticky_float(double x) {
    const float nearest = float(x);
    if (double(nearest) == x || x != x) return nearest;
    return __uint_as_float((__float_as_uint(nearest) - (fabs(double(nearest)) > fabs(x))) | 1);
}

// For types that the hardware may have no atomics for: works on the aligned word around one.
template <class _T, class _Change> __GPU_INLINE _T __update_part(_T* address, _Change change) {
    char* const byte = (char*)address;
    const unsigned offset = (size_t)byte & 3;
    unsigned* const word = (unsigned*)(byte - offset);
    for (unsigned seen = *(volatile unsigned*)word;;) {
        _T old;
        unsigned changed = seen;
        memcpy((void*)&old, (char*)&seen + offset, sizeof old);
        const _T value = change(old);
        memcpy((char*)&changed + offset, (const void*)&value, sizeof value);
        const unsigned found = atomicCAS(word, seen, changed);
        if (found == seen) return old;
        seen = found;
    }
}
}

#define __GPU_ATOMIC_ADD(_T) \
    template <int = 0> __GPU_INLINE _T atomicAdd(_T* address, _T value) { \
        return __gpu::__update_part(address, [=](_T old) { return old + value; }); \
    }

#define __GPU_FROM_INTEGER(_H, _T) __GPU_INLINE _H(_T value) : _H(double(value)) {}

#define __GPU_ARITHMETIC(_H, _H2, name, op) \
    __GPU_INLINE _H operator op(const _H& a, const _H& b) { return float(a) op float(b); } \
    __GPU_INLINE _H2 operator op(const _H2& a, const _H2& b) { return {a.x op b.x, a.y op b.y}; } \
    __GPU_INLINE _H& operator op##=(_H& a, const _H& b) { return a = a op b; } \
    __GPU_INLINE _H2& operator op##=(_H2& a, const _H2& b) { return a = a op b; } \
    __GPU_INLINE _H __h##name(_H a, _H b) { return a op b; } \
    __GPU_INLINE _H __h##name##_rn(_H a, _H b) { return a op b; } \
    __GPU_INLINE _H __h##name##_sat(_H a, _H b) { return __saturatef(a op b); } \
    __GPU_INLINE _H2 __h##name##2(_H2 a, _H2 b) { return a op b; } \
    __GPU_INLINE _H2 __h##name##2_sat(_H2 a, _H2 b) { return {__h##name##_sat(a.x, b.x), __h##name##_sat(a.y, b.y)}; }

#define __GPU_COMPARISON(_H, _H2, name, op) \
    __GPU_INLINE bool operator op(const _H& a, const _H& b) { return float(a) op float(b); } \
    __GPU_INLINE bool __h##name(_H a, _H b) { return a op b && a == a && b == b; } \
    __GPU_INLINE bool __h##name##u(_H a, _H b) { return a op b || !(a == a && b == b); } \
    __GPU_INLINE _H2 __h##name##2(_H2 a, _H2 b) { return {int(__h##name(a.x, b.x)), int(__h##name(a.y, b.y))}; } \
    __GPU_INLINE bool __hb##name##2(_H2 a, _H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

#define __GPU_MATHS(_H, _H2, name, result) \
    __GPU_INLINE _H h##name(_H value) { const float x = value; return result; } \
    __GPU_INLINE _H2 h2##name(_H2 value) { return {h##name(value.x), h##name(value.y)}; }

#define __GPU_EXTREME(_H, _H2, name) \
    __GPU_INLINE _H __h##name(_H a, _H b) { return f##name##f(a, b); } \
    __GPU_INLINE _H __h##name##_nan(_H a, _H b) { return __hisnan(a) ? a : __hisnan(b) ? b : __h##name(a, b); } \
    __GPU_INLINE _H2 __h##name##2(_H2 a, _H2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }

#define __GPU_INTEGER_CONVERSIONS(_H, h, i, _T) \
    __GPU_INLINE _H __##i##2##h##_rn(_T x) { return x; } \
    __GPU_INLINE _T __##h##2##i##_rn(_H x) { return __float2##i##_rn(x); } \
    __GPU_INLINE _T __##h##2##i##_rz(_H x) { return __float2##i##_rz(x); } \
    __GPU_INLINE _T __##h##2##i##_ru(_H x) { return __float2##i##_ru(x); } \
    __GPU_INLINE _T __##h##2##i##_rd(_H x) { return __float2##i##_rd(x); }

#define __GPU_SHORT_CONVERSION(_H, h, i, _T, mode, lowest, highest) \
    __GPU_INLINE _T __##h##2##i##_##mode(_H x) { return max(lowest, min(__float2int_##mode(x), highest)); }
#define __GPU_SHORT_CONVERSIONS(_H, h, i, _T, ...) \
    __GPU_INLINE _H __##i##2##h##_rn(_T x) { return int(x); } \
    __GPU_SHORT_CONVERSION(_H, h, i, _T, rn, __VA_ARGS__) __GPU_SHORT_CONVERSION(_H, h, i, _T, rz, __VA_ARGS__) \
    __GPU_SHORT_CONVERSION(_H, h, i, _T, ru, __VA_ARGS__) __GPU_SHORT_CONVERSION(_H, h, i, _T, rd, __VA_ARGS__)

#define __GPU_STEP(_H, op) \
    __GPU_INLINE _H& operator op##op(_H& x) { return x op##= _H(1); } \
    __GPU_INLINE _H operator op##op(_H& x, int) { const _H old = x; return op##op x, old; }

#define __GPU_RELU(_H, _H2) \
    template <int = 0> __GPU_INLINE _H __hfma_relu(_H a, _H b, _H c) { \
        const _H x = __hfma(a, b, c); \
        return float(x) < 0 ? _H(0.f) : x; \
    } \
    template <int = 0> __GPU_INLINE _H2 __hfma2_relu(_H2 a, _H2 b, _H2 c) { \
        return _H2(__hfma_relu(_H(a.x), _H(b.x), _H(c.x)), __hfma_relu(_H(a.y), _H(b.y), _H(c.y))); \
    }

#define __GPU_SHUFFLE(_T, name, _Which) \
    __GPU_INLINE _T name(unsigned lanes, _T value, _Which which, int width = warpSize) { \
        unsigned bits = 0; \
        memcpy(&bits, &value, sizeof value); \
        bits = name(lanes, bits, which, width); \
        memcpy(&value, &bits, sizeof value); \
        return value; \
    }
// Elsewhere the shuffles take any type.
#ifdef __CUDACC_RTC__
#define __GPU_SHUFFLES(_T) \
    __GPU_SHUFFLE(_T, __shfl_sync, int) __GPU_SHUFFLE(_T, __shfl_up_sync, unsigned) \
    __GPU_SHUFFLE(_T, __shfl_down_sync, unsigned) __GPU_SHUFFLE(_T, __shfl_xor_sync, int)
#else
#define __GPU_SHUFFLES(_T)
#endif

// `h` is the type's name within function names. `__gpu::__##h##_bits` and `__gpu::__##h##_value`
// convert it from and to float.
#define __GPU_FLOAT16(_H, _H2, h) \
    struct _H##_raw { unsigned short x; }; \
    struct _H { \
        unsigned short __x; \
        _H() = default; \
        __GPU_INLINE constexpr _H(_H##_raw raw) : __x(raw.x) {} \
        __GPU_INLINE _H(float value) : __x(__gpu::__##h##_bits(value)) {} \
        __GPU_INLINE _H(double value) : _H(__gpu::__sticky_float(value)) {} \
        __GPU_FROM_INTEGER(_H, int) __GPU_FROM_INTEGER(_H, unsigned) \
        __GPU_FROM_INTEGER(_H, long) __GPU_FROM_INTEGER(_H, unsigned long) \
        __GPU_FROM_INTEGER(_H, long long) __GPU_FROM_INTEGER(_H, unsigned long long) \
        __GPU_INLINE operator float() const { return __gpu::__##h##_value(__x); } \
        __GPU_INLINE operator _H##_raw() const volatile { return {__x}; } \
        template <int = 0> __GPU_INLINE _H& operator=(_H##_raw raw) { return __x = raw.x, *this; } \
        template <int = 0> __GPU_INLINE void operator=(_H##_raw raw) volatile { __x = raw.x; } \
    }; \
    struct alignas(4) _H2 { \
        _H x, y; \
        _H2() = default; \
        __GPU_INLINE constexpr _H2(const _H& x, const _H& y) : x(x), y(y) {} \
    }; \
    __GPU_INLINE unsigned short __##h##_as_ushort(_H x) { return x.__x; } \
    __GPU_INLINE short __##h##_as_short(_H x) { return x.__x; } \
    __GPU_INLINE _H __ushort_as_##h(unsigned short bits) { return _H##_raw{bits}; } \
    __GPU_INLINE _H __short_as_##h(short bits) { return __ushort_as_##h(bits); } \
    __GPU_INLINE float __##h##2float(_H x) { return x; } \
    __GPU_INLINE _H __double2##h(double x) { return x; } \
    __GPU_INLINE _H __float2##h(float x) { return x; } \
    __GPU_INLINE _H __float2##h##_rn(float x) { return x; } \
    __GPU_INLINE _H __float2##h##_rz(float x) { \
        return __ushort_as_##h(_H(x).__x - (fabsf(_H(x)) > fabsf(x))); \
    } \
    __GPU_INLINE _H __float2##h##_ru(float x) { \
        const _H inner = __float2##h##_rz(x); \
        return __ushort_as_##h(inner.__x + (float(inner) < x)); \
    } \
    __GPU_INLINE _H __float2##h##_rd(float x) { return __ushort_as_##h(__float2##h##_ru(-x).__x ^ 0x8000); } \
    __GPU_INTEGER_CONVERSIONS(_H, h, int, int) \
    __GPU_INTEGER_CONVERSIONS(_H, h, uint, unsigned) \
    __GPU_INTEGER_CONVERSIONS(_H, h, ll, long long) \
    __GPU_INTEGER_CONVERSIONS(_H, h, ull, unsigned long long) \
    __GPU_SHORT_CONVERSIONS(_H, h, short, short, -32768, 32767) \
    __GPU_SHORT_CONVERSIONS(_H, h, ushort, unsigned short, 0, 65535) \
    __GPU_INLINE _H2 make_##h##2(_H x, _H y) { return {x, y}; } \
    __GPU_INLINE _H2 __halves2##h##2(_H x, _H y) { return {x, y}; } \
    __GPU_INLINE _H2 __##h##2##h##2(_H x) { return {x, x}; } \
    __GPU_INLINE _H2 __float2##h##2_rn(float x) { return {x, x}; } \
    __GPU_INLINE _H2 __floats2##h##2_rn(float x, float y) { return {x, y}; } \
    __GPU_INLINE _H2 __float22##h##2_rn(float2 pair) { return {pair.x, pair.y}; } \
    __GPU_INLINE float2 __##h##22float2(_H2 pair) { return make_float2(pair.x, pair.y); } \
    __GPU_INLINE _H __low2##h(_H2 pair) { return pair.x; } \
    __GPU_INLINE _H __high2##h(_H2 pair) { return pair.y; } \
    __GPU_INLINE _H2 __low2##h##2(_H2 pair) { return {pair.x, pair.x}; } \
    __GPU_INLINE _H2 __high2##h##2(_H2 pair) { return {pair.y, pair.y}; } \
    __GPU_INLINE _H2 __lows2##h##2(_H2 a, _H2 b) { return {a.x, b.x}; } \
    __GPU_INLINE _H2 __highs2##h##2(_H2 a, _H2 b) { return {a.y, b.y}; } \
    __GPU_INLINE _H2 __lowhigh2highlow(_H2 pair) { return {pair.y, pair.x}; } \
    __GPU_INLINE float __low2float(_H2 pair) { return pair.x; } \
    __GPU_INLINE float __high2float(_H2 pair) { return pair.y; } \
    __GPU_ARITHMETIC(_H, _H2, add, +) __GPU_ARITHMETIC(_H, _H2, sub, -) \
    __GPU_ARITHMETIC(_H, _H2, mul, *) __GPU_ARITHMETIC(_H, _H2, div, /) \
    __GPU_INLINE _H2 __h2div(_H2 a, _H2 b) { return a / b; } \
    __GPU_COMPARISON(_H, _H2, eq, ==) __GPU_COMPARISON(_H, _H2, ne, !=) \
    __GPU_COMPARISON(_H, _H2, lt, <) __GPU_COMPARISON(_H, _H2, le, <=) \
    __GPU_COMPARISON(_H, _H2, gt, >) __GPU_COMPARISON(_H, _H2, ge, >=) \
    __GPU_INLINE _H __hneg(_H x) { return __ushort_as_##h(x.__x ^ 0x8000); } \
    __GPU_INLINE _H __habs(_H x) { return __ushort_as_##h(x.__x & 0x7fff); } \
    __GPU_INLINE _H2 __hneg2(_H2 pair) { return {__hneg(pair.x), __hneg(pair.y)}; } \
    __GPU_INLINE _H2 __habs2(_H2 pair) { return {__habs(pair.x), __habs(pair.y)}; } \
    __GPU_INLINE _H operator+(const _H& x) { return x; } \
    __GPU_INLINE _H operator-(const _H& x) { return __hneg(x); } \
    __GPU_INLINE _H2 operator-(const _H2& pair) { return __hneg2(pair); } \
    __GPU_INLINE _H __hfma(_H a, _H b, _H c) { return double(float(a)) * float(b) + float(c); } \
    __GPU_INLINE _H2 __hfma2(_H2 a, _H2 b, _H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
    __GPU_INLINE _H __hfma_sat(_H a, _H b, _H c) { return __saturatef(__hfma(a, b, c)); } \
    __GPU_INLINE _H2 __hfma2_sat(_H2 a, _H2 b, _H2 c) { return {__hfma_sat(a.x, b.x, c.x), __hfma_sat(a.y, b.y, c.y)}; } \
    __GPU_RELU(_H, _H2) __GPU_STEP(_H, +) __GPU_STEP(_H, -) \
    __GPU_INLINE bool operator==(const _H2& a, const _H2& b) { return __hbeq2(a, b); } \
    __GPU_INLINE bool __hisnan(_H x) { return x != x; } \
    __GPU_INLINE int __hisinf(_H x) { return (float(x) == INFINITY) - (float(x) == -INFINITY); } \
    __GPU_EXTREME(_H, _H2, min) __GPU_EXTREME(_H, _H2, max) \
    __GPU_MATHS(_H, _H2, sqrt, sqrtf(x)) __GPU_MATHS(_H, _H2, rsqrt, rsqrtf(x)) \
    __GPU_MATHS(_H, _H2, rcp, 1 / x) __GPU_MATHS(_H, _H2, tanh, tanhf(x)) \
    __GPU_MATHS(_H, _H2, sin, sinf(x)) __GPU_MATHS(_H, _H2, cos, cosf(x)) \
    __GPU_MATHS(_H, _H2, exp, expf(x)) __GPU_MATHS(_H, _H2, log, logf(x)) \
    __GPU_MATHS(_H, _H2, exp2, exp2f(x)) __GPU_MATHS(_H, _H2, log2, log2f(x)) \
    __GPU_MATHS(_H, _H2, exp10, exp10f(x)) __GPU_MATHS(_H, _H2, log10, log10f(x)) \
    __GPU_MATHS(_H, _H2, ceil, ceilf(x)) __GPU_MATHS(_H, _H2, floor, floorf(x)) \
    __GPU_MATHS(_H, _H2, rint, rintf(x)) __GPU_MATHS(_H, _H2, trunc, truncf(x)) \
    __GPU_INLINE _H __ldg(const _H* address) { return *address; } \
    __GPU_INLINE _H2 __ldg(const _H2* address) { return *address; } \
    __GPU_ATOMIC_ADD(_H) __GPU_ATOMIC_ADD(_H2) __GPU_SHUFFLES(_H) __GPU_SHUFFLES(_H2)
#endif
