//! `wmma`'s matrix fragments.

use gpu_runtime::Grid;

use super::program::{Program, long_words, source};
use crate::case::Outcome;
use crate::subject::Subject;

#[derive(Clone, Copy)]
enum Major {
    Row,
    Column,
}

impl Major {
    /// An element of a matrix of `rows` by `columns`, whose lines are at least 16 values apart.
    fn get(self, matrix: &[f32], [rows, columns]: [usize; 2], row: usize, column: usize) -> f32 {
        match self {
            Self::Row => matrix[row * columns.max(16) + column],
            Self::Column => matrix[column * rows.max(16) + row],
        }
    }
}

pub(super) fn fragments_multiply_in_each_type_and_shape(t: &Subject) -> Outcome {
    use Major::{Column, Row};
    let program = Program::new(t, source("fragments.cu", gpu_kernels::dialect::FRAGMENTS))?;
    // Every type holds these exactly, and their sums too.
    let x: Vec<_> = long_words(5, 2 * 3 * 512).iter().map(|word| (word % 9) as f32 - 4.0).collect();
    for (kernel, [m, n, k], [a, b, c]) in [
        ("halves", [16, 16, 16], [Row, Row, Row]),
        ("half_sums", [16, 16, 16], [Column, Column, Column]),
        ("bfloats", [32, 8, 16], [Row, Row, Column]),
        ("bytes", [8, 32, 16], [Row, Column, Row]),
        ("tf32s", [16, 16, 8], [Column, Row, Row]),
        ("doubles", [8, 8, 4], [Row, Column, Row]),
    ] {
        let element = |at: usize| {
            let (x, row, column) = (&x[at / (m * n) * 3 * 512..], at / n % m, at % n);
            let product =
                |step| a.get(x, [m, k], row, step) * b.get(&x[512..], [k, n], step, column);
            2.0 * ((0..k).map(product).sum::<f32>() + c.get(&x[1024..], [m, n], row, column)) + 1.0
        };
        let found = program.run::<_, f32>(kernel, Grid::new(1, 64), &x, 2 * m * n)?;
        assert_eq!(found, Vec::from_iter((0..2 * m * n).map(element)), "{kernel}");
    }
    // Steps of a quarter of tf32's last place, so that ties come up.
    let x: Vec<_> = (0..128u8).map(|at| 1.0 + f32::from(at) / 4096.0).collect();
    program.check("round_to_tf32", &x, &[("rounding", &|at| (x[at] * 1024.0).round() / 1024.0)])
}
