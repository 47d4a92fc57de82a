// Precedes a source whose kernels are guarded. guards.rs defines __GPU_SKIPPED, as labels of a switch.
#ifdef __CUDACC_RTC__
__device__
#endif
constexpr bool __gpu_is_skipped(const char* __name) {
    const unsigned long long __start = 0xcbf29ce484222325ull;
    unsigned long long __hash = __start;
    // NVRTC's `__func__` starts with the namespaces.
    for (; *__name; ++__name) __hash = *__name == ':' ? __start : (__hash ^ (unsigned char)*__name) * 0x100000001b3ull;
    switch (__hash) { __GPU_SKIPPED return true; }
    return false;
}
#define __GPU_GUARD constexpr bool __gpu_skips = __gpu_is_skipped(__func__); if (__gpu_skips) return;
