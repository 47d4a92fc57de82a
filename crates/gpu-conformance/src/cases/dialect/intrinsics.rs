//! The table of intrinsics, with arguments that reach the kernel at run time.

use gpu_kernels::intrinsics::{self, Part};
use gpu_runtime::{Grid, Source};

use super::program::Program;
use crate::case::Outcome;
use crate::subject::Subject;

fn check(t: &Subject, part: &Part) -> Outcome {
    let rows = (part.rows)();
    let program =
        Program::new(t, Source::new(part.kernel(&rows)).named(format!("{}.cu", part.name)))?;
    let mut input = Vec::new();
    for (number, row) in (0..).zip(&rows) {
        input.extend(row.samples.iter().flat_map(|it| std::iter::once(number).chain(it.arguments)));
    }
    let samples = input.len() / 5;
    let output: Vec<u64> =
        program.run("samples", Grid::new(samples as u32, 1), &input, 2 * samples)?;

    let (mut answers, mut wrong) = (output.chunks(2), Vec::new());
    for row in &rows {
        let answers: Vec<_> = answers.by_ref().take(row.samples.len()).collect();
        if answers.iter().all(|answer| answer[0] == 1) {
            wrong.extend(row.complaint(row.samples.iter().zip(answers.iter().map(|it| it[1]))));
        } else if row.condition.is_none() {
            wrong.push(format!("{} did not run", row.title()));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} of {} rows are wrong:\n{}",
        wrong.len(),
        rows.len(),
        wrong.join("\n")
    );
    Ok(())
}

pub(super) fn edge_values_of_integers(t: &Subject) -> Outcome {
    check(t, &intrinsics::INTEGERS)
}

pub(super) fn edge_values_of_floats(t: &Subject) -> Outcome {
    check(t, &intrinsics::FLOATS)
}

pub(super) fn edge_values_of_maths(t: &Subject) -> Outcome {
    check(t, &intrinsics::MATHS)
}

pub(super) fn edge_values_of_half(t: &Subject) -> Outcome {
    check(t, &intrinsics::HALF)
}

pub(super) fn edge_values_of_bfloat16(t: &Subject) -> Outcome {
    check(t, &intrinsics::BFLOAT16)
}

pub(super) fn edge_values_of_eight_bit_floats(t: &Subject) -> Outcome {
    check(t, &intrinsics::FLOAT8)
}

pub(super) fn edge_values_of_atomics_and_warps(t: &Subject) -> Outcome {
    check(t, &intrinsics::THREADS)
}
