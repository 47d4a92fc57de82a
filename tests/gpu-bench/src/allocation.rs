//! Allocating and dropping one size.

use std::hint::black_box;

use anyhow::Result;

use crate::bench::Bench;
use crate::measure::{Contest, Figures, THREADS, time, time_together};

const BYTES: usize = 4096;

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

pub fn alloc_free_8_threads(bench: &Bench) -> Result<Figures> {
    let mut streams = (0..THREADS).map(|_| bench.device.stream()).collect::<Result<Vec<_>, _>>()?;
    // The counts give each side's samples a similar length.
    let mut contest = Contest::new(|| {
        time_together(
            &mut streams,
            400_000,
            |_| Ok(()),
            |it| Ok(it.alloc::<u8>(black_box(BYTES)).map(drop)?),
            |_| Ok(()),
        )
    });
    if let Some(driver) = &bench.driver {
        let mut lanes = (0..THREADS).map(|_| driver.lane.sibling()).collect::<Result<Vec<_>>>()?;
        contest.against("driver", move || {
            time_together(
                &mut lanes,
                2_000,
                |_| Ok(driver.context.bind_to_thread()?),
                |it| it.free(it.alloc(BYTES)?),
                |_| Ok(()),
            )
        });
    }
    contest.run(9)
}
