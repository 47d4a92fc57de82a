
// Integers that are packed in a word, and the DPX intrinsics. Being templates, these yield to a file's own.
#ifndef __CUDACC_RTC__
#define __GPU_ON_WORDS template <int = 0> __device__ inline

// Joins a `result` for each `_Part` of the words, in which `a`, `b` and `c` are those parts.
#define __GPU_EACH_PART(_Part, result, first, second, third) { \
    unsigned word = 0; \
    for (int at = 0; at < 32; at += 8 * sizeof(_Part)) { \
        [[maybe_unused]] const int a = _Part(first >> at), b = _Part(second >> at), c = _Part(third >> at); \
        word |= (unsigned(result) & ~0u >> (32 - 8 * sizeof(_Part))) << at; \
    } \
    return word; \
}
#define __GPU_PARTS_1(name, _Part, result) __GPU_ON_WORDS unsigned name(unsigned x) __GPU_EACH_PART(_Part, result, x, 0, 0)
#define __GPU_PARTS_2(name, _Part, result) \
    __GPU_ON_WORDS unsigned name(unsigned x, unsigned y) __GPU_EACH_PART(_Part, result, x, y, 0)
#define __GPU_PARTS_3(name, _Part, result) \
    __GPU_ON_WORDS unsigned name(unsigned x, unsigned y, unsigned z) __GPU_EACH_PART(_Part, result, x, y, z)

#define __GPU_PARTS_COMPARED(name, _Part, op) \
    __GPU_PARTS_2(__vcmp##name, _Part, -(a op b)) __GPU_PARTS_2(__vset##name, _Part, a op b)

// `kind` is the end of a name, such as `s4`. A signed average rounds away from zero.
#define __GPU_PARTS_ORDERED(kind, _Part) \
    __GPU_PARTS_2(__vmax##kind, _Part, a < b ? b : a) __GPU_PARTS_2(__vmin##kind, _Part, b < a ? b : a) \
    __GPU_PARTS_2(__vavg##kind, _Part, (a + b + (a + b >= 0)) >> 1) \
    __GPU_PARTS_2(__vabsdiff##kind, _Part, a < b ? b - a : a - b) \
    __GPU_PARTS_COMPARED(lt##kind, _Part, <) __GPU_PARTS_COMPARED(le##kind, _Part, <=) \
    __GPU_PARTS_COMPARED(gt##kind, _Part, >) __GPU_PARTS_COMPARED(ge##kind, _Part, >=) \
    __GPU_ON_WORDS unsigned __vsad##kind(unsigned x, unsigned y) { \
        unsigned sum = 0; \
        for (int at = 0; at < 32; at += 8 * sizeof(_Part)) sum += __builtin_abs(_Part(x >> at) - _Part(y >> at)); \
        return sum; \
    }

// `n` parts, whose greatest signed value is `most`.
#define __GPU_PARTS(n, _Signed, _Unsigned, most) \
    __GPU_PARTS_ORDERED(s##n, _Signed) __GPU_PARTS_ORDERED(u##n, _Unsigned) \
    __GPU_PARTS_COMPARED(eq##n, _Unsigned, ==) __GPU_PARTS_COMPARED(ne##n, _Unsigned, !=) \
    __GPU_PARTS_1(__vneg##n, _Signed, -a) __GPU_PARTS_1(__vnegss##n, _Signed, min(-a, most)) \
    __GPU_PARTS_1(__vabs##n, _Signed, __builtin_abs(a)) __GPU_PARTS_1(__vabsss##n, _Signed, min(__builtin_abs(a), most)) \
    __GPU_PARTS_2(__vadd##n, _Unsigned, a + b) __GPU_PARTS_2(__vsub##n, _Unsigned, a - b) \
    __GPU_PARTS_2(__vaddss##n, _Signed, max(~most, min(a + b, most))) \
    __GPU_PARTS_2(__vsubss##n, _Signed, max(~most, min(a - b, most))) \
    __GPU_PARTS_2(__vaddus##n, _Unsigned, min(a + b, 2 * most + 1)) __GPU_PARTS_2(__vsubus##n, _Unsigned, max(a - b, 0)) \
    __GPU_PARTS_2(__vhaddu##n, _Unsigned, (a + b) >> 1)
__GPU_PARTS(2, int16_t, uint16_t, 0x7fff)
__GPU_PARTS(4, int8_t, uint8_t, 0x7f)

// A sum wraps before it is compared. A flag tells whether the first argument was chosen.
#define __GPU_DPX(pick, op, s, _T, _Part) \
    __GPU_ON_WORDS _T __vi##pick##3_##s##32(_T a, _T b, _T c) { return pick(pick(a, b), c); } \
    __GPU_ON_WORDS _T __viadd##pick##_##s##32(_T a, _T b, _T c) { return pick(_T(unsigned(a) + b), c); } \
    __GPU_ON_WORDS _T __vib##pick##_##s##32(_T a, _T b, bool* is_first) { return *is_first = a op b, pick(a, b); } \
    __GPU_PARTS_3(__vi##pick##3_##s##16x2, _Part, pick(pick(a, b), c)) \
    __GPU_PARTS_3(__viadd##pick##_##s##16x2, _Part, pick(int(_Part(a + b)), c)) \
    __GPU_ON_WORDS unsigned __vib##pick##_##s##16x2(unsigned a, unsigned b, bool* high, bool* low) { \
        *high = _Part(a >> 16) op _Part(b >> 16), *low = _Part(a) op _Part(b); \
        return __v##pick##s##2(a, b); \
    }
#define __GPU_DPX_RELU(name) \
    __GPU_ON_WORDS int name##_s32_relu(int a, int b, int c) { return max(name##_s32(a, b, c), 0); } \
    __GPU_ON_WORDS unsigned name##_s16x2_relu(unsigned a, unsigned b, unsigned c) { return __vmaxs2(name##_s16x2(a, b, c), 0); }
#define __GPU_DPX_FORMS(pick, op) \
    __GPU_DPX(pick, op, s, int, int16_t) __GPU_DPX(pick, op, u, unsigned, uint16_t) \
    __GPU_DPX_RELU(__vi##pick##3) __GPU_DPX_RELU(__viadd##pick) \
    __GPU_ON_WORDS int __vi##pick##_s32_relu(int a, int b) { return max(pick(a, b), 0); } \
    __GPU_ON_WORDS unsigned __vi##pick##_s16x2_relu(unsigned a, unsigned b) { return __vmaxs2(__v##pick##s2(a, b), 0); }
__GPU_DPX_FORMS(max, >=)
__GPU_DPX_FORMS(min, <=)
#endif
