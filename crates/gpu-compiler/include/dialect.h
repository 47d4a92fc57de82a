// Precedes every source: what nvcc gives a file without being asked.
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifndef __CUDACC_RTC__
#define __ldca(address) (*(address))
#define __ldcg(address) (*(address))
#define __ldcs(address) (*(address))

// Four bytes at a time.
#define __GPU_DOT(_T, _Byte) \
    template <int = 0> __device__ inline _T __dp4a(_T a, _T b, _T sum) { \
        for (int at = 0; at < 32; at += 8) sum += (_Byte)(a >> at) * (_Byte)(b >> at); \
        return sum; \
    }
__GPU_DOT(int, signed char)
__GPU_DOT(unsigned, unsigned char)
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
