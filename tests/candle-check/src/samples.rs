//! Launches candle's kernels as candle does, and compares their results with references.

use anyhow::{Context, Result};
use gpu_runtime::{Argument, Arguments, Buffer, Grid, Module, Pod, Stream};

const ROWS: usize = 9;
/// More than the largest block, and not a multiple of a warp.
const COLUMNS: usize = 1100;
const LEN: usize = ROWS * COLUMNS;
const EPSILON: f32 = 1e-5;

type Unary = (&'static str, fn(f64) -> f64);
type Binary = (&'static str, fn(f64, f64) -> f64);

const UNARY: [Unary; 13] = [
    ("uneg", |x| -x),
    ("uabs", f64::abs),
    ("usqr", |x| x * x),
    ("uexp", f64::exp),
    ("usin", f64::sin),
    ("ucos", f64::cos),
    ("utanh", f64::tanh),
    ("ufloor", f64::floor),
    ("uround", f64::round),
    ("urelu", |x| x.max(0.0)),
    ("usigmoid", |x| 1.0 / (1.0 + (-x).exp())),
    ("usilu", |x| x / (1.0 + (-x).exp())),
    ("ugelu", |x| {
        x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
    }),
];
const UNARY_OF_POSITIVES: [Unary; 3] =
    [("ulog", f64::ln), ("usqrt", f64::sqrt), ("urecip", f64::recip)];
const BINARY: [Binary; 6] = [
    ("badd", |x, y| x + y),
    ("bsub", |x, y| x - y),
    ("bmul", |x, y| x * y),
    ("bdiv", |x, y| x / y),
    ("bmaximum", f64::max),
    ("bminimum", f64::min),
];

pub(crate) struct Samples {
    pub(crate) stream: Stream,
    modules: Vec<Module>,
    pub(crate) checked: usize,
    pub(crate) wrong: Vec<String>,
}

/// A matrix on the device, and its values.
struct Matrix<T: Pod> {
    buffer: Buffer<T>,
    values: Vec<f64>,
}

impl Samples {
    pub(crate) fn new(stream: Stream, modules: Vec<Module>) -> Self {
        Self { stream, modules, checked: 0, wrong: Vec::new() }
    }

    /// Checks the kernels whose names end with `suffix`.
    pub(crate) fn check<T>(
        &mut self,
        suffix: &str,
        narrow: fn(f64) -> T,
        tolerance: f64,
    ) -> Result<()>
    where
        T: Pod + Send + Sync + Into<f64> + for<'a> Argument<'a>,
    {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matrix = |low: f64, high: f64| -> Result<Matrix<T>> {
            let elements: Vec<_> =
                (0..LEN).map(|_| narrow(low + (high - low) * random.f64())).collect();
            Ok(Matrix {
                buffer: self.stream.upload(&elements)?,
                values: elements.into_iter().map(Into::into).collect(),
            })
        };
        let (x, y) = (matrix(-3.0, 3.0)?, matrix(0.5, 2.0)?);
        let out = &mut self.stream.alloc::<T>(LEN)?;
        let name = |stem: &str| format!("{stem}_{suffix}");
        let [len, rows, columns] = [LEN, ROWS, COLUMNS].map(|extent| extent as u64);

        // A layout is the extents, and then each input's strides.
        let plain = self.stream.upload(&[rows, columns, columns, 1])?;
        let transposed = self.stream.upload(&[columns, rows, 1, columns])?;
        let with_first_row = self.stream.upload(&[rows, columns, columns, 1, 0, 1])?;
        let flat = Grid::new(3, 1024);

        self.launch(
            &name("affine"),
            flat,
            (len, 2u64, &transposed, &x.buffer, &mut *out, narrow(1.5), narrow(-2.0)),
        )?;
        let expected = (0..LEN).map(|at| x.values[at % ROWS * COLUMNS + at / ROWS] * 1.5 - 2.0);
        self.compare(&name("affine"), out, expected, tolerance, 1.0)?;
        for (input, functions) in [(&x, &UNARY[..]), (&y, &UNARY_OF_POSITIVES)] {
            for (stem, function) in functions {
                self.launch(&name(stem), flat, (len, 2u64, &plain, &input.buffer, &mut *out))?;
                self.compare(
                    &name(stem),
                    out,
                    input.values.iter().map(|&x| function(x)),
                    tolerance,
                    1.0,
                )?;
            }
        }
        for (stem, function) in BINARY {
            self.launch(
                &name(stem),
                flat,
                (len, 2u64, &with_first_row, &x.buffer, &y.buffer, &mut *out),
            )?;
            let expected = (0..LEN).map(|at| function(x.values[at], y.values[at % COLUMNS]));
            self.compare(&name(stem), out, expected, tolerance, 1.0)?;
        }

        let by_row = Grid::new(ROWS as u32, 1024);
        for (stem, combine) in
            [("fast_sum", BINARY[0].1), ("fast_max", f64::max), ("fast_min", f64::min)]
        {
            self.launch(&name(stem), by_row, (len, columns, 2u64, &plain, &y.buffer, &mut *out))?;
            let expected =
                y.values.chunks(COLUMNS).filter_map(|row| row.iter().copied().reduce(combine));
            self.compare(&name(stem), out, expected, tolerance, 1.0)?;
        }
        let width = COLUMNS as i32;
        self.launch(
            &name("softmax"),
            Grid::new(ROWS as u32, (1, 32)),
            (&x.buffer, &mut *out, width),
        )?;
        self.compare(
            &name("softmax"),
            out,
            x.values.chunks(COLUMNS).flat_map(softmax),
            tolerance,
            1e-4,
        )?;
        self.launch(
            &name("rmsnorm"),
            by_row,
            (&x.buffer, &mut *out, &y.buffer, width, 1024, EPSILON),
        )?;
        let expected = x
            .values
            .chunks(COLUMNS)
            .flat_map(|row| normalise(row, 0.0).zip(&y.values).map(|(x, y)| x * y));
        self.compare(&name("rmsnorm"), out, expected, tolerance, 1.0)?;
        self.launch(
            &name("layernorm"),
            by_row,
            (&x.buffer, &mut *out, &y.buffer, &y.buffer, width, 1024, EPSILON),
        )?;
        let expected = x.values.chunks(COLUMNS).flat_map(|row| {
            normalise(row, row.iter().sum::<f64>() / COLUMNS as f64)
                .zip(&y.values)
                .map(|(x, y)| x * y + y)
        });
        self.compare(&name("layernorm"), out, expected, tolerance, 1.0)
    }

    pub(crate) fn launch<'a>(
        &self,
        name: &str,
        grid: Grid,
        arguments: impl Arguments<'a>,
    ) -> Result<()> {
        let module = self.modules.iter().find(|it| it.kernels().iter().any(|it| it.name == name));
        let kernel =
            module.with_context(|| format!("no file has the kernel {name}"))?.kernel(name)?;
        // SAFETY: every matrix has the extents that its layout and the arguments give.
        Ok(unsafe { self.stream.launch(&kernel, grid, arguments) }?)
    }

    /// The tolerance is relative, for values above `floor`.
    pub(crate) fn compare<T: Pod + Send + Sync + Into<f64>>(
        &mut self,
        name: &str,
        found: &Buffer<T>,
        expected: impl Iterator<Item = f64>,
        tolerance: f64,
        floor: f64,
    ) -> Result<()> {
        let found = self.stream.download(found)?.wait()?.into_iter().map(Into::into);
        let agrees = |found: f64, expected: f64| {
            (found - expected).abs() <= tolerance * expected.abs().max(floor)
        };
        let wrong = found
            .zip(expected)
            .enumerate()
            .find(|&(_, (found, expected))| !agrees(found, expected));
        self.wrong.extend(
            wrong.map(|(at, (found, expected))| {
                format!("{name} gave {found} at {at}, not {expected}")
            }),
        );
        self.checked += 1;
        Ok(())
    }
}

fn softmax(row: &[f64]) -> impl Iterator<Item = f64> {
    let total: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(move |x| x.exp() / total)
}

fn normalise(row: &[f64], centre: f64) -> impl Iterator<Item = f64> {
    let variance = row.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / row.len() as f64;
    row.iter().map(move |x| (x - centre) / (variance + f64::from(EPSILON)).sqrt())
}
