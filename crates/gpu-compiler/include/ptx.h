// What translated PTX calls, on AMD and the CPU. It precedes a source that has any. See src/ptx.
#include <__gpu_float16.h>
#include <__gpu_lanes.h>
#define __GPU_PTX __device__ inline __attribute__((always_inline))
#define __GPU_PTX_TYPED template <class _T> __GPU_PTX

// A register is an unsigned integer, whose low bits each instruction takes as its own type.
typedef unsigned char __ptx_u8;
typedef unsigned short __ptx_u16;
typedef unsigned __ptx_u32;
typedef unsigned long long __ptx_u64;
typedef signed char __ptx_s8;
typedef short __ptx_s16;
typedef int __ptx_s32;
typedef long long __ptx_s64;
typedef float __ptx_f32;
typedef double __ptx_f64;

template <class _To, class _From> __GPU_PTX _To __ptx_as(const _From& from) {
    _To to{};
    __builtin_memcpy((void*)&to, (const void*)&from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}
// Operands of the statement may be volatile.
template <class _To, class _T> __GPU_PTX _To __ptx_get(_T& operand) { return __ptx_as<_To>(operand); }
template <class _To, class _T> __GPU_PTX _To __ptx_get(volatile _T& operand) { return __ptx_as<_To>(_T(operand)); }
__GPU_PTX_TYPED void __ptx_set(_T& operand, __ptx_u64 bits) { operand = __ptx_as<_T>(bits); }
__GPU_PTX_TYPED void __ptx_set(volatile _T& operand, __ptx_u64 bits) { operand = __ptx_as<_T>(bits); }

// Floats of 16 bits. They are not the dialect's, whose names a source with PTX often takes for itself.
#define __GPU_PTX_NARROW(_T, exponent, narrowed, widened) \
    struct _T { \
        static constexpr __ptx_u16 __infinity = exponent; \
        __ptx_u16 __bits; \
        _T() = default; \
        __GPU_PTX explicit _T(float x) : __bits(narrowed) {} \
        __GPU_PTX operator float() const { return widened; } \
    }; \
    __GPU_PTX _T __ptx_flush(_T x) { return __ptx_as<_T>(x.__bits & (x.__bits & exponent ? 0xffff : 0x8000)); }
#ifdef __GPU_CPU__
__GPU_PTX_NARROW(__ptx_f16, 0x7c00, __gpu::__half_bits(x), __gpu::__half_value(__bits))
#else
__GPU_PTX_NARROW(__ptx_f16, 0x7c00, __ptx_as<__ptx_u16>(_Float16(x)), __ptx_as<_Float16>(__bits))
#endif
__GPU_PTX_NARROW(__ptx_bf16, 0x7f80, __gpu::__bfloat16_bits(x), __gpu::__bfloat16_value(__bits))

// Integers. Sums and products are formed without a sign, so that they wrap.
__GPU_PTX_TYPED __ptx_u64 __ptx_unsigned(_T x) { return __ptx_as<__ptx_u64>(x); }
__GPU_PTX_TYPED _T __ptx_high(_T a, _T b) {
    if (sizeof(_T) == 8) return _T(-1) < 0 ? _T(__mul64hi(a, b)) : _T(__umul64hi(a, b));
    return __ptx_u64(a) * __ptx_u64(b) >> 8 * sizeof(_T) % 64;
}
// PTX leaves the result of a division by zero open, but it must not fault.
__GPU_PTX_TYPED _T __ptx_quotient(_T a, _T b) { return b == 0 ? _T(-1) : b < 0 && b == _T(-1) ? _T(0 - __ptx_u64(a)) : _T(a / b); }
__GPU_PTX_TYPED _T __ptx_remainder(_T a, _T b) { return a - __ptx_u64(__ptx_quotient(a, b)) * b; }
template <int _Bits, bool _IsSigned, class _T> __GPU_PTX __ptx_u64 __ptx_clamp(_T x) {
    constexpr __ptx_u64 highest = ~0ull >> (64 - _Bits + _IsSigned);
    constexpr __ptx_s64 lowest = _IsSigned ? ~highest : 0;
    if (x < 0) return __ptx_s64(x) < lowest ? lowest : __ptx_s64(x);
    return __ptx_u64(x) > highest ? highest : __ptx_u64(x);
}
template <int _Bits, bool _IsSigned> __GPU_PTX unsigned __ptx_pack(int a, int b, __ptx_u64 rest) {
    constexpr unsigned mask = (1u << _Bits) - 1;
    return (rest << _Bits | (__ptx_clamp<_Bits, _IsSigned>(a) & mask)) << _Bits | (__ptx_clamp<_Bits, _IsSigned>(b) & mask);
}

__GPU_PTX_TYPED _T __ptx_left(_T x, unsigned by) { return by < 8 * sizeof x ? __ptx_u64(x) << by : 0; }
__GPU_PTX_TYPED _T __ptx_right(_T x, unsigned by) { return by < 8 * sizeof x ? x >> by : x < 0 ? -1 : 0; }
__GPU_PTX_TYPED _T __ptx_extract(_T x, __ptx_u8 start, __ptx_u8 length) {
    const unsigned spare = length < 8 * sizeof x ? 8 * sizeof x - length : 0;
    return __ptx_right(__ptx_left(__ptx_right(x, start), spare), spare);
}
__GPU_PTX_TYPED _T __ptx_insert(_T field, _T x, __ptx_u8 start, __ptx_u8 length) {
    const _T mask = __ptx_left(_T(__ptx_left(_T(1), length) - 1), start);
    return (x & ~mask) | (__ptx_left(field, start) & mask);
}
__GPU_PTX_TYPED unsigned __ptx_top_bit(_T x, bool as_shift) {
    const int top = 63 - __clzll(x < 0 ? ~x : x);
    return as_shift && top >= 0 ? 8 * sizeof x - 1 - top : top;
}

// Each bit of `table` is the result for one combination of the inputs. A constant table folds away.
__GPU_PTX unsigned __ptx_choose(unsigned by, unsigned one, unsigned zero) { return (by & one) | (~by & zero); }
__GPU_PTX unsigned __ptx_logic(unsigned c, unsigned table) { return __ptx_choose(c, -(table >> 1 & 1), -(table & 1)); }
__GPU_PTX unsigned __ptx_logic(unsigned b, unsigned c, unsigned table) {
    return __ptx_choose(b, __ptx_logic(c, table >> 2), __ptx_logic(c, table));
}
__GPU_PTX unsigned __ptx_logic(unsigned a, unsigned b, unsigned c, unsigned table) {
    return __ptx_choose(a, __ptx_logic(b, c, table >> 4), __ptx_logic(b, c, table));
}

// A digit of `selector` whose top bit is set asks for its byte's sign in all eight bits.
__GPU_PTX unsigned __ptx_permute(unsigned low, unsigned high, unsigned selector) {
    unsigned picked = 0;
    for (int at = 0; at < 4; ++at) {
        const unsigned digit = selector >> 4 * at;
        const __ptx_s8 byte = (digit & 4 ? high : low) >> 8 * (digit & 3);
        picked |= unsigned(__ptx_u8(digit & 8 ? byte >> 7 : byte)) << 8 * at;
    }
    return picked;
}
// A mode is four selectors, of which `which` picks one.
__GPU_PTX unsigned __ptx_permute(unsigned low, unsigned high, unsigned which, __ptx_u64 mode) {
    return __ptx_permute(low, high, unsigned(mode >> 16 * (which & 3)));
}

// Adds to `sum` the products of the parts of `a`, which have `_Bits` each, with the low bytes of `b`.
template <int _Bits, class _A, class _B> __GPU_PTX unsigned __ptx_dot(_A a, _B b, unsigned sum) {
    for (int at = 0; at < 32 / _Bits; ++at) sum += unsigned(__ptx_extract(a, _Bits * at, _Bits)) * __ptx_extract(b, 8 * at, 8);
    return sum;
}

// Floats. Those of 16 bits are computed in `float`, which float16.h shows to be enough.
__GPU_PTX float __ptx_flush(float x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
__GPU_PTX double __ptx_flush(double x) { return __builtin_fabs(x) < 0x1p-1022 ? __builtin_copysign(0, x) : x; }
__GPU_PTX_TYPED _T __ptx_sat(_T x) { return x > 0 ? (x < 1 ? x : _T(1)) : _T(0); }
__GPU_PTX_TYPED _T __ptx_relu(_T x) { return x < 0 ? _T(0) : x; }
__GPU_PTX_TYPED _T __ptx_satfinite(_T x) { return __ptx_as<_T>(x.__bits - ((x.__bits & 0x7fff) == _T::__infinity)); }
__GPU_PTX_TYPED _T __ptx_sum(_T a, _T b) { __GPU_UNFUSED return _T(a + b); }
__GPU_PTX_TYPED _T __ptx_difference(_T a, _T b) { __GPU_UNFUSED return _T(a - b); }
__GPU_PTX_TYPED _T __ptx_product(_T a, _T b) { __GPU_UNFUSED return _T(a * b); }
__GPU_PTX_TYPED _T __ptx_fma(_T a, _T b, _T c) { return _T(__gpu::__sticky_fma(a, b, c)); }
__GPU_PTX float __ptx_fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__GPU_PTX double __ptx_fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
#ifndef __GPU_CPU__
__GPU_PTX __ptx_f16 __ptx_fma(__ptx_f16 a, __ptx_f16 b, __ptx_f16 c) {
    return __ptx_as<__ptx_f16>(__builtin_fmaf16(__ptx_as<_Float16>(a), __ptx_as<_Float16>(b), __ptx_as<_Float16>(c)));
}
#endif
__GPU_PTX_TYPED _T __ptx_with_sign(_T x, bool is_negative) {
    constexpr __ptx_u64 sign = 1ull << (8 * sizeof x - 1);
    return __ptx_as<_T>(is_negative ? __ptx_unsigned(x) | sign : __ptx_unsigned(x) & ~sign);
}
__GPU_PTX_TYPED bool __ptx_has_sign(_T x) { return __ptx_unsigned(x) >> (8 * sizeof x - 1); }
// -0 is less than +0, and a NaN yields to a number.
__GPU_PTX_TYPED _T __ptx_least(_T a, _T b) { return a < b || b != b || (a == b && __ptx_has_sign(a)) ? a : b; }
__GPU_PTX_TYPED _T __ptx_greatest(_T a, _T b) { return a > b || b != b || (a == b && __ptx_has_sign(b)) ? a : b; }

// Rounds to 16 bits: up if `direction` is positive, down if it is negative, and otherwise towards zero.
__GPU_PTX_TYPED _T __ptx_directed(float x, int direction) {
    const _T nearest(x), inner = __ptx_as<_T>(nearest.__bits - (__builtin_fabsf(nearest) > __builtin_fabsf(x)));
    return __ptx_as<_T>(inner.__bits + (direction > 0 ? inner < x : direction < 0 && inner > x));
}
// Ties go away from zero.
__GPU_PTX unsigned __ptx_tf32(float x) { return x == x ? (__ptx_as<unsigned>(x) + 0x1000) & ~0x1fffu : 0x7fffe000; }

// Addresses. One in shared memory fits in 32 bits, and any other is the same as a pointer.
#ifdef __GPU_CPU__
// A module's shared variables and this one lie in one run of thread-local memory, which is far shorter
// than the distance taken here. The mask keeps every address's alignment.
__GPU_PTX size_t __ptx_shared_base() { return (size_t(&__gpu::current) & ~size_t(0xfffff)) - (1u << 30); }
__GPU_PTX size_t __ptx_to_shared(size_t pointer) { return pointer - __ptx_shared_base(); }
// A whole pointer, which NVIDIA's GPUs and AMD's happen to accept, works here too.
__GPU_PTX char* __ptx_shared(size_t address) { return (char*)(address >> 32 ? address : address + __ptx_shared_base()); }
__GPU_PTX char* __ptx_global(size_t address) { return (char*)address; }
// A misaligned vector access would crash the process, so none is promised to be aligned.
#define __GPU_PTX_ALIGNED(pointer, bytes) (pointer)
#else
typedef __attribute__((address_space(3))) char* __ptx_shared_pointer;
__GPU_PTX size_t __ptx_to_shared(size_t pointer) { return unsigned(size_t((__ptx_shared_pointer)(char*)pointer)); }
__GPU_PTX char* __ptx_shared(size_t address) { return (char*)(__ptx_shared_pointer)address; }
__GPU_PTX char* __ptx_global(size_t address) { return (char*)(__attribute__((address_space(1))) char*)address; }
#define __GPU_PTX_ALIGNED(pointer, bytes) __builtin_assume_aligned(pointer, bytes)
#endif
__GPU_PTX char* __ptx_generic(size_t address) { return (char*)address; }

// Being templates, these yield to a source's own.
#define __GPU_PTX_SPACE(space, to, from) \
    template <int = 0> __GPU_PTX size_t __cvta_generic_to_##space(const void* pointer) { return to(size_t(pointer)); } \
    template <int = 0> __GPU_PTX void* __cvta_##space##_to_generic(size_t address) { return from(address); }
__GPU_PTX_SPACE(shared, __ptx_to_shared, __ptx_shared)
__GPU_PTX_SPACE(global, size_t, __ptx_global)
__GPU_PTX_SPACE(constant, size_t, __ptx_generic)
__GPU_PTX_SPACE(local, size_t, __ptx_generic)

// An access that other threads may watch is atomic for each element.
template <class _T, int _Count> struct __ptx_vector {
    _T __at[_Count];

    __GPU_PTX void __load(const char* from) { __builtin_memcpy(__at, __GPU_PTX_ALIGNED(from, sizeof __at), sizeof __at); }
    __GPU_PTX void __store(char* to) const { __builtin_memcpy(__GPU_PTX_ALIGNED(to, sizeof __at), __at, sizeof __at); }
    __GPU_PTX void __load_watched(const char* from) {
        for (int at = 0; at < _Count; ++at) __at[at] = __atomic_load_n((const _T*)from + at, __ATOMIC_RELAXED);
    }
    __GPU_PTX void __store_watched(char* to) const {
        for (int at = 0; at < _Count; ++at) __atomic_store_n((_T*)to + at, __at[at], __ATOMIC_RELAXED);
    }
};

// The copy is made at once, which is one of the moments that PTX allows. Zeros follow the bytes that are `read`.
template <unsigned _Bytes> __GPU_PTX void __ptx_copy(char* to, const char* from, unsigned read) {
    __ptx_vector<unsigned, _Bytes / 4> words{};
    if (read >= _Bytes) words.__load(from);
    words.__store(to);
    for (unsigned at = 0; read < _Bytes && at < read; ++at) to[at] = from[at];
}
__GPU_PTX void __ptx_copy(char* to, const char* from, unsigned bytes, unsigned read) {
    bytes == 16 ? __ptx_copy<16>(to, from, read) : bytes == 8 ? __ptx_copy<8>(to, from, read) : __ptx_copy<4>(to, from, read);
}

// Adds one or two floats of 16 bits, as `_Word` holds.
template <class _T, class _Word> __GPU_PTX _Word __ptx_add_atomically(_Word* address, _Word value) {
    return __gpu::__update_part(address, [=](_Word old) {
        const auto sum = [=](int at) { return __ptx_unsigned(__ptx_sum(__ptx_as<_T>(old >> at), __ptx_as<_T>(value >> at))); };
        return _Word(sum(0) | sum(16) << 16);
    });
}

// The lanes below the caller's, with `more` lanes after them.
__GPU_PTX __ptx_u64 __ptx_lanes_below(unsigned more) { return __gpu::__lowest_lanes(__gpu::__lane_in_warp() + more); }

// PTX numbers lanes with five bits, so a shuffle stays in its half of a wider warp.
struct __ptx_shuffle {
    int __source;
    bool __is_valid;

    __GPU_PTX __ptx_shuffle(char mode, unsigned which, unsigned limits) {
        const int own = __gpu::__lane_in_warp() % 32, step = which % 32, segment = limits >> 8 & 31;
        const int bound = (own & segment) | (limits & 31 & ~segment);
        const int source = mode == 'u' ? own - step
                         : mode == 'd' ? own + step
                         : mode == 'b' ? own ^ step
                                       : (own & segment) | (step & ~segment);
        __is_valid = mode == 'u' ? source >= bound : source <= bound;
        __source = __is_valid ? source : own;
    }
    __GPU_PTX unsigned operator()(unsigned lanes, unsigned value) const { return __shfl_sync(lanes, value, __source, 32); }
};
