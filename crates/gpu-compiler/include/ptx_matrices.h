
// Matrices that are spread over 32 lanes. Each four lanes hold a row, or a column of the right operand,
// and a lane's registers hold every fourth word of it.
typedef __gpu::__run_of_lanes<32> __ptx_warp;

// `ldmatrix` and `stmatrix`. Lane `8 * matrix + row` names that row, which has eight elements of 16 bits.
template <bool _Stores, bool _Transposes, int _Count>
__GPU_PTX void __ptx_move_matrices(__ptx_vector<unsigned, _Count>& words, char* own_row) {
    const unsigned line = __ptx_warp::__rank() / 4, place = __ptx_warp::__rank() % 4 * 2;
    for (int matrix = 0; matrix < _Count; ++matrix) {
        const auto row = [=](int row) { return (__ptx_u16*)__ptx_warp::__from(__ptx_u64(own_row), 8 * matrix + row); };
        __ptx_u16* const low = _Transposes ? row(place) + line : row(line) + place;
        __ptx_u16* const high = _Transposes ? row(place + 1) + line : low + 1;
        unsigned& word = words.__at[matrix];
        if (_Stores) *low = word, *high = word >> 16;
        else word = *low | unsigned(*high) << 16;
    }
    __syncwarp(__ptx_warp::__mask());
}

// Of a `float`'s fraction, tensor cores read only the top ten bits.
struct __ptx_tf32_operand {
    unsigned __bits;
    __GPU_PTX operator float() const { return __ptx_as<float>(__bits & ~0x1fffu); }
};

// `mma`. Each eight rows have two `sums` in a lane, and each four words of depth have a register in `b`.
template <class _A, class _B, class _Sum, int _Sums, int _Left, int _Right>
__GPU_PTX void __ptx_multiply(_Sum (&sums)[_Sums], __ptx_vector<unsigned, _Left> a, __ptx_vector<unsigned, _Right> b) {
    const unsigned rank = __ptx_warp::__rank();
    for (int word = 0; word < 4; ++word) {
        const auto rows = __ptx_warp::__from(a, rank / 4 * 4 + word);
        for (int column = 0; column < 2; ++column) {
            const auto depths = __ptx_warp::__from(b, (rank % 4 * 2 + column) * 4 + word);
            for (int at = 0; at < _Left; ++at) {
                const int row = at % (_Sums / 2), depth = at / (_Sums / 2);
                for (int bit = 0; bit < 32; bit += 8 * sizeof(_A)) {
                    sums[2 * row + column] +=
                        _Sum(__ptx_as<_A>(rows.__at[at] >> bit)) * _Sum(__ptx_as<_B>(depths.__at[depth] >> bit));
                }
            }
        }
    }
}
