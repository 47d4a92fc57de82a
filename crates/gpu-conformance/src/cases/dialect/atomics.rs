//! libcu++'s `atomic` and `atomic_ref`.

use std::fmt::Debug;

use gpu_runtime::{Grid, Pod};

use super::program::{Program, Row, long_words, source};
use crate::case::{Outcome, words};
use crate::subject::Subject;

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("atomics.cu", gpu_kernels::dialect::ATOMICS))
}

/// An operation on an atomic: its name, its result, and the value that it leaves.
type Step<T> = (&'static str, T, T);

/// The kernels' `arithmetic`, for an atomic that holds `a`.
fn arithmetic<T: Copy + PartialOrd + From<u8>>(a: T, b: T, sum: T, difference: T) -> Vec<Step<T>> {
    let (least, most) = if a < b { (a, b) } else { (b, a) };
    vec![
        ("assignment", b, b),
        ("exchange", a, b),
        ("fetch_add", a, sum),
        ("fetch_sub", a, difference),
        ("fetch_min", a, least),
        ("fetch_max", a, most),
        ("+=", sum, sum),
        ("-=", difference, difference),
        ("compare_exchange of the value", 1.into(), b),
        ("compare_exchange of another", a, if a == b { 1.into() } else { a }),
    ]
}

/// Compares the table of `kernel` with the `steps` of each thread.
fn check_steps<T: Copy, Cell: Pod + Send + Sync + Debug + PartialEq>(
    program: &Program,
    kernel: &str,
    input: &[Cell],
    cell: fn(T) -> Cell,
    steps: impl Fn(Cell, Cell) -> Vec<Step<T>>,
) -> Outcome {
    let steps: Vec<_> = (0..input.len()).map(|at| steps(input[at], input[at ^ 1])).collect();
    let row = |row: usize| {
        let steps = &steps;
        let name = format!("{} ({})", steps[0][row / 2].0, ["result", "value left"][row % 2]);
        (name, move |at: usize| cell([steps[at][row / 2].1, steps[at][row / 2].2][row % 2]))
    };
    let rows: Vec<_> = (0..2 * steps[0].len()).map(row).collect();
    let rows: Vec<Row<'_, Cell>> = rows.iter().map(|(name, row)| (&**name, row as _)).collect();
    program.check(kernel, input, &rows)
}

pub(super) fn atomic_objects_have_each_operation(t: &Subject) -> Outcome {
    let (program, mut x) = (program(t)?, long_words(1, 256));
    x[..6].copy_from_slice(&[7, 7, u64::MAX, 0, 1 << 63, (1 << 63) - 1]);
    let check = |kernel, wrap: fn(i128) -> i128| {
        let steps = |a: u64, b: u64| {
            let (a, b) = (wrap(a.into()), wrap(b.into()));
            let mut steps = arithmetic(a, b, wrap(a + b), wrap(a - b));
            steps.extend([("fetch_and", a, a & b), ("fetch_or", a, a | b), ("^=", a ^ b, a ^ b)]);
            steps.extend([("++", a, wrap(a + 1)), ("--", wrap(a - 1), wrap(a - 1))]);
            steps
        };
        check_steps(&program, kernel, &x, |it| it as u64, steps)
    };
    check("on_i8", |it| (it as i8).into())?;
    check("on_u16", |it| (it as u16).into())?;
    check("on_i32", |it| (it as i32).into())?;
    check("on_u32", |it| (it as u32).into())?;
    check("on_i64", |it| (it as i64).into())?;
    check("on_u64", |it| (it as u64).into())?;

    // Eighths, whose sums are exact.
    let x: Vec<_> = x.iter().map(|&word| f64::from(word as i16) / 8.0).collect();
    ["on_f32", "on_f64"].into_iter().try_for_each(|kernel| {
        check_steps(&program, kernel, &x, |it| it, |a, b| arithmetic(a, b, a + b, a - b))
    })
}

pub(super) fn atomic_objects_lose_no_update(t: &Subject) -> Outcome {
    let x = words(2, 16 * 128);
    let totals: Vec<u32> = program(t)?.run("contend", Grid::new(16, 128), &x, 12)?;
    let sum = x.iter().copied().fold(0, u32::wrapping_add);
    let (column, &most) = x.iter().enumerate().max_by_key(|(_, x)| **x).expect("there are words");
    let byte = |at: usize| x.iter().skip(at).step_by(4).fold(0, |all, &x| all ^ x as u8);
    let expected = [
        ("sum", sum),
        ("sum of blocks", sum),
        ("product", x.iter().map(|x| x | 1).fold(1, u32::wrapping_mul) - 1),
        ("count", x.len() as u32),
        ("sum of floats", (x.iter().map(|x| x % 64).sum::<u32>() as f32).to_bits()),
        ("greatest float", (most as f32).to_bits()),
        ("least", x.iter().map(|&x| x as i32).fold(0, i32::min) as u32),
        ("bytes", u32::from_le_bytes(std::array::from_fn(byte))),
        ("struct's value", most),
        ("struct's column", column as u32),
        ("pointer", 3 * x.len() as u32),
    ];
    for ((name, expected), found) in expected.into_iter().zip(totals) {
        assert_eq!(found, expected, "{name}");
    }
    Ok(())
}

pub(super) fn atomic_objects_order_plain_memory(t: &Subject) -> Outcome {
    let x = words(3, 64);
    let mailbox: Vec<u32> = program(t)?.run("publish", Grid::new(64, 128), &x, 5 + 64)?;
    let sum = x.iter().copied().fold(0, u32::wrapping_add);
    assert_eq!(mailbox[..3], [sum; 3], "the sums under a lock, after fences and after a wait");
    Ok(())
}

pub(super) fn atomic_objects_can_be_spun_on(t: &Subject) -> Outcome {
    program(t)?.check("spin", &[6u32; 128], &[("the flag", &|at| if at < 64 { 7u32 } else { 0 })])
}
