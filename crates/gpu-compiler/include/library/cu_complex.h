// cuComplex.h: complex numbers as `float2` and `double2`, with a named function for each operation.
#ifndef CU_COMPLEX_H_
#define CU_COMPLEX_H_
#define __GPU_CU_FUNCTION __host__ __device__ inline

#define __GPU_CU_COMPLEX(_C, _T, f) \
    typedef _T##2 _C; \
    __GPU_CU_FUNCTION _C make_##_C(_T real, _T imaginary) { return make_##_T##2(real, imaginary); } \
    __GPU_CU_FUNCTION _T cuCreal##f(_C z) { return z.x; } \
    __GPU_CU_FUNCTION _T cuCimag##f(_C z) { return z.y; } \
    __GPU_CU_FUNCTION _T cuCabs##f(_C z) { return hypot##f(z.x, z.y); } \
    __GPU_CU_FUNCTION _C cuConj##f(_C z) { return make_##_C(z.x, -z.y); } \
    __GPU_CU_FUNCTION _C cuCadd##f(_C a, _C b) { return make_##_C(a.x + b.x, a.y + b.y); } \
    __GPU_CU_FUNCTION _C cuCsub##f(_C a, _C b) { return make_##_C(a.x - b.x, a.y - b.y); } \
    __GPU_CU_FUNCTION _C cuCmul##f(_C a, _C b) { return make_##_C(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); } \
    __GPU_CU_FUNCTION _C cuCfma##f(_C a, _C b, _C c) { \
        return make_##_C(a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x); \
    } \
    /* The divisor is brought near 1 first, so that its square neither overflows nor vanishes. */ \
    __GPU_CU_FUNCTION _C cuCdiv##f(_C a, _C b) { \
        const _T size = fmax##f(fabs##f(b.x), fabs##f(b.y)), x = b.x / size, y = b.y / size; \
        const _T norm = x * x + y * y; \
        const _C product = cuCmul##f(make_##_C(a.x / size, a.y / size), make_##_C(x, -y)); \
        return make_##_C(product.x / norm, product.y / norm); \
    }
__GPU_CU_COMPLEX(cuFloatComplex, float, f)
__GPU_CU_COMPLEX(cuDoubleComplex, double, )

typedef cuFloatComplex cuComplex;
__GPU_CU_FUNCTION cuComplex make_cuComplex(float real, float imaginary) { return make_float2(real, imaginary); }
__GPU_CU_FUNCTION cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return make_double2(z.x, z.y); }
__GPU_CU_FUNCTION cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return make_float2(float(z.x), float(z.y)); }
#endif
