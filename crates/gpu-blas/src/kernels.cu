// Matrix products with no tensor cores. portable.rs chooses the kernel, and defines TILE and WARPS.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// shape.rs has the same two structs.
struct Matrix {
    int64_t stride;
    int leading, is_transposed;

    __device__ int64_t at(int64_t row, int64_t column) const {
        return is_transposed ? column * leading + row : row * leading + column;
    }
};
struct Product {
    Matrix a, b, c;
    double alpha, beta;
    int64_t is_lax;
    int m, n, k, batch;
};

template <class T> struct SumOf { using type = float; };
template <> struct SumOf<double> { using type = double; };
template <class T> using Sum = typename SumOf<T>::type;

template <class T> __device__ void finish(T& result, Sum<T> sum, const Product& p) {
    sum *= Sum<T>(p.alpha);
    result = T(p.beta == 0 ? sum : sum + Sum<T>(p.beta) * Sum<T>(result));
}

// Visits this block's share of `count` pieces, since a grid may have fewer blocks than that.
#define EACH(index, axis, count) for (int64_t index = blockIdx.axis; index < (count); index += gridDim.axis)

constexpr int DEPTH = 16;

// Copies `DEPTH` steps of the sum for `TILE` rows of `a` or columns of `b`, reading along the stored rows.
template <class T> __device__ void stage(Sum<T> (&to)[DEPTH][TILE + 4], const T* from, int64_t leading,
                                         bool is_along_the_sum, int64_t first, int count, int64_t step, int k) {
    for (int at = threadIdx.y * 16 + threadIdx.x; at < DEPTH * TILE; at += 256) {
        const int line = is_along_the_sum ? at / DEPTH : at % TILE, depth = is_along_the_sum ? at % DEPTH : at / TILE;
        const int64_t place = is_along_the_sum ? (first + line) * leading + step + depth : (step + depth) * leading + first + line;
        to[depth][line] = first + line < count && step + depth < k ? Sum<T>(from[place]) : Sum<T>(0);
    }
}

// A block of 16 by 16 threads makes a tile, of which each thread has 4 by 4 elements.
template <class T> __global__ void __launch_bounds__(256) tiled(const T* a, const T* b, T* c, Product p) {
    __shared__ alignas(16) Sum<T> left[DEPTH][TILE + 4], right[DEPTH][TILE + 4];
    const int down = 4 * threadIdx.y, across = 4 * threadIdx.x;
    EACH(item, z, p.batch) EACH(y, y, (p.m - 1) / TILE + 1) EACH(x, x, (p.n - 1) / TILE + 1) {
        Sum<T> sums[4][4] = {};
        for (int64_t step = 0; step < p.k; step += DEPTH) {
            stage(left, a + item * p.a.stride, p.a.leading, !p.a.is_transposed, y * TILE, p.m, step, p.k);
            stage(right, b + item * p.b.stride, p.b.leading, p.b.is_transposed, x * TILE, p.n, step, p.k);
            __syncthreads();
#pragma unroll
            for (int depth = 0; depth < DEPTH; ++depth) {
                for (int at = 0; at < 16; ++at) sums[at / 4][at % 4] += left[depth][down + at / 4] * right[depth][across + at % 4];
            }
            __syncthreads();
        }
#pragma unroll
        for (int at = 0; at < 16; ++at) {
            const int64_t row = y * TILE + down + at / 4, column = x * TILE + across + at % 4;
            if (row < p.m && column < p.n) finish(c[item * p.c.stride + row * p.c.leading + column], sums[at / 4][at % 4], p);
        }
    }
}

// As many elements as one load brings.
template <class T> struct alignas(16) Pack {
    static constexpr int SIZE = 16 / sizeof(T);
    T at[SIZE];
};
template <class T> __device__ Pack<T> unpack(uint4 words) {
    Pack<T> pack;
    memcpy((void*)&pack, &words, 16);
    return pack;
}
template <class T> __device__ bool has_aligned_rows(const T* start, const Matrix& matrix) {
    return ((size_t)start | matrix.leading * sizeof(T)) % 16 == 0;
}

// Adds a thread's part of the sums: `TURNS` loads from each of the `weights`, all in flight together.
template <int TURNS, class T, int ROWS, int COLUMNS> __device__ __forceinline__ void
add_packs(Sum<T> (&sums)[ROWS][COLUMNS], const T* inputs, const T* const (&weights)[COLUMNS], unsigned first, const Product& p) {
    constexpr int SIZE = Pack<T>::SIZE, SPAN = 32 * WARPS * SIZE;
    Pack<T> theirs[TURNS][COLUMNS];
#pragma unroll
    for (int at = 0; at < TURNS * COLUMNS; ++at) {
        // Each weight is read once, so it must not push the inputs out of the cache.
        theirs[at / COLUMNS][at % COLUMNS] = unpack<T>(__ldcs((const uint4*)(weights[at % COLUMNS] + first + at / COLUMNS * SPAN)));
    }
#pragma unroll
    for (int step = 0; step < TURNS * ROWS; ++step) {
        const int turn = step / ROWS, row = step % ROWS;
        if (row > 0 && row >= p.m) continue;
        const Pack<T> ours = unpack<T>(*(const uint4*)(inputs + int64_t(row) * p.a.leading + first + turn * SPAN));
#pragma unroll
        for (int at = 0; at < COLUMNS * SIZE; ++at) {
            sums[row][at / SIZE] += Sum<T>(ours.at[at % SIZE]) * Sum<T>(theirs[turn][at / SIZE].at[at % SIZE]);
        }
    }
}

