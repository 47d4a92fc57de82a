
// The intrinsics that mean something else in HIP's headers. Under these names, a kernel gets those of
// the compiler crate's arithmetic.h and float16.h. `cargo xtask check-kernels` checks both kinds.

// The name is also that of half's addition, which HIP has right.
__device__ inline __half __gpu_hadd(__half a, __half b) { return __hadd(a, b); }

// Both halves in one instruction, which the shared definitions get only by luck.
#define __GPU_PACKED(name, op) \
    __device__ inline __half2 __gpu_h##name##2_rn(__half2 a, __half2 b) { \
        _Pragma("clang fp contract(off)") return __half2(a.data op b.data); \
    }
__GPU_PACKED(add, +)
__GPU_PACKED(sub, -)
__GPU_PACKED(mul, *)
#define __hadd2_rn __gpu_hadd2_rn
#define __hsub2_rn __gpu_hsub2_rn
#define __hmul2_rn __gpu_hmul2_rn

// HIP 7 makes these of a comparison, to which the two zeros are equal. The instructions order them.
__device__ inline __half __gpu_hmin(__half a, __half b) {
    return __half_raw{__builtin_fminf16(__half_raw(a).data, __half_raw(b).data)};
}
__device__ inline __half __gpu_hmax(__half a, __half b) {
    return __half_raw{__builtin_fmaxf16(__half_raw(a).data, __half_raw(b).data)};
}
#define __hmin __gpu_hmin
#define __hmax __gpu_hmax
#define __hmin_nan __gpu_hmin_nan
#define __hmax_nan __gpu_hmax_nan

// A kernel may share a name with a function of the maths library, so those are not renamed. Of two
// overloads that are otherwise alike, clang takes the one with `enable_if`.
#define __GPU_PREFERRED(Result, name, T, result) \
    __device__ inline Result name(T x) __attribute__((enable_if(true, ""))) { return result; }
