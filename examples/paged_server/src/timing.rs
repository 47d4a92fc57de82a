//! How much a decoding step slows while other pages of the same cache are swapped out.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gpu_runtime::Device;

use crate::cache::{Cache, MOST_PAGES, PAGE_LEN};
use crate::model::{LARGEST_BATCH, Model, Row};
use crate::weights::LONGEST;

/// Swapped out beside each step: 64 MiB, which on a GPU takes longer than the step.
const SWAPPED_PAGES: usize = 4096;
const ROUNDS: usize = 101;

pub fn run(device: &Device) -> Result<()> {
    ensure!(!device.info().simulated, "{device} is simulated, so its timings would mean nothing");
    let pages = LARGEST_BATCH * MOST_PAGES + SWAPPED_PAGES;
    // SAFETY: the steps and the swaps have different pages, and each is waited for.
    let mut cache = unsafe { Cache::new(device, pages, SWAPPED_PAGES)? };
    let mut model = Model::new(device, &cache.pages)?;
    let row = |_| Some(Row::new(1, LONGEST - 1, &cache.free.take(MOST_PAGES)?));
    let rows: Vec<_> = (0..LARGEST_BATCH).map(row).collect::<Option<_>>().context("no pages")?;
    let unused = cache.free.take(SWAPPED_PAGES).zip(cache.free_on_host.take(SWAPPED_PAGES));
    let (mut unused, host_pages) = unused.context("no pages")?;
    fastrand::Rng::with_seed(1).shuffle(&mut unused);

    let mut step = || -> Result<Duration> {
        let start = Instant::now();
        // SAFETY: each row has its own pages.
        unsafe { model.decode(&rows)? }.wait()?;
        Ok(start.elapsed())
    };
    let (mut samples, mut overlaps) = ([const { Vec::new() }; 3], 0);
    for _ in 0..ROUNDS {
        // The last swap has emptied the device's cache, which would slow the baseline.
        step()?;
        samples[0].push(step()?);
        let (start, swap) = (Instant::now(), cache.swap_out(&unused, &host_pages)?);
        samples[1].push(step()?);
        overlaps += usize::from(!swap.is_complete()?);
        swap.wait()?;
        samples[2].push(start.elapsed());
    }
    let [alone, beside, swap] = samples.map(|mut times| {
        times.sort();
        times[ROUNDS / 2]
    });
    let (mebibytes, ratio) = ((SWAPPED_PAGES * PAGE_LEN * 4) >> 20, beside.div_duration_f64(alone));
    println!("a step of {LARGEST_BATCH} sequences, median of {ROUNDS}: {alone:.1?}");
    println!("while {mebibytes} MiB of other pages are swapped out: {beside:.1?}, {ratio:.3} x");
    println!("that swap and step together: {swap:.1?}; the swap outlasted {overlaps} of the steps");
    Ok(())
}
