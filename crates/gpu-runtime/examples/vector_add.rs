//! Adds two vectors on the best device, checks the sums, and prints the timing.

use std::time::Instant;

use gpu_runtime::{Device, Grid};

const SOURCE: &str = "
__global__ void vector_add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}";
const LEN: usize = 1 << 20;
const ROUNDS: usize = 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::open("auto")?;
    let stream = device.stream()?;
    let add = device.compile(SOURCE)?.kernel("vector_add")?;

    let mut random = fastrand::Rng::with_seed(1);
    let [xs, ys] = [(); 2].map(|()| (0..LEN).map(|_| random.f32()).collect::<Vec<_>>());
    let mut sums = vec![0.0; LEN];
    let (mut kernel_times, mut round_times) = (Vec::new(), Vec::new());

    // After the first round, every allocation comes from the stream's cache.
    for _ in 0..ROUNDS {
        let clock = Instant::now();
        let (a, b) = (stream.upload(&xs)?, stream.upload(&ys)?);
        let mut c = stream.alloc::<f32>(LEN)?;
        let start = stream.record_timed()?;
        // SAFETY: all three buffers have `LEN` elements.
        unsafe { stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, &mut c, LEN as u32))? };
        let end = stream.record_timed()?;
        drop((a, b)); // No need to wait for the kernel.
        stream.read(&c, &mut sums)?;
        round_times.push(clock.elapsed());
        kernel_times.push(end.elapsed_since(&start)?);

        if let Some(i) = (0..LEN).find(|&i| sums[i] != xs[i] + ys[i]) {
            return Err(format!("sum {i} is {}, not {}", sums[i], xs[i] + ys[i]).into());
        }
        sums.fill(0.0);
    }

    kernel_times.sort();
    round_times.sort();
    let pool = device.primary_pool()?.stats()?;
    println!("{device} ({}): {LEN} sums are correct", device.info().name);
    println!(
        "kernel {:.1?}; with upload and download {:.1?} (medians of {ROUNDS})",
        kernel_times[ROUNDS / 2],
        round_times[ROUNDS / 2]
    );
    println!("{} MiB are cached for reuse, of {} reserved", pool.cached >> 20, pool.reserved >> 20);
    Ok(())
}
