//! Splits a two-layer MLP across ranks, and checks it against one device.
//!
//! Each rank has some of the hidden units: their rows of the first layer and of the second. It computes
//! their contribution to the output, and one all-reduce adds the contributions up.
//!
//! `tensor_parallel [DEVICE...]` has one rank for each device, such as `cuda:0 cuda:1`. With none, it has
//! two on the CPU.

use std::ops::Range;
use std::time::Duration;

use gpu_blas::{Blas, Gemm};
use gpu_collective::{Communicator, Group, Reduction};
use gpu_random::{Philox, Random};
use gpu_runtime::{Buffer, Device, Grid, Result, Stream};

const TOKENS: usize = 4;
const WIDTH: usize = 256;
const HIDDEN: usize = 1024;
const RELU: &str = "__global__ void relu(float* x, size_t len) {
    const size_t at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < len) x[at] = fmaxf(x[at], 0);
}";

/// What the hidden `units` add to the output.
fn contribution(stream: &Stream, units: Range<usize>) -> Result<Buffer<f32>> {
    let device = stream.device();
    let (blas, random) = (Blas::new(device)?, Random::new(device)?);
    // A rank makes only its own rows, by starting at their offset. One counter gives four numbers.
    let rows = |sequence, rows: &Range<usize>| -> Result<_> {
        let mut philox = Philox { seed: 1, sequence, offset: (rows.start * WIDTH / 4) as u64 };
        let mut matrix = stream.alloc(rows.len() * WIDTH)?;
        random.normal(stream, &mut philox, 0.0, 0.1, &mut matrix).map(|()| matrix)
    };
    let (x, first, second) = (rows(0, &(0..TOKENS))?, rows(1, &units)?, rows(2, &units)?);

    let len = TOKENS * units.len();
    let (mut hidden, mut output) = (stream.alloc(len)?, stream.alloc(TOKENS * WIDTH)?);
    blas.gemm(
        stream,
        Gemm::new(TOKENS, units.len(), WIDTH).transpose_b(),
        &x,
        &first,
        &mut hidden,
    )?;
    let relu = device.compile(RELU)?.kernel("relu")?;
    // SAFETY: the kernel stays within `len` elements.
    unsafe { stream.launch(&relu, Grid::cover(len, 256), (&mut hidden, len))? };
    blas.gemm(stream, Gemm::new(TOKENS, WIDTH, units.len()), &hidden, &second, &mut output)?;
    Ok(output)
}

fn main() -> Result<()> {
    let mut names: Vec<_> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names = vec!["cpu".into(); 2];
    }
    let devices = names.iter().map(|name| Device::open(name)).collect::<Result<Vec<_>>>()?;
    let streams = devices.iter().map(Device::stream).collect::<Result<Vec<_>>>()?;
    let ranks = Communicator::for_devices(&devices, Duration::from_secs(60))?;

    let share = |rank: usize| HIDDEN * rank / ranks.len()..HIDDEN * (rank + 1) / ranks.len();
    let outputs =
        streams.iter().enumerate().map(|(rank, stream)| contribution(stream, share(rank)));
    let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
    let mut group = Group::new();
    for ((rank, stream), output) in ranks.iter().zip(&streams).zip(&mut outputs) {
        group.on(rank, stream).all_reduce_in_place(Reduction::Sum, output)?;
    }
    group.submit()?;

    let expected = streams[0].download(&contribution(&streams[0], 0..HIDDEN)?)?.wait()?;
    assert!(expected.iter().any(|it| it.abs() > 0.5), "the MLP computed nothing");
    for (stream, output) in streams.iter().zip(&outputs) {
        let found = stream.download(output)?.wait()?;
        assert!(
            found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-4)
        );
    }
    println!("the ranks on {} match one device", names.join(", "));
    Ok(())
}
