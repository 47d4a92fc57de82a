use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::program::{Program, Row, long_words, source, within};
use crate::case::Outcome;
use crate::subject::Subject;

// The C library's, which Rust's lacks.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

type Function = (&'static str, fn(f64) -> f64);

const LIBRARY: [Function; 50] = [
    ("sqrt", f64::sqrt),
    ("rsqrt", |x| x.sqrt().recip()),
    ("cbrt", f64::cbrt),
    ("rcbrt", |x| x.cbrt().recip()),
    ("exp", f64::exp),
    ("exp2", f64::exp2),
    ("exp10", |x| 10f64.powf(x)),
    ("expm1", f64::exp_m1),
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("pow", |x| x.powf(x + 1.0)),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan2", |x| x.atan2(1.0 - x)),
    ("sinh", f64::sinh),
    ("cosh", f64::cosh),
    ("tanh", f64::tanh),
    ("asinh", f64::asinh),
    ("atanh", f64::atanh),
    ("sinpi", |x| (PI * x).sin()),
    ("cospi", |x| (PI * x).cos()),
    ("hypot", |x| x.hypot(x + 1.0)),
    ("norm3d", |x| x * 3f64.sqrt()),
    ("erf", |x| erf(x)),
    ("erfc", |x| erfc(x)),
    ("erfcx", |x| (x * x).exp() * erfc(x)),
    ("normcdf", |x| erfc(-x * FRAC_1_SQRT_2) / 2.0),
    ("erfinv", |x| x),
    ("erfcinv", |x| x),
    ("normcdfinv", |x| x),
    ("floor", |x| (x * 8.0).floor()),
    ("ceil", |x| (x * 8.0).ceil()),
    ("trunc", |x| (x * -8.0).trunc()),
    ("round", |x| (x * 8.0).round()),
    ("rint", |x| (x * 8.0).round_ties_even()),
    ("fmod", |x| x * 8.0 % 2.0),
    ("fabs", |x| x),
    ("copysign", |x| -x),
    ("fma", |x| x * x + x),
    ("fmin", |x| x.min(1.0 - x)),
    ("fmax with NaN", |x| x),
    ("ldexp", |x| x * 8.0),
    ("min", |x| x.min(1.0 - x)),
    ("max", |x| x.max(1.0 - x)),
    ("isnan, isinf and isfinite", |_| 7.0),
];

const FAST: [Function; 20] = [
    ("__expf", f64::exp),
    ("__exp10f", |x| 10f64.powf(x)),
    ("__logf", f64::ln),
    ("__log2f", f64::log2),
    ("__log10f", f64::log10),
    ("__sinf", f64::sin),
    ("__cosf", f64::cos),
    ("__tanf", f64::tan),
    ("__sincosf", |x| x.sin() - x.cos()),
    ("__powf", |x| x.powf(1.5)),
    ("__fdividef", f64::recip),
    ("__saturatef", |x| (4.0 * x - 1.0).clamp(0.0, 1.0)),
    ("__fadd_rn", |x| x + 1.0),
    ("__fmul_rn", |x| x * 3.0),
    ("__fdiv_rn", |x| x / 3.0),
    ("__fmaf_rn", |x| x * x + 1.0),
    ("__frcp_rn", f64::recip),
    ("__fsqrt_rn", f64::sqrt),
    ("__frsqrt_rn", |x| x.sqrt().recip()),
    ("__ldg", |x| x),
];

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("numbers.cu", gpu_kernels::dialect::NUMBERS))
}

/// From 0.1 to 0.9, in steps that hit the ties of rounding.
fn fractions() -> Vec<f32> {
    (0..384).map(|step| (step + 64) as f32 / 512.0).collect()
}

fn check_functions<T>(
    program: &Program,
    kernel: &str,
    functions: &[Function],
    narrow: fn(f64) -> T,
    tolerance: f64,
) -> Outcome
where
    T: gpu_runtime::Pod + Send + Sync + std::fmt::Debug + Into<f64>,
{
    let x: &[T] = &fractions().into_iter().map(|x| narrow(x.into())).collect::<Vec<_>>();
    let columns: Vec<_> = functions
        .iter()
        .map(|&(name, f)| (name, move |at: usize| narrow(f(x[at].into()))))
        .collect();
    let rows: Vec<Row<'_, T>> = columns.iter().map(|(name, column)| (*name, column as _)).collect();
    program.check_with(kernel, x, &rows, within(tolerance))
}

pub(super) fn maths_library_in_both_precisions(t: &Subject) -> Outcome {
    let program = program(t)?;
    check_functions(&program, "maths_float", &LIBRARY, |x| x as f32, 2e-6)?;
    check_functions(&program, "maths_double", &LIBRARY, |x| x, 1e-14)
}

