//! Copies and fills within the device's memory, each to completion.

use anyhow::{Result, ensure};
use gpu_runtime::BlockCopy;

use crate::bench::{Bench, floats};
use crate::driver::cu;
use crate::measure::{Contest, Figures, time};

/// Copies 4,096 blocks of 16 KiB, shuffled at both ends. The driver makes one copy of as many bytes.
pub fn copy_batch(bench: &Bench) -> Result<Figures> {
    const BLOCKS: usize = 4096;
    const LEN: usize = (16 << 10) / 4;
    let (stream, input) = (&bench.stream, floats(6, BLOCKS * LEN));
    let mut random = fastrand::Rng::with_seed(6);
    let [from, to] = [(); 2].map(|()| {
        let mut starts: Vec<_> = (0..BLOCKS).map(|block| block * LEN).collect();
        random.shuffle(&mut starts);
        starts
    });
    let blocks: Vec<_> = std::iter::zip(from, to)
        .map(|(source, destination)| BlockCopy { source, destination, len: LEN })
        .collect();
    let (source, mut copy) = (stream.upload(&input)?, stream.alloc_filled(input.len(), 0.0)?);
    let mut contest = Contest::new(|| {
        time(10, || Ok(stream.copy_batch(&source, &mut copy, &blocks).and(stream.synchronize())?))
    });
    if let Some(driver) = &bench.driver {
        let (lane, bytes) = (driver.lane, 4 * input.len());
        let (from, to) = (lane.upload(&input)?, lane.alloc(bytes)?);
        contest.against("driver", move || {
            time(10, || {
                cu!(cuMemcpyDtoDAsync_v2(to, from, bytes, lane.stream()));
                lane.synchronize()
            })
        });
    }
    let figures = contest.run(21)?;
    let output = stream.download(&copy)?.wait()?;
    ensure!(
        blocks.iter().all(|it| output[it.destination..][..LEN] == input[it.source..][..LEN]),
        "the copy is wrong"
    );
    Ok(figures)
}

/// Fills 256 MiB with an `f64` whose halves differ. The driver repeats four bytes.
pub fn fill_8_bytes(bench: &Bench) -> Result<Figures> {
    const BYTES: usize = 256 << 20;
    let (stream, value) = (&bench.stream, std::f64::consts::PI);
    let mut buffer = stream.alloc_filled(BYTES / 8, 0.0)?;
    let mut contest = Contest::new(|| {
        time(10, || Ok(stream.fill(&mut buffer, value).and(stream.synchronize())?))
    });
    if let Some(driver) = &bench.driver {
        let (lane, address) = (driver.lane, driver.lane.alloc(BYTES)?);
        contest.against("driver", move || {
            time(10, || {
                cu!(cuMemsetD32Async(address, 0x0102_0304, BYTES / 4, lane.stream()));
                lane.synchronize()
            })
        });
    }
    let figures = contest.run(21)?;
    ensure!(stream.download(&buffer)?.wait()?.iter().all(|&it| it == value), "the fill is wrong");
    Ok(figures)
}
