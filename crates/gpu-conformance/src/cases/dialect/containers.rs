//! Arrays, spans, tuples and operators as objects.

use super::program::{Program, source};
use crate::case::{Outcome, words};
use crate::subject::Subject;

/// How the kernels for `std` and for `cuda::std` start.
const LIBRARIES: [&str; 2] = ["standard", "libcu"];

/// The program, and four digits for each thread. They are under 5, so that many are equal.
fn prepare(t: &Subject) -> Outcome<(Program, Vec<[i32; 4]>)> {
    let digits = |word: u32| word.to_le_bytes().map(|byte| i32::from(byte % 5));
    let mut x: Vec<_> = words(1, 256).into_iter().map(digits).collect();
    x[1] = x[0];
    Ok((Program::new(t, source("containers.cu", gpu_kernels::dialect::CONTAINERS))?, x))
}

fn number(digits: &[i32]) -> i32 {
    digits.iter().fold(0, |number, digit| 10 * number + digit)
}

pub(super) fn arrays_hold_and_spans_view_elements(t: &Subject) -> Outcome {
    let (program, x) = prepare(t)?;
    for library in LIBRARIES {
        program.check(
            &format!("{library}_arrays"),
            &x,
            &[
                ("loop", &|at| x[at].iter().sum::<i32>()),
                ("front", &|at| x[at][0]),
                ("back", &|at| x[at][3]),
                ("at", &|at| x[at][x[at][0] as usize & 3]),
                ("get", &|at| x[at][2]),
                ("end", &|at| x[at][1]),
                ("data", &|at| x[at][2]),
                ("size", &|_| 4),
                ("fill", &|at| x[at][3]),
                ("shared", &|at| x[at ^ 1][2]),
                ("==", &|at| (x[at] == x[at ^ 1]).into()),
                ("<", &|at| (x[at] < x[at ^ 1]).into()),
                (">=", &|at| (x[at] >= x[at ^ 1]).into()),
                ("swap", &|at| x[at ^ 1][0]),
            ],
        )?;
    }
    program.check(
        "spans",
        &x,
        &[
            ("of an array", &|at| number(&x[at])),
            ("of a plain array", &|at| number(&[x[at][3], x[at][0]])),
            ("of a pointer", &|at| number(&x[at][..3])),
            ("subspan", &|at| number(&x[at][1..3])),
            ("last", &|at| number(&x[at][2..])),
            ("first", &|at| x[at][0]),
            ("empty", &|_| 0),
            ("size_bytes", &|_| 12),
            ("write", &|_| 9),
        ],
    )
}

pub(super) fn tuples_pack_and_unpack(t: &Subject) -> Outcome {
    let (program, x) = prepare(t)?;
    LIBRARIES.into_iter().try_for_each(|library| {
        program.check(
            &format!("{library}_tuples"),
            &x,
            &[
                ("first binding", &|at| x[at][0] / 4),
                ("second binding", &|at| x[at][0] % 4),
                ("conversion", &|at| x[at][1] / 4 + 10),
                ("default", &|_| 0),
                ("tuple_cat and apply", &|at| number(&x[at][..3])),
                ("<", &|at| (x[at][..2] < x[at][1..3]).into()),
                ("==", &|at| (x[at][..2] == x[at][1..3]).into()),
                ("first tied", &|at| x[at][1]),
                ("last tied", &|at| x[at][2]),
            ],
        )
    })
}

pub(super) fn operators_are_objects(t: &Subject) -> Outcome {
    let (program, x) = prepare(t)?;
    let (a, b) = (|at: usize| x[at][0], |at: usize| x[at][1] + 1);
    LIBRARIES.into_iter().try_for_each(|library| {
        program.check(
            &format!("{library}_operators"),
            &x,
            &[
                ("plus", &|at| a(at) + b(at)),
                ("minus", &|at| a(at) - b(at)),
                ("multiplies", &a),
                ("divides", &|at| a(at) / b(at)),
                ("modulus", &|at| a(at) % b(at)),
                ("negate", &|at| -a(at)),
                ("bit_xor", &|at| a(at) ^ b(at)),
                ("less", &|at| (a(at) < b(at)).into()),
                ("greater_equal", &|at| (a(at) >= b(at)).into()),
                ("logical_not", &|at| (a(at) == 0).into()),
                ("maximum", &|at| a(at).max(b(at))),
                ("minimum", &|at| a(at).min(b(at))),
            ],
        )
    })
}
