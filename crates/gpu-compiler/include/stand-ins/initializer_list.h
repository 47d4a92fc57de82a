// <initializer_list>, laid out as compilers expect it. NVRTC has its own.
#if !defined(__GPU_INITIALIZER_LIST_H) && !defined(__CUDACC_RTC__)
#define __GPU_INITIALIZER_LIST_H
namespace std {
template <class _T> class initializer_list {
    const _T* __first = nullptr;
    size_t __count = 0;

public:
    using value_type = _T;
    __host__ __device__ constexpr size_t size() const { return __count; }
    __host__ __device__ constexpr const _T* begin() const { return __first; }
    __host__ __device__ constexpr const _T* end() const { return __first + __count; }
    __host__ __device__ constexpr initializer_list() {}
};
}
#endif
