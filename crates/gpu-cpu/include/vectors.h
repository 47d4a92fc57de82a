// Vector types, with CUDA's sizes and alignments.
#define __GPU_VECTORS(name, T) \
    struct name##1 { T x; }; \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
    struct name##3 { T x, y, z; }; \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##1 make_##name##1(T x) { return {x}; } \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__GPU_VECTORS(char, signed char)
__GPU_VECTORS(uchar, unsigned char)
__GPU_VECTORS(short, short)
__GPU_VECTORS(ushort, unsigned short)
__GPU_VECTORS(int, int)
__GPU_VECTORS(uint, unsigned)
__GPU_VECTORS(long, long)
__GPU_VECTORS(ulong, unsigned long)
__GPU_VECTORS(longlong, long long)
__GPU_VECTORS(ulonglong, unsigned long long)
__GPU_VECTORS(float, float)
__GPU_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    template <class T, class = char[__is_same(T, uint3) ? 1 : -1]> constexpr dim3(T v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
