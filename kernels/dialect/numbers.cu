// Vector types, the maths library and intrinsics.
#include "table.h"

static_assert(sizeof(float3) == 12 && alignof(float2) == 8 && alignof(float4) == 16, "");
static_assert(sizeof(uchar4) == 4 && alignof(short4) == 8 && alignof(double2) == 16, "");

KERNEL vectors(const float* in, float* out) {
    const float4 v = reinterpret_cast<const float4*>(in)[COLUMN / 4];
    const float3 three = make_float3(v.w, v.z, v.y);
    const double2 wide = make_double2(v.x, v.y);
    const int2 whole = make_int2(v.x * 100, -3);
    const uchar4 bytes = make_uchar4(1, 2, 3, threadIdx.x);
    const ulonglong2 longs = make_ulonglong2(1ull << 40, 5);
    const dim3 extent(7), block(blockDim);
    Table<float>(out) << three.x << three.z << wide.y << whole.x * whole.y << bytes.y + bytes.w
        << (longs.x >> longs.y) << extent.x + extent.y + extent.z << block.x;
}

// Inputs lie between 0.1 and 0.9. F names a function of the precision under test.
#define MATHS(x) \
    F(sqrt)(x) << F(rsqrt)(x) << F(cbrt)(x) << F(rcbrt)(x) << F(exp)(x) << F(exp2)(x) << F(exp10)(x) \
    << F(expm1)(x) << F(log)(x) << F(log2)(x) << F(log10)(x) << F(log1p)(x) << F(pow)(x, x + 1) \
    << F(sin)(x) << F(cos)(x) << F(tan)(x) << F(asin)(x) << F(acos)(x) << F(atan2)(x, 1 - x) \
    << F(sinh)(x) << F(cosh)(x) << F(tanh)(x) << F(asinh)(x) << F(atanh)(x) << F(sinpi)(x) \
    << F(cospi)(x) << F(hypot)(x, x + 1) << F(norm3d)(x, x, x) << F(erf)(x) << F(erfc)(x) \
    << F(erfcx)(x) << F(normcdf)(x) << F(erf)(F(erfinv)(x)) << F(erfc)(F(erfcinv)(x)) \
    << F(normcdf)(F(normcdfinv)(x)) << F(floor)(x * 8) << F(ceil)(x * 8) << F(trunc)(x * -8) \
    << F(round)(x * 8) << F(rint)(x * 8) << F(fmod)(x * 8, 2) << F(fabs)(-x) << F(copysign)(x, -x) \
    << F(fma)(x, x, x) << F(fmin)(x, 1 - x) << F(fmax)(x, x * NAN) << F(ldexp)(x, 3) << min(x, 1 - x) \
    << max(x, 1 - x) << bool(isnan(x + NAN)) + 2 * bool(isinf(x + INFINITY)) + 4 * bool(isfinite(x))

#define F(name) name##f
KERNEL maths_float(const float* in, float* out) { Table<float>(out) << MATHS(in[COLUMN]); }
#undef F
#define F(name) name
KERNEL maths_double(const double* in, double* out) { Table<double>(out) << MATHS(in[COLUMN]); }

KERNEL fast_maths(const float* in, float* out) {
    const float x = in[COLUMN];
    float sine, cosine;
    __sincosf(x, &sine, &cosine);
    Table<float>(out) << __expf(x) << __exp10f(x) << __logf(x) << __log2f(x) << __log10f(x) << __sinf(x)
        << __cosf(x) << __tanf(x) << sine - cosine << __powf(x, 1.5f) << __fdividef(1, x)
        << __saturatef(4 * x - 1) << __fadd_rn(x, 1) << __fmul_rn(x, 3) << __fdiv_rn(x, 3)
        << __fmaf_rn(x, x, 1) << __frcp_rn(x) << __fsqrt_rn(x) << __frsqrt_rn(x) << __ldg(in + COLUMN);
}

KERNEL bits(const unsigned long long* in, unsigned long long* out) {
    const unsigned long long x = in[COLUMN];
    const unsigned low = x, high = x >> 32;
    const float quarters = int(low % 64) / 4.0f - 8;
    Table<unsigned long long>(out) << __popc(low) << __popcll(x) << __clz(low) << __clzll(x)
        << __ffs(int(low)) << __ffsll((long long)x) << __brev(low) << __brevll(x)
        << __byte_perm(low, high, 0x1670) << __funnelshift_l(low, high, 5) << __funnelshift_r(low, high, 5)
        << __umulhi(low, high) << __mulhi(low, high) << __umul64hi(x, x) << __umul24(low, high)
        << __usad(low >> 1, high >> 1, 1) << __dp4a(int(low), int(high), 7) << __vsubss4(low, high)
        << min(x, low) << max(int(low), int(high)) << abs(int(low) / 2)
        << __float_as_uint(quarters) << __float_as_int(__int_as_float(low >> 2))
        << __double_as_longlong(quarters) << __float2int_rn(quarters) << __float2int_rz(quarters)
        << __float2int_ru(quarters) << __float2int_rd(quarters);
}
