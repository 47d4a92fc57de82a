use gpu_runtime::{Grid, Pod, bf16, f16};

use super::program::{Program, source, within};
use crate::case::{Outcome, words};
use crate::subject::Subject;

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("narrow_floats.cu", gpu_kernels::dialect::NARROW_FLOATS))
}

/// Floats from 2^-28 to 2^20 of either sign. Clearing low bits makes many of them ties.
fn awkward_floats() -> Vec<f32> {
    let float = |word: u32| {
        let mantissa = word & 0x007f_ffff & u32::MAX << [0, 12, 15, 19][word as usize >> 29 & 3];
        f32::from_bits(word & 1 << 31 | (99 + word % 48) << 23 | mantissa)
    };
    words(1, 1 << 14).into_iter().map(float).collect()
}

fn identical(found: f32, expected: f32) -> bool {
    found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan()
}

fn check_16_bit_type<H>(t: &Subject, name: &str, narrow: fn(f32) -> H, tolerance: f64) -> Outcome
where
    H: Pod + Send + Sync + Into<f32>,
{
    let (program, round) = (program(t)?, |x: f32| narrow(x).into());
    let kernel = |part| format!("{name}_{part}");

    let mut x = awkward_floats();
    x[..6].copy_from_slice(&[f32::NAN, f32::NEG_INFINITY, -0.0, 65519.0, 65520.0, f32::MAX]);
    let rounded = |at: usize| round(x[at]);
    program.check_with(
        &kernel("rounding"),
        &x,
        &[("function", &rounded), ("constructor", &rounded)],
        identical,
    )?;

    let every: Vec<H> = (0..=u16::MAX).map(bytemuck::cast).collect();
    program.check_with(
        &kernel("widening"),
        &every,
        &[("to float", &|at| every[at].into())],
        identical,
    )?;

    // Sixteenths below 8, with which every reference below is exact until it is rounded.
    let x: Vec<_> =
        words(2, 256).iter().map(|word| narrow((1 + word % 127) as f32 / 16.0)).collect();
    let (a, b) = (|at: usize| -> f32 { x[at].into() }, |at: usize| -> f32 { x[at ^ 1].into() });
    program.check(
        &kernel("arithmetic"),
        &x,
        &[
            ("sum", &|at| round(a(at) + b(at))),
            ("difference", &|at| round(a(at) - b(at))),
            ("product", &|at| round(a(at) * b(at))),
            ("__hfma", &|at| round(a(at) * b(at) + a(at))),
            ("__hneg", &|at| -a(at)),
            ("__habs", &a),
            ("__hmax", &|at| a(at).max(b(at))),
            ("__hmin", &|at| a(at).min(b(at))),
            ("less", &|at| (a(at) < b(at)).into()),
            ("__hge", &|at| (a(at) >= b(at)).into()),
            ("__hisnan", &|_| 0.0),
            ("__hadd2", &|at| round(a(at) + b(at))),
            ("__hmul2", &|at| round(b(at) * b(at))),
            ("pair of floats", &a),
            ("to int", &|at| a(at).trunc()),
            ("from int", &|at| at as f32),
            ("as bits", &a),
            ("shuffle", &b),
        ],
    )?;
    program.check_with(
        &kernel("maths"),
        &x,
        &[
            ("quotient", &|at| a(at) / b(at)),
            ("hsqrt", &|at| a(at).sqrt()),
            ("hrsqrt", &|at| a(at).sqrt().recip()),
            ("hrcp", &|at| a(at).recip()),
            ("hexp", &|at| a(at).exp()),
            ("hlog", &|at| a(at).ln()),
            ("hsin", &|at| a(at).sin()),
            ("hcos", &|at| a(at).cos()),
            ("hfloor", &|at| a(at).floor()),
        ],
        within(tolerance),
    )?;

    let sums: Vec<H> = program.run(&kernel("atomics"), Grid::new(6, 64), &[narrow(0.5); 384], 4)?;
    assert_eq!(sums.into_iter().map(Into::into).collect::<Vec<f32>>(), [64.0, 64.0, 64.0, 0.0]);
    Ok(())
}

pub(super) fn half_precision(t: &Subject) -> Outcome {
    check_16_bit_type(t, "half", f16::from_f32, 2.0 * f16::EPSILON.to_f64())
}

pub(super) fn bfloat16(t: &Subject) -> Outcome {
    check_16_bit_type(t, "bfloat16", bf16::from_f32, 2.0 * bf16::EPSILON.to_f64())
}

