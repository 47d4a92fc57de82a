//! Upload, compute and download on three streams, each stage about as long as the others.

use anyhow::{Result, ensure};
use gpu_runtime::Grid;

use crate::bench::Bench;
use crate::driver;
use crate::measure::{Contest, Figures, time};

const BATCHES: usize = 64;
const LEN: usize = 1 << 20;
const ROUNDS: u32 = 400;
/// The baseline's device buffers for each stage.
const DEPTH: usize = 4;

pub fn churned(value: u32, rounds: u32) -> u32 {
    (0..rounds)
        .fold(value, |value, _| (value ^ value >> 15).wrapping_mul(2_654_435_761).wrapping_add(1))
}

fn input(batch: usize) -> Vec<u32> {
    (batch * LEN..).take(LEN).map(|it| it as u32).collect()
}

fn check(batch: usize, output: &[u32]) -> Result<()> {
    let right = |at: usize| output[at] == churned((batch * LEN + at) as u32, ROUNDS);
    ensure!((0..LEN).step_by(997).chain([LEN - 1]).all(right), "batch {batch} is wrong");
    Ok(())
}

pub fn pipeline(bench: &Bench) -> Result<Figures> {
    let (device, churn) = (&bench.device, bench.module.kernel("churn")?);
    let (upload, compute, download) = (device.stream()?, device.stream()?, device.stream()?);
    let mut batches = Vec::new();
    for batch in 0..BATCHES {
        let mut pinned = device.alloc_pinned(LEN)?;
        pinned.write()?.copy_from_slice(&input(batch));
        batches.push((pinned, device.alloc_pinned::<u32>(LEN)?));
    }
    let mut theirs = Vec::new();

    // No events and no ring: each batch allocates what it needs, and drops it.
    let mut contest = Contest::new(|| {
        time(1, || {
            for (input, output) in &mut batches {
                let (mut a, mut b) = (upload.alloc(LEN)?, compute.alloc::<u32>(LEN)?);
                upload.copy(&*input, &mut a)?;
                // SAFETY: both have `LEN` elements.
                unsafe {
                    compute.launch(
                        &churn,
                        Grid::cover(LEN, 256),
                        (&a, &mut b, ROUNDS, LEN as u32),
                    )?
                };
                download.copy(&b, output)?;
            }
            Ok(download.synchronize()?)
        })
    });
    if let Some(driver) = &bench.driver {
        let (upload, compute, download) =
            (driver.lane, driver.lane.sibling()?, driver.lane.sibling()?);
        let (churn, mut ring, theirs) = (driver.kernels.raw("churn")?, Vec::new(), &mut theirs);
        for batch in 0..BATCHES {
            theirs.push((driver::pinned(&input(batch))?, driver::pinned(&vec![0u32; LEN])?));
        }
        for _ in 0..DEPTH {
            ring.push((
                upload.alloc(4 * LEN)?,
                upload.alloc(4 * LEN)?,
                [driver::event()?, driver::event()?, driver::event()?],
            ));
        }
        contest.against("driver", move || {
            time(1, || {
                for ((input, output), &(a, b, [uploaded, computed, downloaded])) in
                    theirs.iter_mut().zip(ring.iter().cycle())
                {
                    upload.wait(computed)?;
                    upload.write(input, a)?;
                    upload.record(uploaded)?;
                    compute.wait(uploaded)?;
                    compute.wait(downloaded)?;
                    compute.launch(churn, LEN / 256, 256, [a, b, ROUNDS.into(), LEN as u64])?;
                    compute.record(computed)?;
                    download.wait(computed)?;
                    download.read(b, output)?;
                    download.record(downloaded)?;
                }
                download.synchronize()
            })
        });
    }
    let figures = contest.run(21)?;
    batches.iter().enumerate().try_for_each(|(batch, (_, output))| check(batch, output.read()?))?;
    theirs.iter().enumerate().try_for_each(|(batch, (_, output))| check(batch, output))?;
    Ok(figures)
}
