//! Copies between the host and the device, each to completion.

use anyhow::{Context, Result, ensure};
use gpu_runtime::Grid;

use crate::bench::{Bench, floats, sums};
use crate::driver;
use crate::measure::{Contest, Figures, time};

const LARGE: usize = (256 << 20) / 4;

/// Uploads `bytes` from a `Vec`, `count` times a sample.
pub fn upload(bench: &Bench, bytes: usize, count: usize) -> Result<Figures> {
    let (stream, source) = (&bench.stream, floats(1, bytes / 4));
    let mut buffer = stream.alloc_filled(source.len(), 0.0)?;
    let mut contest = Contest::new(|| {
        time(count, || Ok(stream.write(&source, &mut buffer).and(stream.synchronize())?))
    });
    if let Some(driver) = &bench.driver {
        let (lane, address, source) = (driver.lane, driver.lane.alloc(bytes)?, &source);
        contest.against("driver", move || {
            time(count, || lane.write(source, address).and(lane.synchronize()))
        });
    }
    let figures = contest.run(41)?;
    ensure!(stream.download(&buffer)?.wait()? == source, "the upload is wrong");
    Ok(figures)
}

/// Reads `bytes` into a `Vec` that exists, `count` times a sample.
pub fn download(bench: &Bench, bytes: usize, count: usize) -> Result<Figures> {
    let (stream, source) = (&bench.stream, floats(2, bytes / 4));
    let (buffer, mut ours, mut theirs) =
        (stream.upload(&source)?, vec![1.0; source.len()], vec![1.0; source.len()]);
    let mut contest = Contest::new(|| time(count, || Ok(stream.read(&buffer, &mut ours)?)));
    if let Some(driver) = &bench.driver {
        let (lane, address, theirs) = (driver.lane, driver.lane.upload(&source)?, &mut theirs);
        contest.against("driver", move || {
            time(count, || lane.read(address, theirs).and(lane.synchronize()))
        });
    }
    let figures = contest.run(21)?;
    ensure!(
        ours == source && (bench.driver.is_none() || theirs == source),
        "the download is wrong"
    );
    Ok(figures)
}

/// Of the uploads and downloads at each power of two from 4 KiB to 256 MiB, the one with the worst ratio.
pub fn worst(bench: &Bench) -> Result<Figures> {
    let sizes = (12..=28).map(|power| 1 << power);
    let each = sizes.flat_map(|bytes| {
        [upload, download].map(|way| way(bench, bytes, ((8 << 20) / bytes).clamp(1, 100)))
    });
    let ratio = |it: &Figures| it.ours / it.baselines.get("driver").unwrap_or(&1.0);
    let all = each.collect::<Result<Vec<_>>>()?;
    all.into_iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b))).context("no transfer ran")
}

pub fn upload_pinned(bench: &Bench) -> Result<Figures> {
    let (stream, source) = (&bench.stream, floats(3, LARGE));
    let (mut pinned, mut buffer) =
        (bench.device.alloc_pinned(LARGE)?, stream.alloc_filled(LARGE, 0.0)?);
    pinned.write()?.copy_from_slice(&source);
    let mut contest = Contest::new(|| {
        time(1, || Ok(stream.copy(&pinned, &mut buffer).and(stream.synchronize())?))
    });
    if let Some(driver) = &bench.driver {
        let (lane, address, pinned) =
            (driver.lane, driver.lane.alloc(4 * LARGE)?, driver::pinned(&source)?);
        contest.against("driver", move || {
            time(1, || lane.write(pinned, address).and(lane.synchronize()))
        });
    }
    let figures = contest.run(21)?;
    ensure!(stream.download(&buffer)?.wait()? == source, "the upload is wrong");
    Ok(figures)
}

/// Allocates three vectors, uploads two, adds, downloads, frees and synchronises.
pub fn sample_loop(bench: &Bench) -> Result<Figures> {
    const LEN: usize = 1 << 20;
    const ITERATIONS: usize = 20;
    let (stream, add) = (&bench.stream, bench.module.kernel("vector_add")?);
    let (xs, ys) = (&floats(4, LEN), &floats(5, LEN));
    let (mut ours, mut theirs) = (vec![0.0; LEN], vec![0.0; LEN]);
    let mut contest = Contest::new(|| {
        time(ITERATIONS, || {
            let (a, b, mut c) = (stream.upload(xs)?, stream.upload(ys)?, stream.alloc(LEN)?);
            // SAFETY: all three have `LEN` elements.
            unsafe { stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, &mut c, LEN as u32))? };
            stream.read(&c, &mut ours)?;
            drop((a, b, c));
            bench.synchronize()
        })
    });
    if let Some(driver) = &bench.driver {
        let (lane, add, theirs) = (driver.lane, driver.kernels.raw("vector_add")?, &mut theirs);
        contest.against("driver", move || {
            time(ITERATIONS, || {
                let (a, b, c) = (lane.upload(xs)?, lane.upload(ys)?, lane.alloc(4 * LEN)?);
                lane.launch(add, LEN / 256, 256, [a, b, c, LEN as u64])?;
                lane.read(c, theirs)?;
                [a, b, c].into_iter().try_for_each(|address| lane.free(address))?;
                lane.synchronize()
            })
        });
    }
    let figures = contest.run(21)?;
    ensure!(
        ours == sums(xs, ys) && (bench.driver.is_none() || theirs == ours),
        "the sums are wrong"
    );
    Ok(figures)
}
