use anyhow::{ensure, Result};
use candle::{DType, Device, Shape, Tensor};

/// Seeded numbers between -1 and 1, which are the same on every device.
pub fn seeded(seed: u64, shape: impl Into<Shape>, device: &Device) -> Result<Tensor> {
    let (shape, mut random) = (shape.into(), fastrand::Rng::with_seed(seed));
    let values = (0..shape.elem_count()).map(|_| 2.0 * random.f32() - 1.0).collect();
    Ok(Tensor::from_vec(values, shape, device)?)
}

pub fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.to_device(&Device::Cpu)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
}

/// Fails unless each value is within `tolerance` times the largest that is expected.
pub fn check_close(found: &[f32], expected: &[f32], tolerance: f32) -> Result<()> {
    ensure!(found.len() == expected.len(), "{} values for {}", found.len(), expected.len());
    let most = tolerance * expected.iter().fold(0f32, |most, it| most.max(it.abs()));
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        ensure!((found - expected).abs() <= most, "value {at} is {found}, and not {expected}");
    }
    Ok(())
}

/// Runs `job` on the GPU and on candle's own CPU code, and compares the results.
pub fn check_against_cpu(tolerance: f32, job: impl Fn(&Device) -> Result<Vec<f32>>) -> Result<()> {
    check_close(&job(&Device::new_cuda(0)?)?, &job(&Device::Cpu)?, tolerance)
}
