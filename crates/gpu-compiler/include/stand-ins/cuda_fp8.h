// The two 8-bit floats, alone and in pairs and quads. They only convert.
#ifndef __GPU_FP8_H
#define __GPU_FP8_H
#include <__gpu_float16.h>
#include <cuda_bf16.h>

#ifdef __HIPCC_RTC__
// The fields of HIP's raw pair are structs, and those of CUDA's are integers. These serve as either.
struct __gpu_half_field : __half_raw {
    __GPU_INLINE operator unsigned short() const { return x; }
    __GPU_INLINE __gpu_half_field& operator=(unsigned short bits) { return x = bits, *this; }
    __GPU_INLINE __gpu_half_field& operator=(__half_raw raw) { return *this = raw.x; }
};
struct __gpu_half2_raw {
    union {
        struct { __gpu_half_field x, y; };
        decltype(__half2_raw::data) data;
    };
    __gpu_half2_raw() = default;
    __GPU_INLINE __gpu_half2_raw(unsigned short low, unsigned short high) { x = low, y = high; }
    __GPU_INLINE __gpu_half2_raw(decltype(data) both) : data(both) {}
    __GPU_INLINE __gpu_half2_raw(const __half2& pair) : data(pair.data) {}
    __GPU_INLINE operator __half2() const { return __halves2half2(__ushort_as_half(x), __ushort_as_half(y)); }
};
#define __half2_raw __gpu_half2_raw
#endif

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

__GPU_INLINE __nv_fp8_storage_t
__nv_cvt_float_to_fp8(float value, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {
    const unsigned bits = __float_as_uint(value), size = bits & 0x7fffffff;
    if (size > 0x7f800000) return 0x7f;
    const bool is_e4m3 = format == __NV_E4M3;
    const unsigned dropped = is_e4m3 ? 20 : 21, rebias = (is_e4m3 ? 120 : 112) << 23;
    const unsigned largest = is_e4m3 ? 0x7e : 0x7b;
    const unsigned code = size < rebias + (1 << 23)
        ? unsigned(rintf(fabsf(value) * (is_e4m3 ? 0x1p9f : 0x1p16f)))
        : (size - rebias + (1 << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
    return (bits >> 24 & 0x80) | min(code, largest + (saturation == __NV_NOSAT));
}

__GPU_INLINE __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t code, __nv_fp8_interpretation_t format) {
    if (format == __NV_E5M2) return __ushort_as_half(code << 8);
    if ((code & 0x7f) == 0x7f) return __ushort_as_half(0x7fff);
    return __float2half(256 * __half2float(__ushort_as_half((code & 0x80) << 8 | (code & 0x7f) << 7)));
}

__GPU_INLINE __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t codes, __nv_fp8_interpretation_t format) {
    return {__nv_cvt_fp8_to_halfraw(codes & 0xff, format).x, __nv_cvt_fp8_to_halfraw(codes >> 8, format).x};
}

#define __GPU_TO_FLOAT8(from, _T, as_float) \
    __GPU_INLINE __nv_fp8_storage_t \
    __nv_cvt_##from##_to_fp8(_T value, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) { \
        return __nv_cvt_float_to_fp8(as_float, saturation, format); \
    }
__GPU_TO_FLOAT8(double, double, __gpu::__sticky_float(value))
__GPU_TO_FLOAT8(halfraw, __half_raw, __half2float(value))
__GPU_TO_FLOAT8(bfloat16raw, __nv_bfloat16_raw, __bfloat162float(value))

// The first of a pair or a quad is in the lowest byte.
#define __GPU_TO_FLOAT8_PAIR(from, _Pair, element) \
    __GPU_INLINE __nv_fp8x2_storage_t \
    __nv_cvt_##from##2_to_fp8x2(_Pair pair, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) { \
        return __nv_cvt_##from##_to_fp8(element(pair.x), saturation, format) \
            | __nv_cvt_##from##_to_fp8(element(pair.y), saturation, format) << 8; \
    }
__GPU_TO_FLOAT8_PAIR(float, float2, float)
__GPU_TO_FLOAT8_PAIR(double, double2, double)
__GPU_TO_FLOAT8_PAIR(halfraw, __half2_raw, __ushort_as_half)
__GPU_TO_FLOAT8_PAIR(bfloat16raw, __nv_bfloat162_raw, __ushort_as_bfloat16)

#define __GPU_FLOAT8_CAST(_Q, _T) \
    __GPU_INLINE explicit operator _T() const { return __gpu::__clamp<_T>(this->operator float()); }
#define __GPU_FLOAT8(_Q, format) \
    struct _Q { \
        __nv_fp8_storage_t __x; \
        _Q() = default; \
        template <class _T> __GPU_INLINE explicit _Q(_T value) : _Q(float(value)) {} \
        __GPU_INLINE explicit _Q(double value) : _Q(__gpu::__sticky_float(value)) {} \
        __GPU_INLINE explicit _Q(float value) : __x(__nv_cvt_float_to_fp8(value, __NV_SATFINITE, format)) {} \
        template <class _T, class = decltype(_T(0.0f) + _T(0.0f))> __GPU_INLINE explicit operator _T() const { \
            return _T(__half2float(__nv_cvt_fp8_to_halfraw(__x, format))); \
        } \
        __GPU_EACH_INTEGER(__GPU_FLOAT8_CAST, _Q) \
    };
__GPU_FLOAT8(__nv_fp8_e4m3, __NV_E4M3)
__GPU_FLOAT8(__nv_fp8_e5m2, __NV_E5M2)

#define __GPU_FLOAT8_VECTORS(_Q2, _Q4, format) \
    struct _Q2 { \
        __nv_fp8x2_storage_t __x; \
        _Q2() = default; \
        __GPU_INLINE explicit _Q2(float2 pair) : __x(__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, format)) {} \
        __GPU_INLINE explicit _Q2(double2 pair) : __x(__nv_cvt_double2_to_fp8x2(pair, __NV_SATFINITE, format)) {} \
        __GPU_INLINE explicit _Q2(__half2 pair) : _Q2(__half22float2(pair)) {} \
        __GPU_INLINE explicit _Q2(__nv_bfloat162 pair) : _Q2(__bfloat1622float2(pair)) {} \
        __GPU_INLINE explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, format); } \
        __GPU_INLINE explicit operator float2() const { return __half22float2(operator __half2()); } \
    }; \
    struct _Q4 { \
        __nv_fp8x4_storage_t __x; \
        _Q4() = default; \
        __GPU_INLINE explicit _Q4(float4 all) { __join(make_float2(all.x, all.y), make_float2(all.z, all.w)); } \
        __GPU_INLINE explicit _Q4(double4 all) { __join(make_double2(all.x, all.y), make_double2(all.z, all.w)); } \
        __GPU_INLINE explicit _Q4(__half2 low, __half2 high) { __join(low, high); } \
        __GPU_INLINE explicit _Q4(__nv_bfloat162 low, __nv_bfloat162 high) { __join(low, high); } \
        __GPU_INLINE explicit operator float4() const { \
            const float2 low = __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x & 0xffff, format)); \
            const float2 high = __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x >> 16, format)); \
            return make_float4(low.x, low.y, high.x, high.y); \
        } \
        template <class _Pair> __GPU_INLINE void __join(_Pair low, _Pair high) { \
            __x = _Q2(low).__x | unsigned(_Q2(high).__x) << 16; \
        } \
    };
__GPU_FLOAT8_VECTORS(__nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3)
__GPU_FLOAT8_VECTORS(__nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2)
#endif
