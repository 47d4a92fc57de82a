use gpu_core::support::NvidiaTarget;
use gpu_runtime::{Grid, Source, WarpWidth, bf16, f16};

use super::program::{Program, source, within};
use crate::case::{Outcome, assert_fails, assert_same, words};
use crate::subject::Subject;

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("ptx.cu", gpu_kernels::dialect::PTX).warp_width(WarpWidth::Lanes32))
}

pub(super) fn ptx_computes_with_integers(t: &Subject) -> Outcome {
    let x = words(1, 512);
    let (a, b, c) = (|at: usize| x[at], |at: usize| x[at ^ 1], |at: usize| x[at ^ 2]);
    let both = |at| u64::from(b(at)) << 32 | u64::from(a(at));
    let permuted = |at| {
        u32::from_le_bytes([0, 4, 8, 12].map(|place| {
            let digit = c(at) >> place;
            let byte = both(at).to_le_bytes()[digit as usize & 7];
            if digit & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        }))
    };
    let inserted = |at| {
        let (field, mask) = (u64::from(a(at)) << (c(at) % 40), 31u64 << (c(at) % 40));
        (u64::from(b(at)) & !mask | field & mask) as u32
    };
    let dot = |at| {
        let pairs = a(at).to_le_bytes().into_iter().zip(b(at).to_le_bytes());
        c(at).wrapping_add_signed(pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum())
    };
    let signed = |word: u32| i64::from(word as i32);
    let short = |word| (signed(word) >> 15).clamp(-0x8000, 0x7fff) as u32 & 0xffff;
    program(t)?.check(
        "ptx_integers",
        &x,
        &[
            ("lop3 of and and or", &|at| a(at) & b(at) | c(at)),
            ("lop3 of xor", &|at| a(at) ^ b(at) ^ c(at)),
            ("prmt", &permuted),
            ("prmt.f4e", &|at| (both(at) >> (c(at) % 4 * 8)) as u32),
            ("bfe.u32", &|at| (u64::from(a(at)) >> (b(at) % 40)) as u32 & 127),
            ("bfe.s32", &|at| (signed(a(at)) >> (b(at) % 40) << 57 >> 57) as u32),
            ("bfi", &inserted),
            ("shl", &|at| a(at).unbounded_shl(b(at) % 40)),
            ("shr.s32", &|at| (signed(a(at)) >> (b(at) % 40)) as u32),
            ("shf", &|at| (both(at) >> (c(at) % 32)) as u32),
            ("mad.hi", &|at| c(at).wrapping_add(((signed(a(at)) * signed(b(at))) >> 32) as u32)),
            ("add.sat", &|at| (a(at) as i32).saturating_add(b(at) as i32) as u32),
            ("dp4a", &dot),
            ("bfind", &|at| (a(at) >> (b(at) % 32)).checked_ilog2().unwrap_or(u32::MAX)),
            ("brev", &|at| a(at).reverse_bits()),
            ("mov of halves", &|at| a(at).rotate_left(16)),
            ("cvt.pack", &|at| short(a(at)) << 16 | short(b(at))),
            ("guards", &|at| if signed(a(at)) < signed(b(at)) { c(at) + 1 } else { c(at) >> 1 }),
        ],
    )
}

pub(super) fn ptx_computes_with_floats(t: &Subject) -> Outcome {
    // Each is exact in half precision, and lies from -4 to 4.
    let x: Vec<_> = words(1, 256).iter().map(|word| (word % 513) as f32 / 64.0 - 4.0).collect();
    let (a, b) = (|at: usize| x[at], |at: usize| x[at ^ 1]);
    program(t)?.check_with(
        "ptx_floats",
        &x,
        &[
            ("ex2", &|at| a(at).exp2()),
            ("lg2", &|at| (a(at).abs() + 1.0).log2()),
            ("rcp", &|at| (a(at) + 5.0).recip()),
            ("rsqrt", &|at| (a(at) + 5.0).sqrt().recip()),
            ("sin", &|at| a(at).sin()),
            ("div", &|at| a(at) / (b(at) + 5.0)),
            ("fma.sat", &|at| a(at).mul_add(b(at), 0.5).clamp(0.0, 1.0)),
            ("max with a NaN", &a),
            ("cvt.rmi", &|at| a(at).floor()),
            ("cvt.rzi out of range", &|at| (a(at) * 1e9) as i32 as f32),
            ("add.f16x2", &|at| 2.0 * b(at)),
        ],
        within(1e-5),
    )
}

pub(super) fn ptx_loads_stores_and_copies(t: &Subject) -> Outcome {
    let x = words(1, 256);
    let weighed = |at: usize| {
        let four = x[at / 4 * 4..].iter().zip(1..=4);
        four.fold(0u32, |sum, (word, weight)| sum.wrapping_add(word.wrapping_mul(weight)))
    };
    program(t)?.check(
        "ptx_memory",
        &x,
        &[
            ("ld.nc.v4", &weighed),
            ("ld.s8", &|at| (x[at] as i32 >> 24) as u32),
            ("cp.async", &|at| x[(at ^ 4) / 4 * 4 + 1]),
            ("the zeros after a short cp.async", &|_| 0),
            ("st.shared", &|at| !x[at]),
            ("red.shared", &|_| 3 * 128),
            ("st.cs", &|at| x[at].wrapping_add(1)),
        ],
    )
}

