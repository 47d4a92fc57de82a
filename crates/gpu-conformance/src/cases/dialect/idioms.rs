use gpu_runtime::{Grid, f16};

use super::program::{Program, long_words, source};
use crate::case::{Outcome, assert_same, words};
use crate::subject::Subject;

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("idioms.cu", gpu_kernels::dialect::IDIOMS))
}

pub(super) fn shared_memory_takes_alignment_and_any_type(t: &Subject) -> Outcome {
    let (x, grid) = (words(1, 64), Grid::new(1, 64).shared_memory(64 * 4));
    let found: Vec<u32> = program(t)?.run("shared_spellings", grid, &x, x.len())?;
    assert_same(&found, &(0..x.len()).map(|at| x[at ^ 1]).collect::<Vec<_>>());
    Ok(())
}

pub(super) fn loads_and_stores_with_cache_hints(t: &Subject) -> Outcome {
    let x = words(1, 256);
    program(t)?.check(
        "cache_hints",
        &x,
        &[
            ("__stcg, __ldcg and __ldca", &|at| x[at].wrapping_mul(2)),
            ("__stcs and __ldcs", &|at| x[at].wrapping_add(1)),
            ("__stwt and __ldcv", &|at| x[at].wrapping_add(2)),
            ("__stwb and __ldlu", &|at| x[at].wrapping_add(3)),
        ],
    )
}

pub(super) fn packed_integer_intrinsics(t: &Subject) -> Outcome {
    let mut x = long_words(1, 512);
    x[..2].copy_from_slice(&[0x7f80_ff00_807f_00ff, 0x1234_5678_1200_5600]);
    let unsigned = |at: usize, f: fn(u8, u8) -> u8| {
        let bytes = x[at].to_le_bytes();
        u32::from_le_bytes(std::array::from_fn(|i| f(bytes[i], bytes[4 + i])))
    };
    let signed = |at: usize, f: fn(i8, i8) -> i8| {
        let bytes = x[at].to_le_bytes().map(u8::cast_signed);
        u32::from_le_bytes(std::array::from_fn(|i| f(bytes[i], bytes[4 + i]) as u8))
    };
    let dot = |at: usize, first_byte: usize, is_signed: bool| {
        let product = |i: usize| {
            let (short, byte) = ((x[at] >> (16 * i)) as u16, x[at].to_le_bytes()[first_byte + i]);
            match is_signed {
                true => i32::from(short as i16) * i32::from(byte as i8),
                false => i32::from(short) * i32::from(byte),
            }
        };
        (100 + product(0) + product(1)) as u32
    };
    program(t)?.check(
        "packed",
        &x,
        &[
            ("__vadd4", &|at| unsigned(at, u8::wrapping_add)),
            ("__vsub4", &|at| unsigned(at, u8::wrapping_sub)),
            ("__vaddus4", &|at| unsigned(at, u8::saturating_add)),
            ("__vsubus4", &|at| unsigned(at, u8::saturating_sub)),
            ("__vaddss4", &|at| signed(at, i8::saturating_add)),
            ("__vsubss4", &|at| signed(at, i8::saturating_sub)),
            ("__vmaxu4", &|at| unsigned(at, u8::max)),
            ("__vminu4", &|at| unsigned(at, u8::min)),
            ("__vmaxs4", &|at| signed(at, i8::max)),
            ("__vmins4", &|at| signed(at, i8::min)),
            ("__vabsdiffu4", &|at| unsigned(at, u8::abs_diff)),
            ("__vabsdiffs4", &|at| signed(at, |a, b| a.abs_diff(b) as i8)),
            ("__vcmpeq4", &|at| signed(at, |a, b| -i8::from(a == b))),
            ("__vcmpne4", &|at| signed(at, |a, b| -i8::from(a != b))),
            ("unsigned __dp2a_lo", &|at| dot(at, 4, false)),
            ("unsigned __dp2a_hi", &|at| dot(at, 6, false)),
            ("signed __dp2a_lo", &|at| dot(at, 4, true)),
            ("signed __dp2a_hi", &|at| dot(at, 6, true)),
        ],
    )
}