/// An 8-bit float.
struct Float8 {
    name: &'static str,
    mantissa_bits: i32,
    least_exponent: i32,
    /// The code of the greatest finite value.
    last_code: u8,
}

const E4M3: Float8 = Float8 { name: "e4m3", mantissa_bits: 3, least_exponent: -6, last_code: 0x7e };
const E5M2: Float8 =
    Float8 { name: "e5m2", mantissa_bits: 2, least_exponent: -14, last_code: 0x7b };

impl Float8 {
    fn value(&self, code: u8) -> f32 {
        let size = match code & 0x7f {
            0x7c if self.last_code < 0x7c => f32::INFINITY,
            size if size > self.last_code => f32::NAN,
            size => {
                let binade = (size >> self.mantissa_bits).saturating_sub(1);
                let unit = self.least_exponent + i32::from(binade) - self.mantissa_bits;
                f32::from(size - (binade << self.mantissa_bits)) * 2f32.powi(unit)
            }
        };
        if code < 0x80 { size } else { -size }
    }

    /// The nearest finite value.
    fn round(&self, x: f32) -> f32 {
        let exponent = (x.to_bits() >> 23 & 0xff) as i32 - 127;
        let spacing = 2f32.powi(exponent.clamp(self.least_exponent, 99) - self.mantissa_bits);
        let largest = self.value(self.last_code);
        ((x / spacing).round_ties_even() * spacing).clamp(-largest, largest)
    }

    fn code(&self, x: f32) -> u8 {
        let rounded = self.round(x).to_bits();
        (0..=u8::MAX).find(|&code| self.value(code).to_bits() == rounded).expect("x is a number")
    }
}

pub(super) fn eight_bit_floats_round_and_saturate(t: &Subject) -> Outcome {
    let x = awkward_floats();
    let (e4m3, e5m2) = (|at: usize| E4M3.round(x[at]), |at: usize| E5M2.round(x[at]));
    program(t)?.check("fp8_rounding", &x, &[("e4m3", &e4m3), ("e5m2", &e5m2)])
}

pub(super) fn eight_bit_floats_pack_in_pairs_and_quads(t: &Subject) -> Outcome {
    let (program, x) = (program(t)?, &awkward_floats()[..512]);
    for kind in [E4M3, E5M2] {
        let quads = |narrow: fn(f32) -> f32| {
            let codes: Vec<_> = x.iter().map(|&x| kind.code(narrow(x))).collect();
            move |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|other| codes[at ^ other]))
        };
        let floats = quads(|x| x);
        let halves = quads(|x| f16::from_f32(x).into());
        let bfloats = quads(|x| bf16::from_f32(x).into());
        program.check(
            &format!("{}_packing", kind.name),
            x,
            &[
                ("pair of float2", &|at| floats(at) & 0xffff),
                ("pair of double2", &|at| floats(at) & 0xffff),
                ("pair of halves", &|at| halves(at) & 0xffff),
                ("pair of bfloat16s", &|at| bfloats(at) & 0xffff),
                ("quad of float4", &floats),
                ("quad of double4", &floats),
                ("quad of halves", &halves),
                ("quad of bfloat16s", &bfloats),
                ("__nv_cvt_float2_to_fp8x2", &|at| floats(at) & 0xffff),
                ("__nv_cvt_halfraw2_to_fp8x2", &|at| halves(at) & 0xffff),
                ("__nv_cvt_bfloat16raw2_to_fp8x2", &|at| bfloats(at) & 0xffff),
            ],
        )?;

        // Every code, in every place.
        let codes: Vec<_> =
            (0..=u8::MAX).map(|code| [0, 37, 130, 201].map(|by| code.wrapping_add(by))).collect();
        let (codes, kind) = (&codes, &kind);
        let [x, y, z, w] = [0, 1, 2, 3].map(|place| move |at: usize| kind.value(codes[at][place]));
        program.check_with(
            &format!("{}_unpacking", kind.name),
            codes,
            &[
                ("quad's x", &x),
                ("quad's y", &y),
                ("quad's z", &z),
                ("quad's w", &w),
                ("pair's x", &x),
                ("pair's y", &y),
                ("pair as halves", &y),
                ("raw pair's field", &x),
                ("raw pair as halves", &y),
            ],
            identical,
        )?;
    }
    Ok(())
}
