// The two 8-bit floats, which only convert.
#ifndef __GPU_FP8_H
#define __GPU_FP8_H
#include <__gpu_float16.h>
#include <cuda_bf16.h>

typedef unsigned char __nv_fp8_storage_t;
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
#endif
