//! Small kernels, launched singly and as a graph. Times include running them.

use anyhow::{Result, ensure};
use cudarc::driver::{CudaSlice, LaunchConfig, PushKernelArg};
use gpu_runtime::{Buffer, Grid};

use crate::bench::{Bench, floats, sums};
use crate::heap;
use crate::measure::{Contest, Figures, time_each};

pub const LEN: usize = 1024;
pub const LAUNCHES: usize = 1000;
const GRAPH_KERNELS: usize = 100;

/// A launch of `vector_add` on fixed inputs, into the buffer that it is given.
fn adder(bench: &Bench) -> Result<impl Fn(&mut Buffer<f32>) -> gpu_runtime::Result<()>> {
    let (stream, add) = (&bench.stream, bench.module.kernel("vector_add")?);
    let (a, b) = (stream.upload(&floats(1, LEN))?, stream.upload(&floats(2, LEN))?);
    // SAFETY: every buffer here has `LEN` elements.
    Ok(move |c: &mut Buffer<f32>| unsafe {
        stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, c, LEN as u32))
    })
}

/// Checks what `vector_add` made of the floats of seeds 1 and 2.
pub fn check(found: Vec<f32>) -> Result<()> {
    ensure!(found == sums(&floats(1, LEN), &floats(2, LEN)), "the sums are wrong");
    Ok(())
}

/// Launches into one output, or into a `fresh` one each time.
fn launches(bench: &Bench, fresh: bool) -> Result<Figures> {
    let (stream, add) = (&bench.stream, adder(bench)?);
    let mut c = stream.alloc_filled(LEN, 0.0)?;
    let mut warm = false;
    let mut contest = Contest::new(|| {
        let before = heap::allocations();
        let launch = || {
            if fresh {
                c = stream.alloc(LEN)?;
            }
            Ok(add(&mut c)?)
        };
        let time = time_each(LAUNCHES, launch, || bench.synchronize())?;
        // The CPU backend queues its work on the heap.
        let exempt = fresh || bench.device.info().is_host || !std::mem::replace(&mut warm, true);
        ensure!(exempt || heap::allocations() == before, "a launch used the heap");
        check(stream.download(&c)?.wait()?).map(|()| time)
    });
    if let Some(driver) = &bench.driver {
        let (lane, add) = (driver.lane, driver.kernels.raw("vector_add")?);
        let (a, b, mut c) =
            (lane.upload(&floats(1, LEN))?, lane.upload(&floats(2, LEN))?, lane.alloc(4 * LEN)?);
        contest.against("driver", move || {
            let launch = || {
                if fresh {
                    lane.free(std::mem::replace(&mut c, lane.alloc(4 * LEN)?))?;
                }
                lane.launch(add, LEN / 256, 256, [a, b, c, LEN as u64])
            };
            let time = time_each(LAUNCHES, launch, || lane.synchronize())?;
            check(lane.download(c, LEN)?).map(|()| time)
        });

        let (stream, add) = (&driver.safe_stream, driver.kernels.safe.load_function("vector_add")?);
        let (a, b) = (stream.clone_htod(&floats(1, LEN))?, stream.clone_htod(&floats(2, LEN))?);
        let mut c: CudaSlice<f32> = stream.alloc_zeros(LEN)?;
        let grid = LaunchConfig {
            grid_dim: (LEN as u32 / 256, 1, 1),
            block_dim: (256, 1, 1),
            shared_mem_bytes: 0,
        };
        contest.against("cudarc", move || {
            // SAFETY: every buffer has `LEN` elements, and the kernel writes all of `c`.
            let launch = || unsafe {
                if fresh {
                    c = stream.alloc(LEN)?;
                }
                Ok(stream
                    .launch_builder(&add)
                    .arg(&a)
                    .arg(&b)
                    .arg(&mut c)
                    .arg(&(LEN as u32))
                    .launch(grid)
                    .map(drop)?)
            };
            let time = time_each(LAUNCHES, launch, || Ok(stream.synchronize()?))?;
            check(stream.clone_dtoh(&c)?).map(|()| time)
        });
    }
    contest.run(301)
}

pub fn launch(bench: &Bench) -> Result<Figures> {
    launches(bench, false)
}

pub fn alloc_launch_free(bench: &Bench) -> Result<Figures> {
    launches(bench, true)
}

pub fn graph_replay(bench: &Bench) -> Result<Figures> {
    const REPLAYS: usize = 50;
    let (stream, add) = (&bench.stream, adder(bench)?);
    let mut c = stream.alloc_filled(LEN, 0.0)?;
    let (graph, ()) = bench.device.capture(|| (0..GRAPH_KERNELS).try_for_each(|_| add(&mut c)))?;
    let mut contest = Contest::new(|| {
        let time = time_each(REPLAYS, || Ok(stream.replay(&graph)?), || bench.synchronize())?;
        check(stream.download(&c)?.wait()?).map(|()| time)
    });
    if let Some(driver) = &bench.driver {
        let (lane, add) = (driver.lane, driver.kernels.raw("vector_add")?);
        let arguments = [
            lane.upload(&floats(1, LEN))?,
            lane.upload(&floats(2, LEN))?,
            lane.alloc(4 * LEN)?,
            LEN as u64,
        ];
        let graph = lane.capture(|| {
            (0..GRAPH_KERNELS).try_for_each(|_| lane.launch(add, LEN / 256, 256, arguments))
        })?;
        contest.against("driver", move || {
            let time = time_each(REPLAYS, || lane.replay(graph), || lane.synchronize())?;
            check(lane.download(arguments[2], LEN)?).map(|()| time)
        });
    }
    contest.run(21)
}
