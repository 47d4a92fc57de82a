// Philox4x32-10, and the distributions that are made from it.
//
// Vendors' logarithms and sines differ in their last bits, and compilers fuse operations as they like. So
// everything here is made of operations that are rounded correctly, one at a time, on every target.

struct Place { uint64_t seed, sequence, offset; };
template <class T> struct Values { T at[16 / sizeof(T)]; };

__device__ Values<uint32_t> philox(Place place, uint64_t index) {
    const uint64_t low = place.offset + index;
    Values<uint32_t> x{{uint32_t(low), uint32_t(low >> 32), uint32_t(place.sequence), uint32_t(place.sequence >> 32)}};
    uint32_t key[2] = {uint32_t(place.seed), uint32_t(place.seed >> 32)};
    for (int turn = 0; turn < 10; ++turn) {
        const uint64_t first = 0xd2511f53ull * x.at[0], second = 0xcd9e8d57ull * x.at[2];
        x = {{uint32_t(second >> 32) ^ x.at[1] ^ key[0], uint32_t(second), uint32_t(first >> 32) ^ x.at[3] ^ key[1], uint32_t(first)}};
        key[0] += 0x9e3779b9, key[1] += 0xbb67ae85;
    }
    return x;
}

// `make` turns one counter's words into its elements.
template <class T, class Make> __device__ void fill(T* out, size_t len, Place place, Make make) {
    constexpr int COUNT = 16 / sizeof(T);
    for (size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x; index * COUNT < len; index += size_t(gridDim.x) * blockDim.x) {
        const Values<T> values = make(philox(place, index));
#pragma unroll
        for (int at = 0; at < COUNT; ++at) {
            if (index * COUNT + at < len) out[index * COUNT + at] = values.at[at];
        }
    }
}

#define ROUNDED(T, letter) \
    __device__ T plus(T a, T b) { return __##letter##add_rn(a, b); } \
    __device__ T times(T a, T b) { return __##letter##mul_rn(a, b); } \
    __device__ T over(T a, T b) { return __##letter##div_rn(a, b); } \
    __device__ T root(T a) { return __##letter##sqrt_rn(a); }
ROUNDED(float, f)
ROUNDED(double, d)

// A number from 0 up to 1, made of the top bits of one word, or of two with the low one first.
__device__ float fraction(const Values<uint32_t>& words, int at, float) { return times(float(words.at[at] >> 8), 0x1p-24f); }
__device__ double fraction(const Values<uint32_t>& words, int at, double) {
    return times(double((uint64_t(words.at[2 * at + 1]) << 32 | words.at[2 * at]) >> 11), 0x1p-53);
}

// Enough terms of each series below for the type's precision.
template <class T> constexpr int TERMS = sizeof(T) == 4 ? 5 : 11;

// For 0 < x <= 1. With m near 1, log(m) = 2 (s + s^3 / 3 + ...), where s = (m - 1) / (m + 1).
template <class T> __device__ T logarithm(T x) {
    int exponent;
    T m = frexp(x, &exponent), series = 0;
    if (m < T(0.7071067811865476)) m = plus(m, m), --exponent;
    const T s = over(plus(m, T(-1)), plus(m, T(1))), square = times(s, s);
#pragma unroll
    for (int term = TERMS<T> - 1; term >= 0; --term) series = fma(series, square, T(2.0 / (2 * term + 1)));
    return fma(T(exponent), T(0.6931471805599453), times(s, series));
}

// The cosine and the sine of `turns` whole turns, by Taylor's series around the nearest quarter.
template <class T> __device__ void circle(T turns, T& x, T& y) {
    const T quarters = times(turns, T(4)), nearest = rint(quarters);
    const T angle = times(plus(quarters, -nearest), T(1.5707963267948966)), square = times(angle, -angle);
    T cosine = 1, sine = 1;
#pragma unroll
    for (int term = TERMS<T>; term > 0; --term) {
        cosine = fma(times(square, T(1.0 / (2 * term * (2 * term - 1)))), cosine, T(1));
        sine = fma(times(square, T(1.0 / (2 * term * (2 * term + 1)))), sine, T(1));
    }
    sine = times(sine, angle);
    const int quarter = int(nearest);
    x = quarter & 1 ? -sine : cosine, y = quarter & 1 ? cosine : sine;
    if (quarter & 2) x = -x, y = -y;
}

template <class T> __device__ void uniform(T* out, size_t len, Place place, T low, T high) {
    fill(out, len, place, [=](Values<uint32_t> words) {
        Values<T> values;
        for (int at = 0; at < int(16 / sizeof(T)); ++at) {
            // Rounding can reach `high`, which is outside the range.
            const T value = fma(fraction(words, at, T()), plus(high, -low), low);
            values.at[at] = value < high ? value : low;
        }
        return values;
    });
}

template <class T> __device__ void normal(T* out, size_t len, Place place, T mean, T deviation) {
    fill(out, len, place, [=](Values<uint32_t> words) {
        Values<T> values;
        for (int at = 0; at < int(16 / sizeof(T)); at += 2) {
            const T radius = root(times(T(-2), logarithm(plus(T(1), -fraction(words, at, T())))));
            T x, y;
            circle(fraction(words, at + 1, T()), x, y);
            values.at[at] = fma(times(radius, x), deviation, mean);
            values.at[at + 1] = fma(times(radius, y), deviation, mean);
        }
        return values;
    });
}

__global__ void bits(uint32_t* out, size_t len, Place place, uint32_t, uint32_t) {
    fill(out, len, place, [](Values<uint32_t> words) { return words; });
}
#define KERNEL(name, T, suffix) \
    __global__ void name##suffix(T* out, size_t len, Place place, T first, T second) { name(out, len, place, first, second); }
KERNEL(uniform, float, _f32)
KERNEL(uniform, double, _f64)
KERNEL(normal, float, _f32)
KERNEL(normal, double, _f64)
