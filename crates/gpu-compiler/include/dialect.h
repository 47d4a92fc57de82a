// Precedes every source: what nvcc gives a file without being asked.
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

// Integers of different types compare in their common type. NVRTC finds most such calls ambiguous,
// and hiprtc goes through double. Being templates, these yield to a compiler's own.
#ifndef __GPU_CPU__
#define __GPU_EXTREMES(_A, _B) \
    template <int = 0> __device__ inline decltype(_A() + _B()) min(_A a, _B b) { return b + _A() < a + _B() ? b : a; } \
    template <int = 0> __device__ inline decltype(_A() + _B()) max(_A a, _B b) { return a + _B() < b + _A() ? b : a; }
#define __GPU_MIXED(_A, _B) __GPU_EXTREMES(_A, _B) __GPU_EXTREMES(_B, _A)
#define __GPU_WITH_NARROW(_A) __GPU_MIXED(_A, int) __GPU_MIXED(_A, unsigned)
__GPU_MIXED(int, unsigned)
__GPU_WITH_NARROW(long)
__GPU_WITH_NARROW(size_t)
__GPU_WITH_NARROW(int64_t)
__GPU_WITH_NARROW(uint64_t)
__GPU_MIXED(long, int64_t)
__GPU_MIXED(size_t, int64_t)
__GPU_MIXED(size_t, uint64_t)
#endif

#ifndef __CUDACC_RTC__
#define __ldca(address) (*(address))
#define __ldcg(address) (*(address))
#define __ldcs(address) (*(address))

// Four bytes at a time.
#define __GPU_BYTEWISE(name, _Byte, result) \
    template <int = 0> __device__ inline unsigned name(unsigned left, unsigned right) { \
        unsigned bytes = 0; \
        for (int at = 0; at < 32; at += 8) { \
            const int a = (_Byte)(left >> at), b = (_Byte)(right >> at); \
            bytes |= unsigned((result) & 0xff) << at; \
        } \
        return bytes; \
    }
__GPU_BYTEWISE(__vadd4, unsigned char, a + b)
__GPU_BYTEWISE(__vsub4, unsigned char, a - b)
__GPU_BYTEWISE(__vaddss4, signed char, max(-128, min(a + b, 127)))
__GPU_BYTEWISE(__vsubss4, signed char, max(-128, min(a - b, 127)))
__GPU_BYTEWISE(__vcmpeq4, unsigned char, -(a == b))
__GPU_BYTEWISE(__vcmpne4, unsigned char, -(a != b))
#endif

#ifndef __CUDACC_RTC__
#define __GPU_DOT(_T, _Byte, types) \
    __device__ inline _T __gpu_dp4a(_T a, _T b, _T sum) { \
        for (int at = 0; at < 32; at += 8) sum += (_Byte)(a >> at) * (_Byte)(b >> at); \
        return sum; \
    }
#elif __CUDACC_VER_MAJOR__ < 13 && __CUDA_ARCH__ >= 610
// Some of these releases declare the intrinsic without defining it.
#define __GPU_DOT(_T, _Byte, types) \
    __device__ inline _T __gpu_dp4a(_T a, _T b, _T sum) { \
        asm("dp4a." types " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b)); \
        return sum; \
    }
#endif
#ifdef __GPU_DOT
__GPU_DOT(int, signed char, "s32.s32")
__GPU_DOT(unsigned, unsigned char, "u32.u32")
#define __dp4a __gpu_dp4a
#endif
