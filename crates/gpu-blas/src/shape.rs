//! What a product is, and the checks that make it safe.

use bytemuck::{Pod, Zeroable};
use gpu_runtime::{Error, ErrorKind, Result};

use crate::element::Kind;

/// The arithmetic that a product may use. An engine may always be more exact than was asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Sums are kept in `f32`, or in `f64` for `f64`.
    #[default]
    Full,
    /// For `f16`: sums may be kept in `f16`.
    Half,
    /// For `f32`: the operands may be rounded to TF32, which has ten bits of fraction.
    Tf32,
}

/// The shape of `c = alpha * a * b + beta * c`, where `a` is `m` by `k`, `b` is `k` by `n`, and `c` is `m`
/// by `n`. Matrices are stored by rows.
///
/// ```
/// use gpu_blas::Gemm;
///
/// // The scores of 8 heads of 64, whose queries and keys lie side by side in rows of 512.
/// let (queries, keys) = (10, 30);
/// let scores = Gemm::new(queries, keys, 64)
///     .transpose_b()
///     .alpha(0.125)
///     .leading_dimensions([512, 512, keys])
///     .batch(8, [64, 64, queries * keys]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Gemm {
    sizes: [usize; 3],
    transposed: [bool; 2],
    leading: Option<[usize; 3]>,
    batch: usize,
    strides: [usize; 3],
    alpha: f64,
    beta: f64,
    precision: Precision,
}

impl Gemm {
    /// One product of dense matrices, with an alpha of 1 and a beta of 0.
    pub const fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            sizes: [m, n, k],
            transposed: [false; 2],
            leading: None,
            batch: 1,
            strides: [0; 3],
            alpha: 1.0,
            beta: 0.0,
            precision: Precision::Full,
        }
    }

    /// `a` is stored as `k` rows of `m`.
    pub const fn transpose_a(mut self) -> Self {
        self.transposed[0] = true;
        self
    }

    /// `b` is stored as `n` rows of `k`, as a linear layer's weights are.
    pub const fn transpose_b(mut self) -> Self {
        self.transposed[1] = true;
        self
    }

    /// For `a`, `b` and `c`, the elements from the start of one stored row to the start of the next.
    pub const fn leading_dimensions(self, leading: [usize; 3]) -> Self {
        Self { leading: Some(leading), ..self }
    }

    /// Makes `count` products. `strides` are the elements from one `a`, `b` and `c` to the next. A
    /// stride of 0 uses one `a` or `b` for them all. Results may follow each other or lie side by side.
    pub const fn batch(self, count: usize, strides: [usize; 3]) -> Self {
        Self { batch: count, strides, ..self }
    }

    /// Scales the product. It is rounded to the type of the sums.
    pub const fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Scales what `c` held. It is rounded to the type of the sums.
    pub const fn beta(self, beta: f64) -> Self {
        Self { beta, ..self }
    }

    /// Allows less exact arithmetic.
    pub const fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Checks it against buffers of these `lengths`. `None` if it has no result.
    #[inline]
    pub(crate) fn check(&self, kind: Kind, lengths: [usize; 3]) -> Result<Option<Product>> {
        let Self { sizes: [m, n, k], batch, precision, .. } = *self;
        let refuse = |kind, message| Err(Error::new(kind, message));
        if !matches!(
            (precision, kind),
            (Precision::Full, _) | (Precision::Half, Kind::F16) | (Precision::Tf32, Kind::F32)
        ) {
            let message = format!("`Precision::{precision:?}` is not for {kind:?} elements");
            return refuse(ErrorKind::InvalidArgument, message);
        }
        let [m32, n32, k32, batch32] =
            [int("m", m)?, int("n", n)?, int("k", k)?, int("the batch", batch)?];
        let stored = |at: usize, rows, width| match self.transposed.get(at) {
            Some(true) => (width, rows),
            _ => (rows, width),
        };
        let mut matrices = [Matrix::zeroed(); 3];
        for (at, (rows, width)) in
            [stored(0, m, k), stored(1, k, n), (m, n)].into_iter().enumerate()
        {
            let (name, length) = (["a", "b", "c"][at], lengths[at]);
            let leading = self.leading.map_or(width, |all| all[at]);
            if leading < width {
                let message = format!(
                    "the rows of `{name}` have {width} elements, but its leading dimension is {leading}"
                );
                return refuse(ErrorKind::InvalidArgument, message);
            }
            let leading32 = int("a leading dimension", leading.max(1))?;
            let is_empty = rows == 0 || width == 0 || batch == 0;
            let stride = if is_empty || batch == 1 { 0 } else { self.strides[at] };
            if !is_empty {
                // Each factor is under 2^64, and one of each two is under 2^31.
                let span =
                    |count: usize, step: usize, last| (count - 1) as u128 * step as u128 + last;
                let one = span(rows, leading, width as u128);
                let all = span(batch, stride, one);
                if all > length as u128 {
                    let message =
                        format!("`{name}` needs {all} elements, but its buffer has {length}");
                    return refuse(ErrorKind::OutOfBounds, message);
                }
                let side_by_side =
                    stride >= width && leading as u128 >= span(batch, stride, width as u128);
                if at == 2 && batch > 1 && (stride as u128) < one && !side_by_side {
                    let message = format!(
                        "with a stride of {stride}, the batch's results neither follow each other \
                         nor lie side by side in rows of {leading}"
                    );
                    return refuse(ErrorKind::InvalidArgument, message);
                }
            }
            let is_transposed = self.transposed.get(at).is_some_and(|&it| it).into();
            matrices[at] = Matrix { stride: stride as i64, leading: leading32, is_transposed };
        }
        let [a, b, c] = matrices;
        let rounded = |it: f64| if kind == Kind::F64 { it } else { f64::from(it as f32) };
        let (alpha, beta) = (rounded(self.alpha), rounded(self.beta));
        // With either at 0, no engine may read `a` and `b`, or multiply an empty sum by infinity.
        let (k, alpha) = if k == 0 || alpha == 0.0 { (0, 0.0) } else { (k32, alpha) };
        let (m, n, batch, is_lax) = (m32, n32, batch32, (precision != Precision::Full).into());
        let product = Product { a, b, c, alpha, beta, is_lax, m, n, k, batch };
        Ok((m > 0 && n > 0 && batch > 0).then_some(product))
    }
}

