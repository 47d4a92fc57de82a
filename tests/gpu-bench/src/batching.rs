//! Eager launches on a stream that batches, beside the same launches on the bare driver.

use anyhow::{Context, Result, ensure};
use gpu_runtime::{Grid, StreamOptions, f16};

use crate::bench::{Bench, floats};
use crate::driver::Lane;
use crate::measure::{Contest, Figures, time};

const SOURCE: &str = include_str!("batching.cu");
const KERNELS: [&str; 5] = ["small0", "small1", "small2", "small3", "matvec"];
/// The rows and columns of a layer's products, as SmolLM2-135M has them.
const LAYER: [(usize, usize); 7] =
    [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536)];
const LAYERS: usize = 30;
const WORK: usize = 8192;

/// One launch, which reads the result of the one before.
#[derive(Clone, Copy)]
struct Launch {
    kernel: usize,
    blocks: usize,
    /// Where its weights start.
    offset: usize,
    sizes: [usize; 2],
}

impl Launch {
    fn small(kernel: usize, len: usize) -> Self {
        Self { kernel, blocks: len.div_ceil(256), offset: 0, sizes: [len, 0] }
    }
}

/// What both contestants do. A step ends with a wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Plain,
    /// Every launch is dependent.
    Dependent,
    /// The wait is for a read of 4 bytes.
    ThenRead,
}

/// Seconds for each step that `launches` describes. A sample is the mean of `steps`.
fn contest(
    bench: &Bench,
    steps: usize,
    way: Way,
    launches: impl Fn(usize) -> Vec<Launch>,
) -> Result<Figures> {
    const ROUNDS: usize = 11;
    let all: Vec<_> = (0..steps * (ROUNDS + 1)).map(launches).collect();
    let layer = floats(1, LAYER.iter().map(|it| it.0 * it.1).sum())
        .into_iter()
        .map(|it| f16::from_f32((it - 0.5) / 16.0));
    let (weights, ones) = (layer.collect::<Vec<_>>().repeat(LAYERS), [f16::ONE; WORK]);

    let (stream, module) =
        (bench.device.stream_with(StreamOptions::new().batching())?, bench.device.compile(SOURCE)?);
    let kernels = KERNELS.iter().map(|name| module.kernel(name)).collect::<Result<Vec<_>, _>>()?;
    let (on_device, mut x, mut y) =
        (stream.upload(&weights)?, stream.upload(&ones)?, stream.upload(&ones)?);

    let driver = bench.driver.as_ref().context("it needs the CUDA driver")?;
    let (lane, module, mut theirs) = (driver.lane, driver.load(SOURCE)?, all.iter());
    let functions = KERNELS.iter().map(|name| module.raw(name)).collect::<Result<Vec<_>>>()?;
    let (address, mut pair) = (lane.upload(&weights)?, [lane.upload(&ones)?, lane.upload(&ones)?]);

    let mut ours = all.iter();
    let mut contest = Contest::new(|| {
        time(steps, || {
            for &Launch { kernel, blocks, offset, sizes: [n, m] } in
                ours.next().context("no step is left")?
            {
                let arguments = (&x, on_device.slice(offset..)?, &mut y, n as i32, m as i32);
                let grid = Grid::new(blocks as u32, 256);
                let grid = if way == Way::Dependent { grid.dependent() } else { grid };
                // SAFETY: every size is within the buffers.
                unsafe { stream.launch(&kernels[kernel], grid, arguments)? };
                std::mem::swap(&mut x, &mut y);
            }
            Ok(if way == Way::ThenRead {
                stream.read(x.slice(..2)?, &mut [f16::ZERO; 2])
            } else {
                stream.synchronize()
            }?)
        })
    });

    let launch = if way == Way::Dependent { Lane::launch_dependent } else { Lane::launch };
    contest.against("driver", || {
        time(steps, || {
            for &Launch { kernel, blocks, offset, sizes: [n, m] } in
                theirs.next().context("no step is left")?
            {
                launch(
                    lane,
                    functions[kernel],
                    blocks,
                    256,
                    [pair[0], address + 2 * offset as u64, pair[1], n as u64, m as u64],
                )?;
                pair.reverse();
            }
            if way == Way::ThenRead {
                lane.read(pair[0], &mut [f16::ZERO; 2])?;
            }
            lane.synchronize()
        })
    });
    let figures = contest.run(ROUNDS)?;
    ensure!(
        stream.download(&x)?.wait()? == lane.download::<f16>(pair[0], WORK)?,
        "the results differ"
    );
    lane.free(address).map(|()| figures)
}

/// 630 launches, of which some have another grid and size at each step, as attention's do.
pub fn step(bench: &Bench, way: Way) -> Result<Figures> {
    contest(bench, 10, way, |step| {
        let (mut launches, mut offset) = (Vec::new(), 0);
        for (at, (rows, columns)) in
            LAYER.into_iter().enumerate().cycle().take(LAYERS * LAYER.len())
        {
            launches.push(Launch { kernel: 4, blocks: rows / 8, offset, sizes: [rows, columns] });
            offset += rows * columns;
            let len = if rows == 192 { 576 + 9 * step } else { 576 };
            launches.extend([at % 4, (at + 1) % 4].map(|kernel| Launch::small(kernel, len)));
        }
        launches
    })
}

pub fn never_repeats(bench: &Bench) -> Result<Figures> {
    contest(bench, 10, Way::Plain, |step| {
        let mut random = fastrand::Rng::with_seed(step as u64);
        (0..630).map(|_| Launch::small(random.usize(..4), random.usize(1..WORK))).collect()
    })
}

pub fn launch_then_read(bench: &Bench) -> Result<Figures> {
    contest(bench, 500, Way::ThenRead, |_| vec![Launch::small(1, 576)])
}