pub(super) fn fast_intrinsics(t: &Subject) -> Outcome {
    check_functions(&program(t)?, "fast_maths", &FAST, |x| x as f32, 2e-5)
}

pub(super) fn vector_types_and_their_makers(t: &Subject) -> Outcome {
    let x = fractions();
    let lane = |at: usize, lane: usize| x[at / 4 * 4 + lane];
    program(t)?.check(
        "vectors",
        &x,
        &[
            ("float4", &|at| lane(at, 3)),
            ("float3", &|at| lane(at, 1)),
            ("double2", &|at| lane(at, 1)),
            ("int2", &|at| (lane(at, 0) * 100.0).trunc() * -3.0),
            ("uchar4", &|at| (2 + at % 128) as f32),
            ("ulonglong2", &|_| (1u64 << 35) as f32),
            ("dim3", &|_| 9.0),
            ("dim3 from blockDim", &|_| 128.0),
        ],
    )
}

pub(super) fn bit_and_conversion_intrinsics(t: &Subject) -> Outcome {
    let mut x = long_words(1, 512);
    x[..4].copy_from_slice(&[0, u64::MAX, 1 << 32, 1 << 31]);
    let (low, high) = (|at: usize| x[at] as u32, |at: usize| (x[at] >> 32) as u32);
    let quarters = |at| (low(at) % 64) as f32 / 4.0 - 8.0;
    let signed_bytes = |at| [low(at), high(at)].map(|word| word.to_le_bytes().map(u8::cast_signed));
    let dot = |[a, b]: [[i8; 4]; 2]| (0..4).map(|i| i64::from(a[i]) * i64::from(b[i])).sum::<i64>();
    let difference =
        |[a, b]: [[i8; 4]; 2]| std::array::from_fn(|i| a[i].saturating_sub(b[i]) as u8);
    let first_set = |bits: u64| if bits == 0 { 0 } else { u64::from(bits.trailing_zeros()) + 1 };
    program(t)?.check(
        "bits",
        &x,
        &[
            ("__popc", &|at| u64::from(low(at).count_ones())),
            ("__popcll", &|at| x[at].count_ones().into()),
            ("__clz", &|at| low(at).leading_zeros().into()),
            ("__clzll", &|at| x[at].leading_zeros().into()),
            ("__ffs", &|at| first_set(low(at).into())),
            ("__ffsll", &|at| first_set(x[at])),
            ("__brev", &|at| low(at).reverse_bits().into()),
            ("__brevll", &|at| x[at].reverse_bits()),
            ("__byte_perm", &|at| {
                u32::from_le_bytes([0, 7, 6, 1].map(|i| x[at].to_le_bytes()[i])).into()
            }),
            ("__funnelshift_l", &|at| x[at] << 5 >> 32),
            ("__funnelshift_r", &|at| x[at] >> 5 & 0xffff_ffff),
            ("__umulhi", &|at| (u64::from(low(at)) * u64::from(high(at))) >> 32),
            ("__mulhi", &|at| {
                ((i64::from(low(at) as i32) * i64::from(high(at) as i32)) >> 32) as u64
            }),
            ("__umul64hi", &|at| (u128::from(x[at]).pow(2) >> 64) as u64),
            ("__umul24", &|at| (low(at) & 0xff_ffff).wrapping_mul(high(at) & 0xff_ffff).into()),
            ("__usad", &|at| ((low(at) >> 1).abs_diff(high(at) >> 1) + 1).into()),
            ("__dp4a", &|at| (dot(signed_bytes(at)) + 7) as u64),
            ("__vsubss4", &|at| u32::from_le_bytes(difference(signed_bytes(at))).into()),
            ("min of mixed types", &|at| x[at].min(low(at).into())),
            ("max", &|at| (low(at) as i32).max(high(at) as i32) as u64),
            ("abs", &|at| (low(at) as i32 / 2).unsigned_abs().into()),
            ("__float_as_uint", &|at| quarters(at).to_bits().into()),
            ("__int_as_float", &|at| (low(at) >> 2).into()),
            ("__double_as_longlong", &|at| f64::from(quarters(at)).to_bits()),
            ("__float2int_rn", &|at| quarters(at).round_ties_even() as i64 as u64),
            ("__float2int_rz", &|at| quarters(at) as i64 as u64),
            ("__float2int_ru", &|at| quarters(at).ceil() as i64 as u64),
            ("__float2int_rd", &|at| quarters(at).floor() as i64 as u64),
        ],
    )
}
