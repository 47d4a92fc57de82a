// Inline PTX, which NVIDIA's targets take as it is and the others translate.
#include "table.h"

// The result of an instruction whose operands all have the constraint `c`.
#define OF(T, c, text, ...) [&] { T d; asm volatile(text : "=" c(d) : __VA_ARGS__); return d; }()
#define WORD(text, ...) OF(unsigned, "r", text, __VA_ARGS__)
#define FLOAT(text, ...) OF(float, "f", text, __VA_ARGS__)

template <int TABLE> __device__ unsigned logic(unsigned a, unsigned b, unsigned c) {
    return WORD("lop3.b32 %0, %1, %2, %3, %4;", "r"(a), "r"(b), "r"(c), "n"(TABLE));
}

// Nothing calls it, so it is no error on a target that lacks the instruction.
__device__ void unused() { asm volatile("pmevent 1;"); }

KERNEL ptx_integers(const unsigned* in, unsigned* out) {
    const unsigned a = in[COLUMN], b = in[COLUMN ^ 1], c = in[COLUMN ^ 2];
    unsigned kept = c;
    asm("{ .reg .pred p; setp.lt.s32 p, %1, %2; @p add.u32 %0, %0, 1; @!p shr.u32 %0, %0, 1; }"
        : "+r"(kept) : "r"(a), "r"(b));
    Table<unsigned>(out) << logic<(0xf0 & 0xcc) | 0xaa>(a, b, c) << logic<0x96>(a, b, c)
        << WORD("prmt.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
        << WORD("prmt.b32.f4e %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
        << WORD("bfe.u32 %0, %1, %2, 7;", "r"(a), "r"(b % 40))
        << WORD("bfe.s32 %0, %1, %2, 7;", "r"(a), "r"(b % 40))
        << WORD("bfi.b32 %0, %1, %2, %3, 5;", "r"(a), "r"(b), "r"(c % 40))
        << WORD("shl.b32 %0, %1, %2;", "r"(a), "r"(b % 40))
        << WORD("shr.s32 %0, %1, %2;", "r"(a), "r"(b % 40))
        << WORD("shf.r.wrap.b32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
        << WORD("mad.hi.s32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
        << WORD("add.sat.s32 %0, %1, %2;", "r"(a), "r"(b))
        << WORD("dp4a.u32.s32 %0, %1, %2, %3;", "r"(a), "r"(b), "r"(c))
        << WORD("bfind.u32 %0, %1;", "r"(a >> b % 32))
        << WORD("brev.b32 %0, %1;", "r"(a))
        << WORD("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, low}; }", "r"(a))
        << WORD("cvt.pack.sat.s16.s32 %0, %1, %2;", "r"(int(a) >> 15), "r"(int(b) >> 15))
        << kept;
}

KERNEL ptx_floats(const float* in, float* out) {
    const float a = in[COLUMN], b = in[COLUMN ^ 1];
    Table<float>(out) << FLOAT("ex2.approx.ftz.f32 %0, %1;", "f"(a))
        << FLOAT("lg2.approx.f32 %0, %1;", "f"(fabsf(a) + 1))
        << FLOAT("rcp.approx.ftz.f32 %0, %1;", "f"(a + 5))
        << FLOAT("rsqrt.approx.f32 %0, %1;", "f"(a + 5))
        << FLOAT("sin.approx.f32 %0, %1;", "f"(a))
        << FLOAT("div.full.f32 %0, %1, %2;", "f"(a), "f"(b + 5))
        << FLOAT("fma.rn.sat.f32 %0, %1, %2, 0f3F000000;", "f"(a), "f"(b))
        << FLOAT("max.f32 %0, %1, 0f7FC00000;", "f"(a))
        << FLOAT("cvt.rmi.f32.f32 %0, %1;", "f"(a))
        << int(WORD("cvt.rzi.s32.f32 %0, %1;", "f"(a * 1e9f)))
        << FLOAT("{ .reg .f16 x, y; .reg .b32 pair; cvt.rn.f16.f32 x, %1; cvt.rn.f16.f32 y, %2;"
                 "  mov.b32 pair, {x, y}; add.f16x2 pair, pair, pair; mov.b32 {x, y}, pair;"
                 "  cvt.f32.f16 %0, y; }", "f"(a), "f"(b));
}

KERNEL ptx_memory(const unsigned* in, unsigned* out) {
    __shared__ alignas(16) unsigned staged[4 * 128];
    __shared__ unsigned count;
    const unsigned* four = in + COLUMN / 4 * 4;
    unsigned* own = staged + 4 * threadIdx.x;
    const unsigned address = __cvta_generic_to_shared(own);
    Table<unsigned> table(out);
    uint4 v;
    asm("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(four));
    table << v.x + 2 * v.y + 3 * v.z + 4 * v.w << WORD("ld.global.cs.s8 %0, [%1 + 3];", "l"(in + COLUMN));

    count = 0;
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(four), "n"(16), "r"(8));
    asm volatile("cp.async.commit_group;\n" "cp.async.wait_group 0;" ::: "memory");
#else
    *(uint4*)own = make_uint4(four[0], four[1], 0, 0);
#endif
    __syncthreads();
    table << staged[4 * (threadIdx.x ^ 4) + 1] << own[2];
    asm volatile("bar.sync 0;" ::: "memory");

    asm volatile("st.volatile.shared.u32 [%0 + 4], %1;" ::"r"(address), "r"(~in[COLUMN]) : "memory");
    asm volatile("red.shared.add.u32 [%0], 3;" ::"r"(unsigned(__cvta_generic_to_shared(&count))) : "memory");
    __syncthreads();
    table << own[1] << count;
    asm volatile("st.global.cs.u32 [%0], %1;" ::"l"(table.next), "r"(in[COLUMN] + 1) : "memory");
}

KERNEL ptx_lanes(const unsigned* in, unsigned* out) {
    const unsigned a = in[COLUMN];
    unsigned lane, below, thread;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
    asm("mov.u32 %0, %%tid.x;" : "=r"(thread));
    Table<unsigned>(out) << lane << below << thread
        << WORD("shfl.sync.bfly.b32 %0, %1, 5, 31, 0xffffffff;", "r"(a))
        << WORD("{ .reg .pred p; shfl.sync.up.b32 %0|p, %1, 3, 0, 0xffffffff; @!p mov.b32 %0, 7; }", "r"(a))
        << WORD("{ .reg .pred p; setp.lt.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }", "r"(a));
}

#if __CUDA_ARCH__ >= 800
#define FOUR(c, x) c(x[0]), c(x[1]), c(x[2]), c(x[3])

// Each warp multiplies 16 rows of 32 bytes by 8 more, which are the columns, and adds 1.
template <class Cell, class Multiply> __device__ void product(const unsigned* in, Cell* out, Multiply multiply) {
    __shared__ alignas(16) unsigned all[4][24][8];
    const unsigned lane = threadIdx.x % 32, warp = COLUMN / 32;
    auto& rows = all[threadIdx.x / 32];
    for (int at = lane; at < 24 * 8; at += 32) rows[at / 8][at % 8] = in[warp * 24 * 8 + at];
    __syncthreads();
    unsigned a[4], b[2];
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0, %1, %2, %3}, [%4];" : FOUR("=r", a)
                 : "r"(unsigned(__cvta_generic_to_shared(&rows[lane % 16][lane / 16 * 4]))));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.b16 {%0, %1}, [%2];" : "=r"(b[0]), "=r"(b[1])
                 : "l"(&rows[16 + lane % 8][lane / 8 % 2 * 4]));
    Cell sums[4] = {1, 1, 1, 1};
    multiply(sums, a, b);
    for (int at = 0; at < 4; ++at) out[warp * 128 + (lane / 4 + at / 2 * 8) * 8 + lane % 4 * 2 + at % 2] = sums[at];
}

#define PRODUCT(name, Cell, c, kind) \
    KERNEL name(const unsigned* in, Cell* out) { \
        product(in, out, [](Cell* sums, unsigned* a, unsigned* b) { \
            asm("mma.sync.aligned." kind " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                : FOUR(c, sums) : FOUR("r", a), "r"(b[0]), "r"(b[1])); \
        }); \
    }
PRODUCT(mma_f16, float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
PRODUCT(mma_bf16, float, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
PRODUCT(mma_tf32, float, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
PRODUCT(mma_bytes, int, "+r", "m16n8k32.row.col.s32.s8.u8.s32")

// The same products from the smaller shapes.
KERNEL mma_in_f16(const unsigned* in, float* out) {
    product(in, out, [](float* sums, unsigned* a, unsigned* b) {
        unsigned pairs[2] = {0x3c003c00, 0x3c003c00};
        for (int at = 0; at < 2; ++at) {
            asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
                : "+r"(pairs[0]), "+r"(pairs[1]) : "r"(a[2 * at]), "r"(a[2 * at + 1]), "r"(b[at]));
        }
        for (int at = 0; at < 4; ++at) sums[at] = FLOAT("cvt.f32.f16 %0, %1;", "h"(ushort(pairs[at / 2] >> at % 2 * 16)));
    });
}
KERNEL mma_by_eight_rows(const unsigned* in, int* out) {
    product(in, out, [](int* sums, unsigned* a, unsigned* b) {
        for (int at = 0; at < 4; ++at) {
            asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                : "+r"(sums[at % 2 * 2]), "+r"(sums[at % 2 * 2 + 1]) : "r"(a[at]), "r"(b[at / 2]));
        }
    });
}

// Each warp transposes a matrix of 8 by 8.
KERNEL transposed(const unsigned* in, unsigned* out) {
    __shared__ alignas(16) unsigned words[128];
    const unsigned row = __cvta_generic_to_shared(words + threadIdx.x / 32 * 32 + threadIdx.x % 8 * 4);
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ < 900
    words[threadIdx.x] = in[COLUMN];
#else
    asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(row), "r"(in[COLUMN]) : "memory");
#endif
    __syncthreads();
    out[COLUMN] = WORD("ldmatrix.sync.aligned.x1.trans.m8n8.shared.b16 {%0}, [%1];", "r"(row));
}
#endif
