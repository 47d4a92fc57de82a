//! Allocating and dropping one size.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use anyhow::Result;

use crate::bench::Bench;
use crate::measure::{Contest, Figures, time};

const BYTES: usize = 4096;
const THREADS: usize = 8;

pub fn alloc_free(bench: &Bench) -> Result<Figures> {
    const PAIRS: usize = 20_000;
    let mut contest = Contest::new(|| {
        time(PAIRS, || Ok(bench.stream.alloc::<u8>(black_box(BYTES)).map(drop)?))
    });
    if let Some(driver) = &bench.driver {
        contest.against("driver", || time(PAIRS, || driver.lane.free(driver.lane.alloc(BYTES)?)));
        contest.against("cudarc", || {
            // SAFETY: the memory is never read.
            time(PAIRS, || Ok(unsafe { driver.safe_stream.alloc::<u8>(BYTES) }.map(drop)?))
        });
    }
    contest.run(21)
}

/// Wall seconds for each pair, when every one of `lanes` has a thread that makes `pairs` of them.
fn together<L: Sync>(
    lanes: &[L],
    pairs: usize,
    prepare: impl Fn() -> Result<()> + Sync,
    pair: impl Fn(&L) -> Result<()> + Sync,
) -> Result<f64> {
    let barrier = Barrier::new(lanes.len());
    let run = |lane| -> Result<_> {
        let prepared = prepare();
        barrier.wait();
        let start = Instant::now();
        prepared.and_then(|()| (0..pairs).try_for_each(|_| pair(lane)))?;
        Ok([start, Instant::now()])
    };
    let times = std::thread::scope(|scope| {
        let threads: Vec<_> = lanes.iter().map(|lane| scope.spawn(|| run(lane))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread panicked"))
            .collect::<Result<Vec<_>>>()
    })?;
    let mut times = times.concat();
    times.sort();
    Ok((times[times.len() - 1] - times[0]).as_secs_f64() / (pairs * lanes.len()) as f64)
}

pub fn alloc_free_8_threads(bench: &Bench) -> Result<Figures> {
    let streams = (0..THREADS).map(|_| bench.device.stream()).collect::<Result<Vec<_>, _>>()?;
    // The counts give each side's samples a similar length.
    let mut contest = Contest::new(|| {
        together(&streams, 400_000, || Ok(()), |it| Ok(it.alloc::<u8>(black_box(BYTES)).map(drop)?))
    });
    if let Some(driver) = &bench.driver {
        let lanes = (0..THREADS).map(|_| driver.lane.sibling()).collect::<Result<Vec<_>>>()?;
        contest.against("driver", move || {
            together(
                &lanes,
                2_000,
                || Ok(driver.context.bind_to_thread()?),
                |it| it.free(it.alloc(BYTES)?),
            )
        });
    }
    contest.run(9)
}
