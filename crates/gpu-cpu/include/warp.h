// Shuffles, votes and reductions within a warp.
namespace __gpu {
// A 32-bit mask was written for 32 lanes, so in a warp of 64 it stands for both halves.
struct Lanes {
    u64 mask;
    template <class T>
    Lanes(T lanes) : mask(sizeof(T) > 4 ? u64(lanes) : unsigned(lanes) * 0x100000001ull) {}
};

#if __GPU_WARP_SIZE == 64
using Mask = u64;
#else
using Mask = unsigned;
#endif

inline int lane() { return thread_rank() % warpSize; }

// What the lanes that met each brought. It is good until this lane next waits.
struct Meeting {
    u64 present;
    const u64* values;

    template <class T> Meeting(Lanes lanes, const T& value) {
        static_assert(sizeof(T) <= 8, "a warp exchanges at most 8 bytes a lane");
        const Wait met = wait(Reason::warp, Mask(lanes.mask), bits_as<u64>(value));
        present = met.mask;
        values = static_cast<const u64*>(met.data);
    }

    Mask lanes_with(u64 value) const {
        Mask found = 0;
        for (int other = 0; other < warpSize; ++other)
            found |= Mask(present >> other & 1 && values[other] == value) << other;
        return found;
    }
};

template <class T> inline T value_of(int source, Lanes lanes, T own) {
    const Meeting met(lanes, own);
    return met.present >> source & 1 ? bits_as<T>(met.values[source]) : own;
}

template <class T, class Combine> inline T reduce(Lanes lanes, T value, Combine combine) {
    const Meeting met(lanes, value);
    for (int other = 0; other < warpSize; ++other)
        if (met.present >> other & 1 && other != lane()) value = combine(value, bits_as<T>(met.values[other]));
    return value;
}
}

template <class T> inline T __shfl_sync(__gpu::Lanes lanes, T value, int source, int width = warpSize) {
    return __gpu::value_of(((__gpu::lane() & -width) + (source & (width - 1))) & 63, lanes, value);
}
template <class T> inline T __shfl_up_sync(__gpu::Lanes lanes, T value, unsigned delta, int width = warpSize) {
    const unsigned lane = __gpu::lane();
    return __gpu::value_of(delta <= (lane & (width - 1)) ? lane - delta : lane, lanes, value);
}
template <class T> inline T __shfl_down_sync(__gpu::Lanes lanes, T value, unsigned delta, int width = warpSize) {
    const unsigned lane = __gpu::lane();
    return __gpu::value_of(delta < width - (lane & (width - 1)) ? (lane + delta) & 63 : lane, lanes, value);
}
template <class T> inline T __shfl_xor_sync(__gpu::Lanes lanes, T value, int flip, int width = warpSize) {
    const int lane = __gpu::lane(), source = (lane ^ flip) & 63;
    return __gpu::value_of(source < (lane & -width) + width ? source : lane, lanes, value);
}

inline void __syncwarp(__gpu::Lanes lanes = ~0u) { __gpu::Meeting(lanes, 0); }
inline __gpu::Mask __ballot_sync(__gpu::Lanes lanes, int vote) {
    return __gpu::Meeting(lanes, vote != 0).lanes_with(1);
}
inline int __any_sync(__gpu::Lanes lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }
inline int __all_sync(__gpu::Lanes lanes, int vote) { return __ballot_sync(lanes, !vote) == 0; }
// Lanes count as converged when they ask on the same line.
inline __gpu::Mask __activemask(unsigned line = __builtin_LINE()) {
    return __gpu::wait(__gpu::Reason::converge, line, 0).mask;
}
template <class T> inline __gpu::Mask __match_any_sync(__gpu::Lanes lanes, T value) {
    return __gpu::Meeting(lanes, value).lanes_with(__gpu::bits_as<__gpu::u64>(value));
}
template <class T> inline __gpu::Mask __match_all_sync(__gpu::Lanes lanes, T value, int* are_equal) {
    const __gpu::Meeting met(lanes, value);
    *are_equal = met.lanes_with(__gpu::bits_as<__gpu::u64>(value)) == met.present;
    return *are_equal ? met.present : 0;
}

#define __GPU_REDUCE(name, combined) \
    template <class T> inline T __reduce_##name##_sync(__gpu::Lanes lanes, T value) { \
        return __gpu::reduce(lanes, value, [](T a, T b) -> T { return combined; }); \
    }
__GPU_REDUCE(add, a + b)
__GPU_REDUCE(min, a < b ? a : b)
__GPU_REDUCE(max, a < b ? b : a)
__GPU_REDUCE(and, a & b)
__GPU_REDUCE(or, a | b)
__GPU_REDUCE(xor, a ^ b)
