// HIP's `v *= 2` makes a vector of the 2 and looks up `*=` again, and so would find the one that the
// source has for two vectors. These are preferred to HIP's, and yield to the source's own for a scalar.
#ifdef __HIPCC_RTC__
#define __GPU_BY_SCALAR(_T, count, op) \
    template <class _S, class = char[__is_arithmetic(_S) ? 1 : -1]> \
    __device__ inline _T##count& __GPU_USERS_OPERATOR operator op(_T##count& vector, _S scalar) { \
        for (int at = 0; at < count; ++at) (&vector.x)[at] op decltype(vector.x)(scalar); \
        return vector; \
    }
#define __GPU_OF_LENGTH(...) \
    __GPU_BY_SCALAR(__VA_ARGS__, +=) __GPU_BY_SCALAR(__VA_ARGS__, -=) \
    __GPU_BY_SCALAR(__VA_ARGS__, *=) __GPU_BY_SCALAR(__VA_ARGS__, /=)
#define __GPU_SCALED(_T) __GPU_OF_LENGTH(_T, 2) __GPU_OF_LENGTH(_T, 3) __GPU_OF_LENGTH(_T, 4)
__GPU_SCALED(int) __GPU_SCALED(uint) __GPU_SCALED(float) __GPU_SCALED(double)
#endif