#[inline]
fn int(name: &str, value: usize) -> Result<i32> {
    i32::try_from(value).map_err(|_| {
        let message = format!("{name} is {value}, and must be less than 2^31");
        Error::new(ErrorKind::Overflow, message)
    })
}

/// How one operand is stored. `kernels.cu` has the same struct.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Matrix {
    pub(crate) stride: i64,
    pub(crate) leading: i32,
    pub(crate) is_transposed: i32,
}

impl Matrix {
    /// The elements from one row of the operand to the next, and from one column to the next.
    pub(crate) fn steps(self) -> [isize; 2] {
        let leading = self.leading as isize;
        if self.is_transposed != 0 { [1, leading] } else { [leading, 1] }
    }
}

/// A [`Gemm`] that fits its buffers. Only `k` may be 0. `kernels.cu` has the same struct.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Product {
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    pub(crate) c: Matrix,
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    /// Whether the element type's less exact [`Precision`] is allowed.
    pub(crate) is_lax: i64,
    pub(crate) m: i32,
    pub(crate) n: i32,
    pub(crate) k: i32,
    pub(crate) batch: i32,
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn what_is_accepted_stays_in_its_buffers_and_writes_no_element_twice() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200_000 {
            let mut three = |most| [(); 3].map(|()| random.usize(..most));
            let ([m, n, k], lengths) = (three(4), three(60));
            let mut gemm =
                Gemm::new(m, n, k).leading_dimensions(three(9)).batch(three(4)[0], three(12));
            gemm.transposed = [random.bool(), random.bool()];
            let Ok(Some(it)) = gemm.check(Kind::F32, lengths) else { continue };
            accepted += 1;
            for (at, (matrix, rows, columns)) in
                [(it.a, m, k), (it.b, k, n), (it.c, m, n)].into_iter().enumerate()
            {
                let [down, across] = matrix.steps().map(|step| step as usize);
                let place = |i: usize| {
                    i / (rows * columns) * matrix.stride as usize
                        + i / columns % rows * down
                        + i % columns * across
                };
                let places: Vec<_> = (0..it.batch as usize * rows * columns).map(place).collect();
                assert!(places.iter().all(|&place| place < lengths[at]), "{gemm:?}");
                assert!(
                    at < 2 || HashSet::<_>::from_iter(&places).len() == places.len(),
                    "{gemm:?}"
                );
            }
        }
        assert!(accepted > 10_000, "{accepted}");
    }
}
