//! Runs the dialect's kernels, each of which takes an input and an output, and checks their tables.

use std::fmt::Debug;

use gpu_runtime::{Grid, Module, Pod, Source, Stream};

use crate::case::Outcome;
use crate::subject::{Subject, contents};

/// A row of a kernel's table: its name, and what each column should hold.
pub(super) type Row<'a, T> = (&'a str, &'a dyn Fn(usize) -> T);

pub(super) fn source(name: &str, text: &str) -> Source {
    Source::new(text).named(name).header("table.h", gpu_kernels::dialect::TABLE)
}

pub(super) struct Program {
    pub(super) module: Module,
    pub(super) stream: Stream,
}

impl Program {
    pub(super) fn new(t: &Subject, source: Source) -> Outcome<Self> {
        Ok(Self { module: t.device.compile(source)?, stream: t.device.stream()? })
    }

    /// What `kernel` makes of `len` zeros.
    pub(super) fn run<I: Pod, O: Pod + Send + Sync>(
        &self,
        kernel: &str,
        grid: Grid,
        input: &[I],
        len: usize,
    ) -> Outcome<Vec<O>> {
        let (kernel, input) = (self.module.kernel(kernel)?, self.stream.upload(input)?);
        let mut output = self.stream.alloc_filled(len, O::zeroed())?;
        // SAFETY: each case sizes the buffers for its own kernel and grid.
        unsafe { self.stream.launch(&kernel, grid, (&input, &mut output))? };
        Ok(contents(&self.stream, &output)?)
    }

    /// Runs a thread for each input, in blocks of 128, and compares its table with `rows`.
    pub(super) fn check_with<I: Pod, O: Pod + Send + Sync + Debug>(
        &self,
        kernel: &str,
        input: &[I],
        rows: &[Row<'_, O>],
        agrees: impl Fn(O, O) -> bool,
    ) -> Outcome {
        assert_eq!(input.len() % 128, 0, "a kernel that fills a table has no bounds check");
        let table = self.run::<I, O>(
            kernel,
            Grid::cover(input.len(), 128),
            input,
            rows.len() * input.len(),
        )?;
        let wrong =
            rows.iter().zip(table.chunks(input.len())).filter_map(|((name, expected), found)| {
                let at = (0..found.len()).find(|&at| !agrees(found[at], expected(at)))?;
                Some(format!(
                    "{kernel}: {name} gave {:?} in thread {at}, not {:?}",
                    found[at],
                    expected(at)
                ))
            });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        Ok(())
    }

    pub(super) fn check<I: Pod, O: Pod + Send + Sync + Debug + PartialEq>(
        &self,
        kernel: &str,
        input: &[I],
        rows: &[Row<'_, O>],
    ) -> Outcome {
        self.check_with(kernel, input, rows, |found, expected| found == expected)
    }
}

/// Whether two numbers agree to `tolerance`, which is relative above 1 and absolute below.
pub(super) fn within<T: Into<f64>>(tolerance: f64) -> impl Fn(T, T) -> bool {
    move |found, expected| {
        let (found, expected) = (found.into(), expected.into());
        (found - expected).abs() <= tolerance * expected.abs().max(1.0)
    }
}

/// `len` long words that depend only on `seed`.
pub(super) fn long_words(seed: u64, len: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u64(..)).collect()
}
