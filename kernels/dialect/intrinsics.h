// What the rows of the table of intrinsics need. src/intrinsics writes the rows.
typedef unsigned long long u64;

template <class A, class B> struct Same { static constexpr bool value = false; };
template <class A> struct Same<A, A> { static constexpr bool value = true; };

// Ballots have a bit for each lane.
#if !defined(__CUDACC_RTC__) && __GPU_WARP_SIZE == 64
typedef u64 Lanes;
#else
typedef unsigned Lanes;
#endif

// HIP's `memcpy` is a loop, which is slow to fold thousands of times.
#ifdef __HIPCC_RTC__
#define memcpy __builtin_memcpy
#endif

template <class To, class From> __device__ __forceinline__ To as(From from) {
    To to = To();
    memcpy((void*)&to, (const void*)&from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Each sample has a word of global memory, for rows that need an address.
template <class T> __device__ __forceinline__ T* put(u64* word, T value) {
    *(T*)word = value;
    // NVIDIA's loads with cache hints are assembly that does not say what it reads.
    asm volatile("" : : : "memory");
    return (T*)word;
}

struct Answer {
    u64 exists, bits;
};

#define ROW(number) __device__ __forceinline__ Answer row_##number(u64 A, u64 B, u64 C, u64 D, u64* word)

// The CPU backend would otherwise compile every row twice.
#ifdef __GPU_CPU__
#define ONCE __attribute__((noinline))
#else
#define ONCE
#endif

#define CASE(number) case number: return row_##number(in[1], in[2], in[3], in[4], word);
#define SAMPLES_KERNEL \
    ONCE __device__ Answer answer(const u64* in, u64* word) { \
        switch (in[0]) { ROWS(CASE) } \
        return {}; \
    } \
    extern "C" __global__ void samples(const u64* in, u64* out) { \
        out += 2 * blockIdx.x; \
        const Answer found = answer(in + 5 * blockIdx.x, out); \
        out[0] = found.exists, out[1] = found.bits; \
    }
