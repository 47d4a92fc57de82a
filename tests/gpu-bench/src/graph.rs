//! Graphs with branches, and their updates.

use anyhow::{Context, Result};
use gpu_blas::{Blas, Gemm};
use gpu_runtime::{Grid, StreamOptions};

use crate::bench::{Bench, floats};
use crate::launch::{LEN, check};
use crate::measure::{Contest, Figures, time_each};

const KERNELS: usize = 100;

/// 100 small kernels that write a buffer each, captured on one stream.
pub fn independent(bench: &Bench) -> Result<Figures> {
    const REPLAYS: usize = 50;
    let (stream, add) = (
        bench.device.stream_with(StreamOptions::new().branches())?,
        bench.module.kernel("vector_add")?,
    );
    let (a, b) = (stream.upload(&floats(1, LEN))?, stream.upload(&floats(2, LEN))?);
    let mut sums =
        (0..KERNELS).map(|_| stream.alloc_filled(LEN, 0f32)).collect::<Result<Vec<_>, _>>()?;
    // SAFETY: every buffer has `LEN` elements.
    let launch =
        |sum| unsafe { stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, sum, LEN as u32)) };
    let (graph, ()) = bench.device.capture(|| sums.iter_mut().try_for_each(launch))?;
    let mut contest = Contest::new(|| {
        time_each(REPLAYS, || Ok(stream.replay(&graph)?), || Ok(stream.synchronize()?))
    });

    let driver = bench.driver.as_ref().context("it needs the CUDA driver")?;
    let (lane, add) = (driver.lane, driver.kernels.raw("vector_add")?);
    let (a, b) = (lane.upload(&floats(1, LEN))?, lane.upload(&floats(2, LEN))?);
    let theirs = (0..KERNELS).map(|_| lane.alloc(4 * LEN)).collect::<Result<Vec<_>>>()?;
    let graph = lane.capture(|| {
        theirs.iter().try_for_each(|&sum| lane.launch(add, LEN / 256, 256, [a, b, sum, LEN as u64]))
    })?;
    contest.against("driver", move || {
        time_each(REPLAYS, || lane.replay(graph), || lane.synchronize())
    });
    let figures = contest.run(21)?;
    sums.iter().try_for_each(|sum| check(stream.download(sum)?.wait()?)).map(|()| figures)
}

/// Seconds for each of 100 operations that all change, to update a graph and replay it. The baseline is
/// the same calls on our own stream, with no graph.
fn updates(
    bench: &Bench,
    mut operation: impl FnMut(usize) -> gpu_runtime::Result<()>,
) -> Result<Figures> {
    const STEPS: usize = 20;
    let (mut graph, ()) = bench.device.capture(|| (0..KERNELS).try_for_each(&mut operation))?;
    let mut turn = 0;
    let step = std::cell::RefCell::new(|| {
        turn ^= 1;
        (turn..turn + KERNELS).try_for_each(&mut operation)
    });
    let timed = |work: &mut dyn FnMut() -> gpu_runtime::Result<()>| {
        Ok(time_each(STEPS, || Ok(work()?), || bench.synchronize())? / KERNELS as f64)
    };
    let mut contest = Contest::new(|| {
        timed(&mut || {
            graph.update(|| step.borrow_mut()()).and_then(|()| bench.stream.replay(&graph))
        })
    });
    contest.against("eager", || timed(&mut || step.borrow_mut()()));
    contest.run(21)
}

pub fn update(bench: &Bench) -> Result<Figures> {
    let (stream, add) = (&bench.stream, bench.module.kernel("vector_add")?);
    let (a, b, mut sum) = (
        stream.upload(&floats(1, LEN))?,
        stream.upload(&floats(2, LEN))?,
        stream.alloc::<f32>(LEN)?,
    );
    // SAFETY: every buffer has `LEN` elements.
    let figures = updates(bench, |at| unsafe {
        stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, &mut sum, (LEN - at) as u32))
    })?;
    check(stream.download(&sum)?.wait()?).map(|()| figures)
}

pub fn update_products(bench: &Bench) -> Result<Figures> {
    const SIDE: usize = 64;
    let (stream, blas) = (&bench.stream, Blas::new(&bench.device)?);
    let (x, weights) =
        (stream.alloc_filled(SIDE, 1f32)?, stream.alloc_filled((KERNELS + 1) * SIDE * SIDE, 2f32)?);
    let (mut y, gemm) = (stream.alloc(SIDE)?, Gemm::new(1, SIDE, SIDE).transpose_b());
    let figures = updates(bench, |at| {
        blas.gemm(stream, gemm, &x, weights.slice(at * SIDE * SIDE..)?, &mut y)
    })?;
    anyhow::ensure!(
        stream.download(&y)?.wait()? == [2.0 * SIDE as f32; SIDE],
        "the product is wrong"
    );
    Ok(figures)
}
