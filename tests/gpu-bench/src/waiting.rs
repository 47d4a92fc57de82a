//! Waiting for a kernel, on tokio's multi-threaded runtime or by blocking.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpu_runtime::{Grid, Kernel, Stream};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::bench::Bench;
use crate::driver::cu;
use crate::measure::{Contest, Figures, median, time};
use crate::pipeline::churned;

const LAUNCHES: u32 = 200;
/// The seconds that a kernel takes, and how many make a sample.
const LENGTHS: [(f64, u32); 4] = [(0.0, LAUNCHES), (0.6e-3, 20), (5e-3, 6), (20e-3, 3)];

fn executor() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?)
}

/// Launches and awaits a one-thread kernel of `rounds` rounds, `count` times. Gives the seconds of each.
async fn launch_and_await(
    stream: Stream,
    churn: Kernel,
    rounds: u32,
    count: u32,
) -> Result<(f64, u32)> {
    let (input, mut output) = (stream.upload(&[1u32])?, stream.alloc::<u32>(1)?);
    stream.synchronize()?;
    let start = Instant::now();
    for _ in 0..count {
        // SAFETY: both have one element.
        unsafe { stream.launch(&churn, Grid::new(1, 1), (&input, &mut output, rounds, 1u32))? };
        stream.completion()?.await?;
    }
    Ok((start.elapsed().as_secs_f64() / f64::from(count), stream.download(&output)?.await?[0]))
}

unsafe extern "C" fn notify(sender: *mut c_void) {
    // SAFETY: it was boxed for this one call.
    let _ = unsafe { Box::from_raw(sender.cast::<oneshot::Sender<()>>()) }.send(());
}

/// Each way's seconds to launch and await a kernel of `rounds` rounds, less `own`, the kernel's own.
fn contest(bench: &Bench, rounds: u32, count: u32, own: f64) -> Result<Figures> {
    let (executor, churn, expected) =
        (&executor()?, bench.module.kernel("churn")?, churned(1, rounds));
    let mut contest = Contest::new(|| {
        let task =
            executor.spawn(launch_and_await(bench.stream.clone(), churn.clone(), rounds, count));
        let (seconds, result) = executor.block_on(task)??;
        ensure!(result == expected, "the result is wrong");
        Ok(seconds - own)
    });
    if let Some(driver) = &bench.driver {
        let (lane, churn) = (driver.lane, driver.kernels.raw("churn")?);
        let arguments = [lane.upload(&[1u32])?, lane.alloc(4)?, rounds.into(), 1];
        contest.against("driver", move || {
            let context = driver.context.clone();
            executor.block_on(executor.spawn(async move {
                let start = Instant::now();
                for _ in 0..count {
                    // The task may have moved to another thread.
                    context.bind_to_thread()?;
                    lane.launch(churn, 1, 1, arguments)?;
                    let (sender, done) = oneshot::channel::<()>();
                    cu!(cuLaunchHostFunc(
                        lane.stream(),
                        Some(notify),
                        Box::into_raw(Box::new(sender)).cast()
                    ));
                    done.await?;
                }
                Ok(start.elapsed().as_secs_f64() / f64::from(count) - own)
            }))?
        });
    }
    contest.run(21)
}

pub fn latency(bench: &Bench) -> Result<Figures> {
    contest(bench, 1, LAUNCHES, 0.0)
}

/// The seconds that a kernel of `rounds` rounds takes by the device's own clock.
fn device_time(bench: &Bench, rounds: u32) -> Result<f64> {
    let (stream, churn) = (&bench.stream, bench.module.kernel("churn")?);
    let (input, mut output) = (stream.upload(&[1u32])?, stream.alloc::<u32>(1)?);
    let sample = |_| {
        // SAFETY: both have one element.
        let mut launch = |rounds: u32| unsafe {
            stream.launch(&churn, Grid::new(1, 1), (&input, &mut output, rounds, 1u32))
        };
        // The first keeps the device busy while the rest is enqueued.
        launch(20_000)?;
        let start = stream.record_timed()?;
        launch(rounds)?;
        Ok(stream.record_timed()?.elapsed_since(&start)?.as_secs_f64())
    };
    (0..5).map(sample).collect::<Result<_>>().map(median)
}

/// The rounds of a kernel that takes about `seconds`.
fn rounds_for(bench: &Bench, seconds: f64) -> Result<u32> {
    Ok(1.max((seconds * 1e6 / device_time(bench, 1_000_000)?) as u32))
}

/// How much longer than the kernel a launch and an `.await` take, for one of [`LENGTHS`].
pub fn lateness(bench: &Bench, length: usize) -> Result<Figures> {
    // The worst row is made of the same figures as the single ones.
    static KNOWN: [OnceLock<Figures>; LENGTHS.len()] = [const { OnceLock::new() }; LENGTHS.len()];
    if let Some(figures) = KNOWN[length].get() {
        return Ok(figures.clone());
    }
    let ((seconds, count), known) = (LENGTHS[length], &KNOWN[length]);
    let rounds = rounds_for(bench, seconds)?;
    let own = if seconds == 0.0 { 0.0 } else { device_time(bench, rounds)? };
    contest(bench, rounds, count, own).map(|figures| known.get_or_init(|| figures).clone())
}

pub fn worst_lateness(bench: &Bench) -> Result<Figures> {
    let all =
        (0..LENGTHS.len()).map(|length| lateness(bench, length)).collect::<Result<Vec<_>>>()?;
    let ratio = |it: &Figures| it.ours / it.baselines["driver"];
    all.into_iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b))).context("there is no length")
}

#[derive(Clone, Copy)]
pub enum Way {
    Awaiting,
    Blocking,
}

/// The whole process's share of one core while it waits for a kernel of about a second.
pub fn processor_share(bench: &Bench, way: Way) -> Result<Figures> {
    let (executor, stream, churn) = (executor()?, &bench.stream, bench.module.kernel("churn")?);
    let (input, mut output) = (stream.upload(&[1u32])?, stream.alloc::<u32>(1)?);
    let used = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let rounds = rounds_for(bench, 1.0)?;
    let expected = churned(1, rounds);
    let contest = Contest::new(|| {
        let before = used();
        let seconds = time(1, || {
            // SAFETY: both have one element.
            unsafe { stream.launch(&churn, Grid::new(1, 1), (&input, &mut output, rounds, 1u32))? };
            Ok(match way {
                Way::Awaiting => executor.block_on(stream.completion()?),
                Way::Blocking => stream.synchronize(),
            }?)
        })?;
        let share = (used() - before) / seconds;
        ensure!(
            stream.download(&output)?.wait()? == [expected] && seconds > 0.5,
            "the kernel went wrong"
        );
        Ok(share)
    });
    contest.run(3)
}
