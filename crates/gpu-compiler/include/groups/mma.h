// Matrix fragments, computed with ordinary arithmetic by each run of 32 lanes.
//
// An accumulator is cut into squares of 8 by 8, of which each lane holds two neighbours in a row, as
// on NVIDIA. A lane's part of an operand is every row or column that its sums need, so multiplying
// exchanges nothing between lanes. In a warp of 64, each half holds a whole matrix.
#ifndef __GPU_MMA_H
#define __GPU_MMA_H
#include <__gpu_lanes.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace nvcuda {
namespace wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}
enum layout_t { mem_row_major, mem_col_major };

// Rounds to ten bits of fraction, with ties away from zero.
__GPU_LANES_FUNCTION float __float_to_tf32(float value) {
    return value != value ? value : __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu);
}

// How an element is stored, and the value that it brings to a sum.
template <class _T, class _Sum, int _Depth> struct __element_of {
    using __stored = _T;
    // The `k` of the shapes that it has as an operand.
    static constexpr int __depth = _Depth;
    static __GPU_LANES_FUNCTION _Sum __value(_T x) { return x; }
};
template <class _T> struct __element;
template <> struct __element<signed char> : __element_of<signed char, int, 16> {};
template <> struct __element<unsigned char> : __element_of<unsigned char, int, 16> {};
template <> struct __element<int> : __element_of<int, long long, 0> {};
template <> struct __element<float> : __element_of<float, float, 0> {};
template <> struct __element<double> : __element_of<double, double, 4> {};
template <> struct __element<__half> : __element_of<__half, float, 16> {
    static __GPU_LANES_FUNCTION float __value(__half x) { return __half2float(x); }
};
template <> struct __element<__nv_bfloat16> : __element_of<__nv_bfloat16, float, 16> {
    static __GPU_LANES_FUNCTION float __value(__nv_bfloat16 x) { return __bfloat162float(x); }
};
template <> struct __element<precision::tf32> : __element_of<float, float, 8> {
    static __GPU_LANES_FUNCTION float __value(float x) { return __uint_as_float(__float_as_uint(x) & ~0x1fffu); }
};

// Stores a sum, as the largest finite value if it `saturates` and would overflow.
__GPU_LANES_FUNCTION float __finite(float sum, float most) { return sum != sum ? 0 : fminf(fmaxf(sum, -most), most); }
__GPU_LANES_FUNCTION void __put(float& to, float sum, bool saturates) { to = saturates ? __finite(sum, 0x1.fffffep127f) : sum; }
__GPU_LANES_FUNCTION void __put(__half& to, float sum, bool saturates) { to = __float2half(saturates ? __finite(sum, 65504) : sum); }
__GPU_LANES_FUNCTION void __put(double& to, double sum, bool) { to = sum; }
__GPU_LANES_FUNCTION void __put(int& to, long long sum, bool saturates) {
    to = int(saturates && sum != int(sum) ? (sum < 0 ? -0x80000000ll : 0x7fffffffll) : sum);
}

// The `nth` row and column that this lane's sums are in.
__GPU_LANES_FUNCTION unsigned __own_row(int nth) { return nth * 8 + __gpu::__rank_in_block() % 32 / 4; }
__GPU_LANES_FUNCTION unsigned __own_column(int nth) { return nth / 2 * 8 + __gpu::__rank_in_block() % 4 * 2 + nth % 2; }

// Where in the matrix each of a lane's elements is.
template <class _Use, int _M, int _N, int _K> struct __places;
template <int _M, int _N, int _K> struct __places<matrix_a, _M, _N, _K> {
    static constexpr int __count = _M / 8 * _K;
    static constexpr bool __is_operand = true;
    static __GPU_LANES_FUNCTION unsigned __row(int at) { return __own_row(at / _K); }
    static __GPU_LANES_FUNCTION unsigned __column(int at) { return at % _K; }
};
template <int _M, int _N, int _K> struct __places<matrix_b, _M, _N, _K> {
    static constexpr int __count = _N / 4 * _K;
    static constexpr bool __is_operand = true;
    static __GPU_LANES_FUNCTION unsigned __row(int at) { return at % _K; }
    static __GPU_LANES_FUNCTION unsigned __column(int at) { return __own_column(at / _K); }
};
template <int _M, int _N, int _K> struct __places<accumulator, _M, _N, _K> {
    static constexpr int __count = _M * _N / 32;
    static constexpr bool __is_operand = false;
    static __GPU_LANES_FUNCTION int __nth_row(int at) { return at / 2 % (_M / 8); }
    static __GPU_LANES_FUNCTION int __nth_column(int at) { return at / 2 / (_M / 8) * 2 + at % 2; }
    static __GPU_LANES_FUNCTION unsigned __row(int at) { return __own_row(__nth_row(at)); }
    static __GPU_LANES_FUNCTION unsigned __column(int at) { return __own_column(__nth_column(at)); }
};

