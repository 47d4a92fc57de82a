//! The table of intrinsics: each one's result type, and its value at the edges.
//!
//! A *row* is a C++ expression over the arguments `a` to `d`, with a reference in Rust. A *sample* is
//! one choice of arguments, with the bits that the expression must give. Most rows take every
//! combination of their types' edge values. The table demands only what NVIDIA's documents promise,
//! so a reference gives no value where they are silent, and any NaN stands for any other.
//!
//! The conformance suite runs every sample on the device. `cargo xtask check-kernels` has AMD's
//! compiler fold samples into constants, and checks that the table names all that the dialect defines.

mod floats;
mod integers;
mod maths;
mod narrow_floats;
mod packed;
mod row;
mod threads;
mod types;

use std::fmt::Write;

pub use row::{Folds, Row, Sample};

/// Rows that are compiled together.
pub struct Part {
    /// What they have in common.
    pub name: &'static str,
    headers: &'static [&'static str],
    /// Makes them.
    pub rows: fn() -> Vec<Row>,
}

/// Bits, integer arithmetic, `min` and `max`, and vectors.
pub const INTEGERS: Part = Part { name: "integers", headers: &[], rows: integers::rows };
/// Arithmetic and conversions that name their rounding.
pub const FLOATS: Part = Part { name: "floats", headers: &[], rows: floats::rows };
/// The maths library, and its fast forms.
pub const MATHS: Part = Part { name: "maths", headers: &[], rows: maths::rows };
/// `__half` and `__half2`.
pub const HALF: Part = Part { name: "half", headers: &["cuda_fp16.h"], rows: narrow_floats::half };
/// `__nv_bfloat16` and `__nv_bfloat162`.
pub const BFLOAT16: Part =
    Part { name: "bfloat16", headers: &["cuda_bf16.h"], rows: narrow_floats::bfloat16 };
/// The 8-bit floats.
pub const FLOAT8: Part =
    Part { name: "float8", headers: &["cuda_fp8.h"], rows: narrow_floats::float8 };
/// Atomics, loads and stores, and what warps, tiles and blocks do together.
pub const THREADS: Part =
    Part { name: "threads", headers: &["cooperative_groups.h"], rows: threads::rows };
/// The whole table.
pub const PARTS: [Part; 7] = [INTEGERS, FLOATS, MATHS, HALF, BFLOAT16, FLOAT8, THREADS];

impl Part {
    /// A function `row_N` for each of `rows`, which also asserts its type. The macro `ROWS(EACH)` lists
    /// their numbers.
    pub fn functions(&self, rows: &[Row]) -> String {
        let mut text: String = self.headers.iter().map(|it| format!("#include <{it}>\n")).collect();
        text += include_str!("../../dialect/intrinsics.h");
        text.extend(rows.iter().enumerate().map(|(number, row)| row.function(number)));
        text += "#define ROWS(EACH)";
        for number in 0..rows.len() {
            let _ = write!(text, " EACH({number})");
        }
        text + "\n"
    }

    /// A kernel `samples` for blocks of one thread. Each reads a row's number and four arguments, and
    /// writes whether this target has the row, and the result.
    pub fn kernel(&self, rows: &[Row]) -> String {
        self.functions(rows) + "SAMPLES_KERNEL\n"
    }
}
