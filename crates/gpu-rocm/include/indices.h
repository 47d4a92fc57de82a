
// CUDA's `uint3` and `dim3` convert to each other. HIP's do not, and its indices become only a `dim3`.
namespace __gpu {
template <class _Builtin> struct __index : _Builtin {
    __device__ operator uint3() const { return uint3(this->x, this->y, this->z); }
};
struct __copied_index : uint3 {
    __device__ __copied_index(uint3 index) : uint3(index) {}
    __device__ __copied_index(dim3 size) : uint3(size.x, size.y, size.z) {}
    __device__ operator dim3() const { return dim3(x, y, z); }
};
template <class _Builtin> __device__ inline __copied_index __copy_of(const __index<_Builtin>& index) {
    return uint3(index.x, index.y, index.z);
}
}
// Like HIP's own, these hold nothing, so they need no definition.
#define __GPU_INDEX(name) extern const __device__ __attribute__((weak)) __gpu::__index<__hip_builtin_##name##_t> __gpu_##name;
__GPU_INDEX(threadIdx)
__GPU_INDEX(blockIdx)
__GPU_INDEX(blockDim)
__GPU_INDEX(gridDim)
#define threadIdx __gpu_threadIdx
#define blockIdx __gpu_blockIdx
#define blockDim __gpu_blockDim
#define gridDim __gpu_gridDim
