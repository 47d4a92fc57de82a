//! `cuComplex.h` and `cuda::std::complex`.

use std::f64::consts::{LN_10, PI};

use gpu_runtime::Grid;
use num_complex::{Complex64, c64};

use super::program::{Program, Row, source, within};
use crate::case::{Outcome, words};
use crate::subject::Subject;

/// A function's name, and what it makes of a thread's number and its neighbour's.
type Function = (&'static str, fn(Complex64, Complex64) -> Complex64);

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("complex.cu", gpu_kernels::dialect::COMPLEX))
}

/// Checks the kernels for `float` and `double` whose names start with `kernel`.
fn check_functions(program: &Program, kernel: &str, functions: &[Function]) -> Outcome {
    // Odd sixteenths between -2 and 2, which lie on no branch cut.
    let part = |bits: u32| f64::from(bits % 32 * 2 + 1) / 16.0 - 2.0;
    let x: Vec<_> = words(1, 512).into_iter().map(|word| [part(word), part(word >> 8)]).collect();
    let number = |at: usize| c64(x[at][0], x[at][1]);
    let row = |row: usize| {
        let (name, function) = functions[row / 2];
        let expected = move |at: usize| {
            let z = function(number(at), number(at ^ 1));
            [z.re, z.im][row % 2]
        };
        (format!("{name} ({} part)", ["real", "imaginary"][row % 2]), expected)
    };
    let rows: Vec<_> = (0..2 * functions.len()).map(row).collect();
    let rows: Vec<Row<'_, f64>> = rows.iter().map(|(name, row)| (&**name, row as _)).collect();
    program.check_with(&format!("{kernel}_f32"), &x, &rows, within(2e-4))?;
    program.check_with(&format!("{kernel}_f64"), &x, &rows, within(1e-11))
}

pub(super) fn complex_numbers_by_named_functions(t: &Subject) -> Outcome {
    check_functions(
        &program(t)?,
        "named",
        &[
            ("cuCadd", |a, b| a + b),
            ("cuCsub", |a, b| a - b),
            ("cuCmul", |a, b| a * b),
            ("cuCdiv", |a, b| a / b),
            ("cuCfma", |a, b| a * b + a),
            ("cuConj", |a, _| a.conj()),
            ("cuCdiv of huge numbers", |a, b| a / b),
            ("cuCabs, and of a huge number", |a, _| c64(a.norm(), a.norm())),
            ("conversions", |a, _| a),
        ],
    )
}

pub(super) fn complex_numbers_by_operators(t: &Subject) -> Outcome {
    let program = program(t)?;
    check_functions(
        &program,
        "operators",
        &[
            ("sum", |a, b| a + b),
            ("difference", |a, b| a - b),
            ("product", |a, b| a * b),
            ("quotient", |a, b| a / b),
            ("negation", |a, _| -a),
            ("from a real", |a, b| b.re - a),
            ("times a real", |a, b| a * b.re),
            ("under a real", |a, b| b.re / a),
            ("assignments", |a, b| (((a + b) * a - b.re) / b).conj()),
            ("quotient of huge numbers", |a, b| a / b),
            ("comparisons", |a, b| c64(u8::from(a != b), 0)),
            ("conj", |a, _| a.conj()),
            ("abs and arg", |a, _| c64(a.norm(), a.arg())),
            ("norm, and abs of a real", |a, b| c64(a.norm_sqr(), b.re.abs())),
            ("polar", |a, b| Complex64::from_polar(b.re.abs(), a.im)),
            ("exp", |a, _| a.exp()),
            ("log", |a, _| a.ln()),
            ("log10", |a, _| a.ln() / LN_10),
            ("sqrt", |a, _| a.sqrt()),
            ("pow", |a, b| a.powc(b)),
            ("pow to a real", |a, b| a.powf(b.re)),
            ("pow to an integer", |a, _| a * a * a),
            ("sin", |a, _| a.sin()),
            ("cos", |a, _| a.cos()),
            ("tan", |a, _| a.tan()),
            ("sinh", |a, _| a.sinh()),
            ("cosh", |a, _| a.cosh()),
            ("tanh", |a, _| a.tanh()),
            ("asin", |a, _| a.asin()),
            ("acos", |a, _| a.acos()),
            ("atan", |a, _| a.atan()),
            ("asinh", |a, _| a.asinh()),
            ("acosh", |a, _| a.acosh()),
            ("atanh", |a, _| a.atanh()),
        ],
    )?;

    const INF: f64 = f64::INFINITY;
    let edges = [
        ("over zero", [INF, -INF]),
        ("over infinity", [0.0, 0.0]),
        ("times infinity", [INF, INF]),
        ("sqrt above the cut", [0.0, 2.0]),
        ("sqrt below the cut", [0.0, -2.0]),
        ("sqrt of zero", [0.0, 0.0]),
        ("log below the cut", [0.0, -PI]),
        ("exp of -infinity", [0.0, 0.0]),
        ("proj", [INF, 0.0]),
        ("acosh at a branch point", [0.0, PI]),
    ];
    let found: Vec<[f64; 2]> =
        program.run("edges", Grid::new(1, 1), &[0.0, f32::INFINITY], edges.len())?;
    for ((name, expected), found) in edges.into_iter().zip(found) {
        let agrees =
            |at: usize| found[at] == expected[at] || (found[at] - expected[at]).abs() < 1e-5;
        assert!(agrees(0) && agrees(1), "{name} gave {found:?}, not {expected:?}");
    }
    Ok(())
}
