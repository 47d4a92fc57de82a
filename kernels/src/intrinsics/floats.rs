//! Arithmetic and conversions that name their rounding.

use super::row::{Row, row};
use super::types::*;

/// The integers, after their names within the names of conversions.
pub(super) const INTEGERS: [(&str, Type); 4] =
    [("int", I32), ("uint", U32), ("ll", I64), ("ull", U64)];

pub(super) fn rows() -> Vec<Row> {
    [arithmetic(), conversions(), reinterpretations()].into_iter().flatten().collect()
}

/// `a * b + c`, close enough to round once more to `kind`.
pub(super) fn fused(kind: Type, [a, b, c, _]: [f64; 4]) -> f64 {
    let sum = a.mul_add(b, c);
    if kind == F64 || !sum.is_finite() {
        return sum;
    }
    // The product is exact, so the sum's error can be found. It matters only if the sum is a tie.
    let (large, small) = if (a * b).abs() > c.abs() { (a * b, c) } else { (c, a * b) };
    match small - (sum - large) {
        error if error == 0.0 || sum.to_bits() & 1 == 1 => sum,
        error if error > 0.0 => sum.next_up(),
        _ => sum.next_down(),
    }
}

/// Factors whose product is not exact in `kind`, and the negation of the rounded product.
pub(super) fn cancelling(kind: Type) -> [f64; 3] {
    let tenth = kind.nearest(0.1);
    [tenth, tenth, -kind.nearest(tenth * tenth)]
}

fn arithmetic() -> Vec<Row> {
    let mut rows = vec![
        row(F32, "__saturatef(a)", &[F32]).real(|[a, ..]| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        row(F32, "__frsqrt_rn(a)", &[F32]).partly_folding().real(|[a, ..]| 1.0 / a.sqrt()),
        row(F32, "__fmaf_ieee_rn(a, b, c)", &[F32; 3])
            .also(&cancelling(F32))
            .real(|x| fused(F32, x)),
    ];
    for (f, fma, kind) in [('f', "__fmaf_rn", F32), ('d', "__fma_rn", F64)] {
        let of = |name: &str, arity| row(kind, format!("__{f}{name}"), &vec![kind; arity]);
        rows.extend([
            of("add_rn(a, b)", 2).real(|[a, b, ..]| a + b),
            of("sub_rn(a, b)", 2).real(|[a, b, ..]| a - b),
            of("mul_rn(a, b)", 2).real(|[a, b, ..]| a * b),
            of("div_rn(a, b)", 2).real(|[a, b, ..]| a / b),
            of("rcp_rn(a)", 1).real(|[a, ..]| 1.0 / a),
            of("sqrt_rn(a)", 1).partly_folding().real(|[a, ..]| a.sqrt()),
            row(kind, format!("{fma}(a, b, c)"), &[kind; 3])
                .also(&cancelling(kind))
                .real(|x| fused(kind, x)),
        ]);
        // Either intrinsic is enough to keep the two operations apart.
        let (add, mul) = (format!("__{f}add_rn"), format!("__{f}mul_rn"));
        for apart in [
            format!("{add}({mul}(a, b), c)"),
            format!("{mul}(a, b) + c"),
            format!("{add}(a * b, c)"),
        ] {
            let apart = row(kind, apart, &[kind; 3]).also(&cancelling(kind));
            rows.push(apart.real(|[a, b, c, _]| kind.nearest(a * b) + c));
        }
    }
    rows
}

fn conversions() -> Vec<Row> {
    let mut rows = Vec::new();
    for (mode, rounding) in ROUNDINGS {
        let convert = |(from, source), (to, result)| {
            row(result, format!("__{from}2{to}_{mode}(a)"), &[source]).rounded(rounding)
        };
        rows.push(convert(("double", F64), ("float", F32)).converts());
        for float in [("float", F32), ("double", F64)] {
            for integer in INTEGERS {
                rows.push(convert(float, integer).saturates());
                // CUDA has only one form of a conversion that is always exact.
                if mode == "rn" || float.1.width() <= integer.1.width() {
                    rows.push(convert(integer, float).converts());
                }
            }
        }
    }
    rows
}

fn reinterpretations() -> Vec<Row> {
    let bits = |a: Value| i128::from(F64.bits(a, Rounding::Nearest));
    let word = |name, by: u32| {
        row(I32, format!("__double2{name}int(a)"), &[F64])
            .gives(|[a, ..]| Some(Value::Integer(bits(a) >> by)))
    };
    vec![
        row(I32, "__float_as_int(a)", &[F32]).keeps_bits(),
        row(U32, "__float_as_uint(a)", &[F32]).keeps_bits(),
        row(F32, "__int_as_float(a)", &[I32]).keeps_bits(),
        row(F32, "__uint_as_float(a)", &[U32]).keeps_bits(),
        row(I64, "__double_as_longlong(a)", &[F64]).keeps_bits(),
        row(F64, "__longlong_as_double(a)", &[I64]).keeps_bits(),
        word("hi", 32),
        word("lo", 0),
        row(F64, "__hiloint2double(a, b)", &[I32; 2]).gives(|[a, b, ..]| {
            Some(F64.value((a.integer() << 32 | U32.wrap(b.integer())) as u64))
        }),
    ]
}