template <class _Use, int _M, int _N, int _K, class _T, class _Layout = void> struct fragment {
    using _Places = __places<_Use, _M, _N, _K>;
    static_assert((_K == 16 && _M * _N == 256 && _M >= 8 && _N >= 8) || (_M == 16 && _N == 16 && _K == 8) ||
                      (_M == 8 && _N == 8 && _K == 4),
                  "a fragment's shape is 16x16x16, 32x8x16, 8x32x16, 16x16x8 or 8x8x4");
    static_assert(!_Places::__is_operand || __element<_T>::__depth == _K, "no fragment has this type in this shape");

    using element_type = _T;
    using storage_element_type = typename __element<_T>::__stored;
    enum { num_elements = _Places::__count, num_storage_elements = num_elements };
    storage_element_type x[num_elements];

    static __GPU_LANES_FUNCTION size_t __offset(int at, size_t stride, layout_t layout) {
        const unsigned row = _Places::__row(at), column = _Places::__column(at);
        return layout == mem_row_major ? row * stride + column : column * stride + row;
    }
    // Kernels count on the whole warp being here, and seeing what each lane has written before.
    __GPU_LANES_FUNCTION void __load(const storage_element_type* from, unsigned stride, layout_t layout) {
        __syncwarp();
#pragma unroll
        for (int at = 0; at < num_elements; ++at) x[at] = from[__offset(at, stride, layout)];
        __syncwarp();
    }
};

template <class _Use, int _M, int _N, int _K, class _T, class _Layout, class _Value>
__GPU_LANES_FUNCTION void fill_fragment(fragment<_Use, _M, _N, _K, _T, _Layout>& to, const _Value& value) {
    const auto converted = static_cast<typename __element<_T>::__stored>(value);
    for (auto& element : to.x) element = converted;
}

template <class _Use, int _M, int _N, int _K, class _T> __GPU_LANES_FUNCTION void
load_matrix_sync(fragment<_Use, _M, _N, _K, _T, row_major>& to, const typename __element<_T>::__stored* from, unsigned stride) {
    to.__load(from, stride, mem_row_major);
}
template <class _Use, int _M, int _N, int _K, class _T> __GPU_LANES_FUNCTION void
load_matrix_sync(fragment<_Use, _M, _N, _K, _T, col_major>& to, const typename __element<_T>::__stored* from, unsigned stride) {
    to.__load(from, stride, mem_col_major);
}
template <int _M, int _N, int _K, class _T> __GPU_LANES_FUNCTION void
load_matrix_sync(fragment<accumulator, _M, _N, _K, _T>& to, const typename __element<_T>::__stored* from, unsigned stride, layout_t layout) {
    to.__load(from, stride, layout);
}

template <int _M, int _N, int _K, class _T> __GPU_LANES_FUNCTION void
store_matrix_sync(typename __element<_T>::__stored* to, const fragment<accumulator, _M, _N, _K, _T>& from, unsigned stride, layout_t layout) {
    __syncwarp();
#pragma unroll
    for (int at = 0; at < _M * _N / 32; ++at) to[from.__offset(at, stride, layout)] = from.x[at];
    __syncwarp();
}

template <int _M, int _N, int _K, class _Result, class _T, class _LayoutA, class _LayoutB, class _Addend>
__GPU_LANES_FUNCTION void mma_sync(fragment<accumulator, _M, _N, _K, _Result>& result,
                                   const fragment<matrix_a, _M, _N, _K, _T, _LayoutA>& a,
                                   const fragment<matrix_b, _M, _N, _K, _T, _LayoutB>& b,
                                   const fragment<accumulator, _M, _N, _K, _Addend>& addend, bool saturates = false) {
    using _Places = __places<accumulator, _M, _N, _K>;
#pragma unroll
    for (int at = 0; at < _Places::__count; ++at) {
        const int row = _Places::__nth_row(at) * _K, column = _Places::__nth_column(at) * _K;
        auto sum = __element<_Addend>::__value(addend.x[at]);
#pragma unroll
        for (int step = 0; step < _K; ++step)
            sum += __element<_T>::__value(a.x[row + step]) * __element<_T>::__value(b.x[column + step]);
        __put(result.x[at], sum, saturates);
    }
}
}
}
#endif