pub(super) fn ptx_knows_lanes(t: &Subject) -> Outcome {
    let x = words(1, 256);
    program(t)?.check(
        "ptx_lanes",
        &x,
        &[
            ("%laneid", &|at| at as u32 % 32),
            ("%lanemask_lt", &|at| (1 << (at % 32)) - 1),
            ("%tid.x", &|at| at as u32 % 128),
            ("shfl.bfly", &|at| x[at ^ 5]),
            ("shfl.up", &|at| if at % 32 < 3 { 7 } else { x[at - 3] }),
            ("vote.ballot", &|at| (0..32).map(|lane| x[at / 32 * 32 + lane] >> 31 << lane).sum()),
        ],
    )
}

pub(super) fn ptx_multiplies_matrices(t: &Subject) -> Outcome {
    // A matrix belongs to 32 lanes even in a wider warp, so this does not ask for warps of 32.
    let program = Program::new(t, source("ptx.cu", gpu_kernels::dialect::PTX))?;
    let architecture = &t.device.info().architecture;
    if NvidiaTarget::parse(architecture).is_some_and(|it| it.number < 80) {
        // These cards lack the instructions, and the source leaves the kernels out.
        assert!(program.module.kernel("mma_f16").is_err());
        return Ok(());
    }
    let grid = Grid::new(1, 128);
    // Four warps' operands, and their products.
    let problem = |depth: usize, least: [i32; 2]| {
        let numbers = words(1, 4 * 24 * depth).into_iter().enumerate();
        let numbers: Vec<_> =
            numbers.map(|(at, it)| (it % 9) as i32 + least[at / depth % 24 / 16]).collect();
        let rows: Vec<_> = numbers.chunks(depth).collect();
        let cell = |at: usize| {
            let (row, column) =
                (rows[at / 128 * 24 + at / 8 % 16], rows[at / 128 * 24 + 16 + at % 8]);
            1 + row.iter().zip(column).map(|(a, b)| a * b).sum::<i32>()
        };
        let products: Vec<_> = (0..512).map(cell).collect();
        (numbers, products)
    };
    let packed = |numbers: &[i32], bits: usize, encode: fn(i32) -> u32| -> Vec<u32> {
        let word =
            |parts: &[i32]| (0..).zip(parts).map(|(at, &it)| encode(it) << (at * bits)).sum();
        numbers.chunks(32 / bits).map(word).collect()
    };
    let half: fn(i32) -> u32 = |it| f16::from_f32(it as f32).to_bits().into();
    for (kernel, bits, encode) in [
        ("mma_f16", 16, half),
        ("mma_in_f16", 16, half),
        ("mma_bf16", 16, |it| bf16::from_f32(it as f32).to_bits().into()),
        // Tensor cores ignore the low bits.
        ("mma_tf32", 32, |it| (it as f32).to_bits() | 0x1fff),
    ] {
        let (numbers, products) = problem(256 / bits, [-4, -4]);
        let found: Vec<f32> = program.run(kernel, grid, &packed(&numbers, bits, encode), 512)?;
        assert_same(&found, &products.iter().map(|&it| it as f32).collect::<Vec<_>>());
    }
    let (numbers, products) = problem(32, [-4, 200]);
    for kernel in ["mma_bytes", "mma_by_eight_rows"] {
        let bytes = packed(&numbers, 8, |it| it as u32 & 0xff);
        assert_same(&program.run::<_, i32>(kernel, grid, &bytes, 512)?, &products);
    }
    let x = words(2, 128);
    let element = |at: usize, row: usize| {
        x[at / 32 * 32 + row * 4 + at % 32 / 8] >> (at / 4 % 2 * 16) & 0xffff
    };
    let turned = |at: usize| element(at, at % 4 * 2) | element(at, at % 4 * 2 + 1) << 16;
    program.check("transposed", &x, &[("stmatrix and ldmatrix.trans", &turned)])
}

pub(super) fn inline_ptx_works_on_nvidia_and_is_named_elsewhere(t: &Subject) -> Outcome {
    let source = Source::new(
        r#"__global__ void add_bytes(const unsigned* in, unsigned* out) {
               const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
               asm("vadd4.u32.u32.u32 %0, %1, %1, %1;" : "=r"(out[at]) : "r"(in[at]));
           }"#,
    );
    if t.device.info().architecture.starts_with("sm_") {
        let x = words(1, 128);
        let doubled = |at: usize| x[at] << 1 & 0xfefe_fefe;
        return Program::new(t, source)?.check("add_bytes", &x, &[("vadd4", &doubled)]);
    }
    assert_fails!(t.device.compile(source), Compile, "inline PTX `vadd4", "kernel.cu:3");
    Ok(())
}