#define __GPU_GUARDED(Float, Double, name, is_usual, otherwise) \
    __GPU_PREFERRED(Float, name##f, float, is_usual ? __ocml_##name##_f32(x) : otherwise) \
    __GPU_PREFERRED(Float, name, float, name##f(x)) \
    __GPU_PREFERRED(Double, name, double, is_usual ? __ocml_##name##_f64(x) : otherwise)
// AMD's library drops the sign of a zero, and takes a NaN's exponent to be the greatest int.
__GPU_GUARDED(float, double, expm1, x != 0, x)
__GPU_GUARDED(float, double, log1p, x != 0, x)
__GPU_GUARDED(int, int, ilogb, x == x, -0x7fffffff - 1)

// These have another type in HIP, or overloads that make a call with a ballot ambiguous.
#define __popc __gpu_popc
#define __popcll __gpu_popcll
#define __ffs __gpu_ffs
#define __ffsll __gpu_ffsll
#define __fns __gpu_fns
#define __umul24 __gpu_umul24

// HIP's overflow, and its signed averages give only 0 or 1.
#define __hadd __gpu_hadd
#define __rhadd __gpu_rhadd
#define __uhadd __gpu_uhadd
#define __urhadd __gpu_urhadd
#define __sad __gpu_sad
#define __usad __gpu_usad

// HIP's fuse with their neighbours, or are approximate.
#define __fadd_rn __gpu_fadd_rn
#define __fsub_rn __gpu_fsub_rn
#define __fmul_rn __gpu_fmul_rn
#define __fdiv_rn __gpu_fdiv_rn
#define __frcp_rn __gpu_frcp_rn
#define __fsqrt_rn __gpu_fsqrt_rn
#define __dadd_rn __gpu_dadd_rn
#define __dsub_rn __gpu_dsub_rn
#define __dmul_rn __gpu_dmul_rn
#define __ddiv_rn __gpu_ddiv_rn
#define __drcp_rn __gpu_drcp_rn
#define __dsqrt_rn __gpu_dsqrt_rn
#define __frsqrt_rn __gpu_frsqrt_rn

// HIP's is `powf`, which takes a negative base.
#define __powf __gpu_powf

// HIP's are plain casts, which are undefined out of range.
#define __float2int_rn __gpu_float2int_rn
#define __float2int_rz __gpu_float2int_rz
#define __float2int_ru __gpu_float2int_ru
#define __float2int_rd __gpu_float2int_rd
#define __float2uint_rn __gpu_float2uint_rn
#define __float2uint_rz __gpu_float2uint_rz
#define __float2uint_ru __gpu_float2uint_ru
#define __float2uint_rd __gpu_float2uint_rd
#define __float2ll_rn __gpu_float2ll_rn
#define __float2ll_rz __gpu_float2ll_rz
#define __float2ll_ru __gpu_float2ll_ru
#define __float2ll_rd __gpu_float2ll_rd
#define __float2ull_rn __gpu_float2ull_rn
#define __float2ull_rz __gpu_float2ull_rz
#define __float2ull_ru __gpu_float2ull_ru
#define __float2ull_rd __gpu_float2ull_rd
#define __double2int_rn __gpu_double2int_rn
#define __double2int_rz __gpu_double2int_rz
#define __double2int_ru __gpu_double2int_ru
#define __double2int_rd __gpu_double2int_rd
#define __double2uint_rn __gpu_double2uint_rn
#define __double2uint_rz __gpu_double2uint_rz
#define __double2uint_ru __gpu_double2uint_ru
#define __double2uint_rd __gpu_double2uint_rd
#define __double2ll_rn __gpu_double2ll_rn
#define __double2ll_rz __gpu_double2ll_rz
#define __double2ll_ru __gpu_double2ll_ru
#define __double2ll_rd __gpu_double2ll_rd
#define __double2ull_rn __gpu_double2ull_rn
#define __double2ull_rz __gpu_double2ull_rz
#define __double2ull_ru __gpu_double2ull_ru
#define __double2ull_rd __gpu_double2ull_rd

// HIP's ignore the rounding that they name.
#define __half2short_rn __gpu_half2short_rn
#define __half2short_rz __gpu_half2short_rz
#define __half2short_ru __gpu_half2short_ru
#define __half2short_rd __gpu_half2short_rd
#define __half2ushort_rn __gpu_half2ushort_rn
#define __half2ushort_rz __gpu_half2ushort_rz
#define __half2ushort_ru __gpu_half2ushort_ru
#define __half2ushort_rd __gpu_half2ushort_rd
#define __half2int_rn __gpu_half2int_rn
#define __half2int_rz __gpu_half2int_rz
#define __half2int_ru __gpu_half2int_ru
#define __half2int_rd __gpu_half2int_rd
#define __half2uint_rn __gpu_half2uint_rn
#define __half2uint_rz __gpu_half2uint_rz
#define __half2uint_ru __gpu_half2uint_ru
#define __half2uint_rd __gpu_half2uint_rd
#define __half2ll_rn __gpu_half2ll_rn
#define __half2ll_rz __gpu_half2ll_rz
#define __half2ll_ru __gpu_half2ll_ru
#define __half2ll_rd __gpu_half2ll_rd
#define __half2ull_rn __gpu_half2ull_rn
#define __half2ull_rz __gpu_half2ull_rz
#define __half2ull_ru __gpu_half2ull_ru
#define __half2ull_rd __gpu_half2ull_rd
#define __short2half_rz __gpu_short2half_rz
#define __short2half_ru __gpu_short2half_ru
#define __short2half_rd __gpu_short2half_rd
#define __ushort2half_rz __gpu_ushort2half_rz
#define __ushort2half_ru __gpu_ushort2half_ru
#define __ushort2half_rd __gpu_ushort2half_rd
#define __int2half_rz __gpu_int2half_rz
#define __int2half_ru __gpu_int2half_ru
#define __int2half_rd __gpu_int2half_rd
#define __uint2half_rz __gpu_uint2half_rz
#define __uint2half_ru __gpu_uint2half_ru
#define __uint2half_rd __gpu_uint2half_rd
#define __ll2half_rz __gpu_ll2half_rz
#define __ll2half_ru __gpu_ll2half_ru
#define __ll2half_rd __gpu_ll2half_rd
#define __ull2half_rz __gpu_ull2half_rz
#define __ull2half_ru __gpu_ull2half_ru
#define __ull2half_rd __gpu_ull2half_rd

// HIP's are wrong for a NaN or an infinity.
#define __saturatef __gpu_saturatef
#define __hadd_sat __gpu_hadd_sat
#define __hadd2_sat __gpu_hadd2_sat
#define __hsub_sat __gpu_hsub_sat
#define __hsub2_sat __gpu_hsub2_sat
#define __hmul_sat __gpu_hmul_sat
#define __hmul2_sat __gpu_hmul2_sat
#define __hfma_sat __gpu_hfma_sat
#define __hfma2_sat __gpu_hfma2_sat
#define __hne __gpu_hne
#define __hne2 __gpu_hne2
#define __hbne2 __gpu_hbne2
#define __hbequ2 __gpu_hbequ2
#define __hbneu2 __gpu_hbneu2
#define __hbltu2 __gpu_hbltu2
#define __hbleu2 __gpu_hbleu2
#define __hbgtu2 __gpu_hbgtu2
#define __hbgeu2 __gpu_hbgeu2
#define __hisinf __gpu_hisinf
#define __hisnan2 __gpu_hisnan2
