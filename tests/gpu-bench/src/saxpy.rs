//! A kernel on the CPU backend, beside the same loop in Rust.

use anyhow::{Result, ensure};
use gpu_runtime::Grid;
use rayon::prelude::*;

use crate::bench::{Bench, floats};
use crate::measure::{Contest, Figures, time};

const LEN: usize = 16 << 20;
/// A power of two, so that a fused multiply-add rounds the same.
const SCALE: f32 = 0.5;

pub fn saxpy(bench: &Bench) -> Result<Figures> {
    let (stream, saxpy) = (&bench.stream, bench.module.kernel("saxpy")?);
    let (xs, mut ys) = (floats(1, LEN), floats(2, LEN));
    let (x, mut y) = (stream.upload(&xs)?, stream.upload(&ys)?);
    let mut contest = Contest::new(|| {
        time(3, || {
            // SAFETY: both have `LEN` elements.
            unsafe {
                stream.launch(&saxpy, Grid::cover(LEN, 256), (SCALE, &x, &mut y, LEN as u32))?
            };
            bench.synchronize()
        })
    });
    contest.against("rayon", || {
        time(3, || {
            // In chunks, so that the inner loop is vectorised.
            ys.par_chunks_mut(1 << 14).zip(xs.par_chunks(1 << 14)).for_each(|(ys, xs)| {
                ys.iter_mut().zip(xs).for_each(|(y, x)| *y += SCALE * x);
            });
            Ok(())
        })
    });
    let figures = contest.run(21)?;
    ensure!(stream.download(&y)?.wait()? == ys, "the results differ");
    Ok(figures)
}
