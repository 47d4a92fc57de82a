use gpu_runtime::Grid;

use super::program::{Program, source};
use crate::case::{Outcome, assert_same, words};
use crate::subject::Subject;

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("unasked.cu", gpu_kernels::dialect::UNASKED))
}

pub(super) fn what_nvcc_declares_needs_no_include(t: &Subject) -> Outcome {
    let x = words(1, 128);
    let (low, high) = (|at: usize| f64::from(x[at] as u16), |at: usize| f64::from(x[at] >> 16));
    program(t)?.check(
        "unasked_names",
        &x,
        &[
            ("std::swap and std::make_pair", &|at| high(at) + 0.5),
            ("std::min", &|at| low(at).min(high(at))),
            ("std::max of a list", &|at| low(at).max(high(at)).max(30000.0)),
            ("std::floorf", &|at| (high(at) / 4.0).floor()),
            ("INT_MAX", &|_| i32::MAX.into()),
            ("FLT_MAX", &|_| f32::MAX.into()),
            ("M_PI", &|_| std::f64::consts::PI),
            ("std::numeric_limits", &|_| i16::MIN.into()),
            ("std::make_index_sequence", &|_| (0..11).sum::<u32>().into()),
            ("a constant that is made of another", &|_| -0.125),
        ],
    )
}

pub(super) fn a_source_keeps_the_names_that_it_declares(t: &Subject) -> Outcome {
    let (x, source) = (words(1, 32), source("own_names.cu", gpu_kernels::dialect::OWN_NAMES));
    let found: Vec<u32> = Program::new(t, source)?.run("own_names", Grid::new(1, 32), &x, 32)?;
    assert_same(&found, &x.iter().map(|x| 1000 + 7 + 3 + 5 + x % 10).collect::<Vec<_>>());
    Ok(())
}

pub(super) fn indices_copy_as_vectors(t: &Subject) -> Outcome {
    let (x, thread) = (words(1, 256), |at: usize| at as u32 % 128);
    program(t)?.check(
        "copied_indices",
        &x,
        &[
            ("a uint3 of threadIdx", &thread),
            ("a uint3 of blockIdx", &|at| at as u32 / 128),
            ("a changed copy", &|at| thread(at).wrapping_add(x[at])),
            ("threadIdx after that", &thread),
            ("indices as arguments", &|at| thread(at) + 128),
            ("a dim3 of threadIdx", &thread),
        ],
    )
}

pub(super) fn vectors_take_the_sources_own_operators(t: &Subject) -> Outcome {
    let words = words(1, 128);
    let x = |at: usize| (words[at] % 100) as i32;
    program(t)?.check(
        "users_operators",
        &words,
        &[
            ("the real part of *", &|at| x(at) * x(at) - 1),
            ("the imaginary part of *", &|at| 2 * x(at)),
            ("*=, negation and scaling", &|at| -6 * x(at)),
            ("operators that a macro defines", &|at| x(at) + 4),
        ],
    )
}

pub(super) fn alignas_holds_however_it_is_spelled(t: &Subject) -> Outcome {
    let rows = ["spaced out", "after a macro", "from a macro"].map(|name| (name, &(|_| 0u32) as _));
    program(t)?.check("alignments", &words(1, 128), &rows)
}
