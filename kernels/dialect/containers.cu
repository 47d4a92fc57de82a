// Arrays, spans, tuples and operators as objects, from both `std` and `cuda::std`.
#include <array>
#include <functional>
#include <tuple>

#include <cuda/functional>
#include <cuda/std/array>
#include <cuda/std/cassert>
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#include <cuda/std/functional>
#include <cuda/std/span>
#include <cuda/std/tuple>

#include "table.h"

#define CONTAINER_KERNELS(name, lib) \
    KERNEL name##_arrays(const lib::array<int, 4>* in, int* out) { \
        static_assert(sizeof(*in) == 16 && lib::tuple_size<lib::array<int, 4>>::value == 4, ""); \
        constexpr lib::array<int, 3> primes = {2, 3, 5}; \
        static_assert(primes[2] == 5 && primes.size() == 3 && lib::array<int, 0>{}.empty(), ""); \
        __shared__ lib::array<lib::array<int, 2>, 128> shared; \
        lib::array<int, 4> a = in[COLUMN], b = in[COLUMN ^ 1], filled; \
        const auto [first, second, third, fourth] = a; \
        const lib::array deduced{second, third}; \
        shared[threadIdx.x] = deduced; \
        __syncthreads(); \
        int sum = 0; \
        for (int x : a) sum += x; \
        filled.fill(fourth); \
        Table<int> table(out); \
        table << sum << a.front() << a.back() << a.at(first & 3) << lib::get<2>(a) << *(a.end() - 3) << a.data()[2] \
            << lib::size(a) << filled[1] << shared[threadIdx.x ^ 1][1] << (a == b) << (a < b) << (a >= b); \
        a.swap(b); \
        table << a[0]; \
    } \
    __device__ lib::tuple<int, float> name##_split(int x) { return {x / 4, x % 4 * 0.5f}; } \
    KERNEL name##_tuples(const lib::array<int, 4>* in, int* out) { \
        int a = in[COLUMN][0], b = in[COLUMN][1], c = in[COLUMN][2]; \
        const auto [quotient, rest] = name##_split(a); \
        lib::tuple<long long, double> wider = name##_split(b); \
        lib::get<0>(wider) += 10; \
        const auto all = lib::tuple_cat(lib::make_tuple(a, b), lib::tuple<>(), lib::tuple(short(c))); \
        static_assert(lib::is_same_v<lib::tuple_element_t<2, decltype(all)>, const short>, ""); \
        Table<int> table(out); \
        table << quotient << 2 * rest << lib::get<long long>(wider) << lib::get<1>(lib::tuple<int, int>()) \
            << lib::apply([](int x, int y, int z) { return 100 * x + 10 * y + z; }, all) \
            << (lib::tie(a, b) < lib::tie(b, c)) << (lib::make_tuple(a, b) == lib::forward_as_tuple(b, c)); \
        lib::tie(a, lib::ignore, b) = lib::make_tuple(b, 0, c); \
        table << a << b; \
    } \
    KERNEL name##_operators(const lib::array<int, 4>* in, int* out) { \
        const int a = in[COLUMN][0], b = in[COLUMN][1] + 1; \
        Table<int>(out) << lib::plus<int>()(a, b) << lib::minus<>()(a, b) << 2 * lib::multiplies<>()(a, 0.5f) \
            << lib::divides<int>()(a, b) << lib::modulus<>()(a, b) << lib::negate<>()(a) << lib::bit_xor<int>()(a, b) \
            << lib::less<>()(a, b) << lib::greater_equal<int>()(a, b) << lib::logical_not<>()(a) \
            << cuda::maximum<>()(a, b) << cuda::minimum<int>()(a, b); \
    }
CONTAINER_KERNELS(standard, std)
CONTAINER_KERNELS(libcu, cuda::std)

__device__ int digits(cuda::std::span<const int> all) {
    int number = 0;
    for (int digit : all) number = 10 * number + digit;
    return number;
}

KERNEL spans(const cuda::std::array<int, 4>* in, int* out) {
    cuda::std::array<int, 4> own = in[COLUMN];
    const int plain[2] = {own[3], own[0]};
    const cuda::std::span fixed(own);
    const cuda::std::span<int> any(own.data(), 3);
    static_assert(sizeof fixed == 8 && sizeof any == 16 && decltype(fixed.subspan<1>())::extent == 3, "");
    Table<int> table(out);
    table << digits(in[COLUMN]) << digits(plain) << digits(any) << digits(any.subspan(1)) << digits(fixed.last<2>())
        << digits(fixed.first(1)) << digits({}) << any.size_bytes();
    any.back() = 9;
    table << own[2];
}
