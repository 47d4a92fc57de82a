//! Time and memory on a [trace](crate::trace) of allocations.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use gpu_runtime::{Buffer, Pool, PoolOptions, Stream};

use crate::bench::Bench;
use crate::driver::{self, Driver, Lane, cu};
use crate::measure::{self, Contest, Figures};
use crate::trace::{STREAMS, Step, Trace};

fn our_streams(bench: &Bench) -> Result<(Pool, Vec<Stream>)> {
    let pool = bench.device.create_pool(PoolOptions::new())?;
    let streams =
        (0..STREAMS).map(|_| bench.device.stream()?.with_pool(&pool)).collect::<Result<_, _>>()?;
    Ok((pool, streams))
}

/// Plays the trace. To `check` it, notes every live range and reads every touch back.
fn play_ours(trace: &Trace, streams: &[Stream], check: bool) -> Result<()> {
    let mut slots: Vec<Option<Buffer<u8>>> = (0..trace.slots).map(|_| None).collect();
    let mut live = BTreeMap::new();
    for &step in &trace.steps {
        match step {
            Step::Allocate { slot, stream, bytes } => {
                let start = slots[slot].insert(streams[stream].alloc(bytes)?).address();
                if check {
                    let below = live.range(..start.offset(bytes)).next_back();
                    ensure!(below.is_none_or(|(_, &end)| end <= start), "live buffers overlap");
                    live.insert(start, start.offset(bytes));
                }
            }
            Step::Touch { slot, stream } => {
                let mut word =
                    slots[slot].as_mut().context("an empty slot")?.slice_mut(..4)?.reinterpret()?;
                streams[stream].fill(&mut word, slot as u32)?;
                ensure!(
                    !check || streams[0].download(&word)?.wait()? == [slot as u32],
                    "a write was lost"
                );
            }
            Step::Free { slot } => {
                if let (Some(buffer), true) = (slots[slot].take(), check) {
                    live.remove(&buffer.address());
                }
            }
            Step::Synchronize { stream } => streams[stream].synchronize()?,
        }
    }
    Ok(())
}

fn their_lanes(driver: &Driver) -> Result<Vec<Lane>> {
    let first = Lane::new(&driver.context)?;
    (0..STREAMS).map(|_| first.sibling()).collect()
}

fn play_theirs(trace: &Trace, lanes: &[Lane]) -> Result<()> {
    let (mut slots, event) = (vec![(0, 0); trace.slots], driver::event()?);
    for &step in &trace.steps {
        match step {
            Step::Allocate { slot, stream, bytes } => {
                slots[slot] = (lanes[stream].alloc(bytes)?, stream)
            }
            // The buffer moves to the other stream, which then frees it: one event is enough.
            Step::Touch { slot, stream } => {
                lanes[std::mem::replace(&mut slots[slot].1, stream)].record(event)?;
                lanes[stream].wait(event)?;
                cu!(cuMemsetD32Async(slots[slot].0, slot as u32, 1, lanes[stream].stream()));
            }
            Step::Free { slot } => lanes[slots[slot].1].free(slots[slot].0)?,
            Step::Synchronize { stream } => lanes[stream].synchronize()?,
        }
    }
    Ok(())
}

pub fn time(bench: &Bench, trace: Trace) -> Result<Figures> {
    let (_, streams) = our_streams(bench)?;
    play_ours(&trace, &streams, true)?;
    let each = |seconds: f64| seconds / trace.allocations as f64;
    let lanes = bench.driver.as_ref().map(their_lanes).transpose()?;
    let mut contest =
        Contest::new(|| measure::time(1, || play_ours(&trace, &streams, false)).map(each));
    if let Some(lanes) = &lanes {
        contest.against("driver", || measure::time(1, || play_theirs(&trace, lanes)).map(each));
    }
    let figures = contest.run(9);
    lanes.map(|lanes| lanes[0].retire_pool()).transpose()?;
    figures
}

pub fn reserved(bench: &Bench, trace: Trace) -> Result<Figures> {
    let mut contest = Contest::new(|| {
        let (pool, streams) = our_streams(bench)?;
        play_ours(&trace, &streams, false)?;
        pool.trim(0)?;
        Ok(pool.stats()?.peak_reserved as f64)
    });
    if let Some(driver) = &bench.driver {
        contest.against("driver", || {
            let lanes = their_lanes(driver)?;
            play_theirs(&trace, &lanes)?;
            Ok(lanes[0].retire_pool()? as f64)
        });
    }
    contest.run(1)
}