// Up to `ROWS` rows by a transposed `b`, as when a model decodes. The time goes on reading `b`, so a whole
// block reads a few of its stored rows, in order and with wide loads.
template <class T, int ROWS, int COLUMNS> __global__ void __launch_bounds__(32 * WARPS) by_rows(const T* a, const T* b, T* c, Product p) {
    constexpr int SIZE = Pack<T>::SIZE, SPAN = 32 * WARPS * SIZE, TURNS = 4 / COLUMNS;
    __shared__ Sum<T> parts[WARPS][ROWS * COLUMNS];
    const int thread = threadIdx.x;
    EACH(item, z, p.batch) EACH(x, x, (p.n - 1) / COLUMNS + 1) {
        const T *inputs = a + item * p.a.stride, *weights[COLUMNS];
#pragma unroll
        for (int at = 0; at < COLUMNS; ++at) weights[at] = b + item * p.b.stride + min(x * COLUMNS + at, int64_t(p.n - 1)) * p.b.leading;
        const bool is_wide = !p.a.is_transposed && has_aligned_rows(inputs, p.a) && has_aligned_rows(weights[0], p.b);
        const unsigned k = p.k, wide = is_wide ? k / SIZE * SIZE : 0;
        Sum<T> sums[ROWS][COLUMNS] = {};
        unsigned first = thread * SIZE;
        for (; first + (TURNS - 1) * SPAN < wide; first += TURNS * SPAN) add_packs<TURNS>(sums, inputs, weights, first, p);
#pragma unroll 1
        for (; first < wide; first += SPAN) add_packs<1>(sums, inputs, weights, first, p);
#pragma unroll 1
        for (unsigned depth = wide + thread; depth < k; depth += 32 * WARPS) {
#pragma unroll
            for (int at = 0; at < ROWS * COLUMNS; ++at) {
                const int row = at / COLUMNS, column = at % COLUMNS;
                if (row < p.m) sums[row][column] += Sum<T>(inputs[p.a.at(row, depth)]) * Sum<T>(weights[column][depth]);
            }
        }
#pragma unroll
        for (int at = 0; at < ROWS * COLUMNS; ++at) {
            Sum<T> sum = sums[at / COLUMNS][at % COLUMNS];
            for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
            if (thread % 32 == 0) parts[thread / 32][at] = sum;
        }
        __syncthreads();
        const int64_t row = thread / COLUMNS, column = x * COLUMNS + thread % COLUMNS;
        if (row < p.m && column < p.n) {
            Sum<T> sum = 0;
            for (int warp = 0; warp < WARPS; ++warp) sum += parts[warp][thread];
            finish(c[item * p.c.stride + row * p.c.leading + column], sum, p);
        }
        __syncthreads();
    }
}

// Up to `ROWS` rows by a `b` that is not transposed. A block makes 32 columns, and splits their sums 16 ways.
template <class T, int ROWS> __global__ void __launch_bounds__(512) by_columns(const T* a, const T* b, T* c, Product p) {
    __shared__ Sum<T> parts[ROWS][16][32];
    const int lane = threadIdx.x, part = threadIdx.y;
    EACH(item, z, p.batch) EACH(x, x, (p.n - 1) / 32 + 1) {
        const int64_t column = x * 32 + lane;
        const unsigned k = column < p.n ? p.k : 0;
        Sum<T> sums[ROWS] = {};
#pragma unroll 8
        for (unsigned at = part; at < k; at += 16) {
            const Sum<T> weight = Sum<T>(b[item * p.b.stride + int64_t(at) * p.b.leading + column]);
#pragma unroll
            for (int row = 0; row < ROWS; ++row) {
                if (row < p.m) sums[row] += Sum<T>(a[item * p.a.stride + p.a.at(row, at)]) * weight;
            }
        }
#pragma unroll
        for (int row = 0; row < ROWS; ++row) parts[row][part][lane] = sums[row];
        __syncthreads();
        if (part < p.m && column < p.n) {
            Sum<T> sum = 0;
            for (int at = 0; at < 16; ++at) sum += parts[part][at][lane];
            finish(c[item * p.c.stride + p.c.at(part, column)], sum, p);
        }
        __syncthreads();
    }
}
