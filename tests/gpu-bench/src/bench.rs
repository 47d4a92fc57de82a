use anyhow::Result;
use gpu_runtime::{Device, Module, Stream};

use crate::driver::Driver;

/// What every row starts from.
pub struct Bench {
    pub device: Device,
    pub stream: Stream,
    pub module: Module,
    /// The baselines' side, on a CUDA device.
    pub driver: Option<Driver>,
}

impl Bench {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            stream: device.stream()?,
            module: device.compile(gpu_kernels::BENCH)?,
            driver: (device.info().backend == "cuda").then(|| Driver::new(device)).transpose()?,
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }
}

/// `len` seeded floats in 0..1.
pub fn floats(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.f32()).collect()
}

pub fn sums(xs: &[f32], ys: &[f32]) -> Vec<f32> {
    xs.iter().zip(ys).map(|(x, y)| x + y).collect()
}
