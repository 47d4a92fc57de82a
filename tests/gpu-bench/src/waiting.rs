//! Awaiting a kernel on tokio's multi-threaded runtime.

use std::ffi::c_void;
use std::time::Instant;

use anyhow::{Result, ensure};
use gpu_runtime::{Grid, Kernel, Stream};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::bench::Bench;
use crate::driver::cu;
use crate::measure::{Contest, Figures};
use crate::pipeline::churned;

const LAUNCHES: u32 = 200;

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

pub fn latency(bench: &Bench) -> Result<Figures> {
    let (executor, churn) = (&executor()?, bench.module.kernel("churn")?);
    let mut contest = Contest::new(|| {
        let task =
            executor.spawn(launch_and_await(bench.stream.clone(), churn.clone(), 1, LAUNCHES));
        let (seconds, result) = executor.block_on(task)??;
        ensure!(result == churned(1, 1), "the result is wrong");
        Ok(seconds)
    });
    if let Some(driver) = &bench.driver {
        let (lane, churn) = (driver.lane, driver.kernels.raw("churn")?);
        let arguments = [lane.upload(&[1u32])?, lane.alloc(4)?, 1, 1];
        contest.against("driver", move || {
            let context = driver.context.clone();
            executor.block_on(executor.spawn(async move {
                let start = Instant::now();
                for _ in 0..LAUNCHES {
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
                Ok(start.elapsed().as_secs_f64() / f64::from(LAUNCHES))
            }))?
        });
    }
    contest.run(21)
}

/// The whole process's share of one core while it awaits a kernel of about a second.
pub fn processor_share(bench: &Bench) -> Result<Figures> {
    let (executor, churn) = (executor()?, bench.module.kernel("churn")?);
    let run = |rounds| {
        executor.block_on(launch_and_await(bench.stream.clone(), churn.clone(), rounds, 1))
    };
    let used = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let rounds = (1e6 / run(1_000_000)?.0) as u32;
    let expected = churned(1, rounds);
    let contest = Contest::new(|| {
        let before = used();
        let (seconds, result) = run(rounds)?;
        ensure!(result == expected && seconds > 0.5, "the kernel went wrong");
        Ok((used() - before) / seconds)
    });
    contest.run(1)
}
