// <cuda/functional>: the two operators that CUB 3 takes in place of `cub::Max` and `cub::Min`.
#ifndef __GPU_CUDA_FUNCTIONAL_H
#define __GPU_CUDA_FUNCTIONAL_H
#include <cuda/std/functional>

#define __GPU_CHOOSING_OBJECT(name, chosen) \
    template <class _T = void> struct name { \
        __host__ __device__ constexpr _T operator()(const _T& a, const _T& b) const { return chosen; } \
    }; \
    template <> struct name<void> { \
        template <class _A, class _B> \
        __host__ __device__ constexpr auto operator()(const _A& a, const _B& b) const { return chosen; } \
    };
namespace cuda {
__GPU_CHOOSING_OBJECT(maximum, a < b ? b : a)
__GPU_CHOOSING_OBJECT(minimum, a < b ? a : b)
}
#endif