pub(super) fn conversions_to_float_round_as_directed(t: &Subject) -> Outcome {
    let mut x: Vec<_> = long_words(1, 512).iter().map(|&word| word as i64 >> 11).collect();
    x[..3].copy_from_slice(&[0, 1 << 24, -(1 << 24) - 1]);
    let down = |x: f64| if f64::from(x as f32) > x { (x as f32).next_down() } else { x as f32 };
    let up = |x: f64| -down(-x);
    let to_zero = |x: f64| down(x.abs()).copysign(x as f32);
    let (int, uint) = (|at| f64::from(x[at] as i32), |at| f64::from(x[at] as u32));
    let long = |at: usize| x[at] as f64;
    program(t)?.check(
        "directed",
        &x,
        &[
            ("__int2float_rz", &|at: usize| to_zero(int(at))),
            ("__int2float_ru", &|at| up(int(at))),
            ("__int2float_rd", &|at| down(int(at))),
            ("__uint2float_rz", &|at: usize| to_zero(uint(at))),
            ("__uint2float_ru", &|at| up(uint(at))),
            ("__uint2float_rd", &|at| down(uint(at))),
            ("__ll2float_rz", &|at| to_zero(long(at))),
            ("__ll2float_ru", &|at| up(long(at))),
            ("__ll2float_rd", &|at| down(long(at))),
            ("__double2float_rz", &|at| to_zero(long(at) / 3.0)),
            ("__double2float_ru", &|at| up(long(at) / 3.0)),
            ("__double2float_rd", &|at| down(long(at) / 3.0)),
            ("__double2float_rz past the largest", &|at| to_zero(long(at) * 1e280)),
            ("__double2float_ru past the largest", &|at| up(long(at) * 1e280)),
            ("__double2float_rd past the largest", &|at| down(long(at) * 1e280)),
        ],
    )
}

pub(super) fn half_precision_saturates_and_is_volatile(t: &Subject) -> Outcome {
    // Sixteenths from -2 to 2, with which every result is exact.
    let sixteenths = |word: &u32| f16::from_f32((word % 65) as f32 / 16.0 - 2.0);
    let mut x: Vec<_> = words(1, 256).iter().map(sixteenths).collect();
    x[1] = x[0];
    let (a, b) = (|at: usize| x[at].to_f32(), |at: usize| x[at ^ 1].to_f32());
    let unit = |x: f32| x.clamp(0.0, 1.0);
    program(t)?.check(
        "half_spellings",
        &x,
        &[
            ("++ and volatile", &|at| a(at) + 1.0),
            ("__short2half_rn", &|at| at as f32 - 3.0),
            ("__half2short_rz", &|at| a(at).trunc()),
            ("__half2ushort_rn", &|at| a(at).round_ties_even().max(0.0)),
            ("== of pairs", &|at| (a(at) == b(at)).into()),
            ("__hadd_sat", &|at| unit(a(at) + b(at))),
            ("__hsub_sat", &|at| unit(a(at) - b(at))),
            ("__hmul_sat", &|at| unit(a(at) * b(at))),
            ("__hfma_sat", &|at| unit(a(at) * b(at) + a(at))),
            ("__hfma_relu", &|at| (a(at) * b(at) + a(at)).max(0.0)),
            ("__hadd2_sat", &|at| unit(b(at) + a(at))),
            ("__hsub2_sat", &|at| unit(b(at) - a(at))),
            ("__hmul2_sat", &|at| unit(b(at) * b(at))),
            ("__hfma2_sat", &|at| unit(b(at) * a(at) + b(at))),
            ("__hfma2_relu", &|at| (b(at) * a(at) + b(at)).max(0.0)),
        ],
    )
}
