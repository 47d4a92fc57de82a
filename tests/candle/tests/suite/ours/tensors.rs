use anyhow::Result;
use candle::{DType, Device, Tensor};

use super::rig::{check_against_cpu, check_close, seeded, values};

fn step(x: &Tensor, weights: &Tensor) -> candle::Result<Tensor> {
    let x = x.to_dtype(DType::F32)?.matmul(weights)?.tanh()?;
    // A strided operand and an index, which candle passes by an upload and by a bare address.
    x.t()?
        .affine(0.5, 0.1)?
        .t()?
        .contiguous()?
        .index_select(&Tensor::new(&[3u32, 0, 1, 2], x.device())?, 0)
}

#[test]
fn a_repeated_step_gives_what_the_cpu_does() -> Result<()> {
    check_against_cpu(1e-4, |device| {
        let (weights, mut results) = (seeded(1, (16, 16), device)?, Vec::new());
        for round in 0..8 {
            let x = seeded(round, (4, 16), device)?;
            let last = (0..60).try_fold(x.clone(), |y, _| (step(&y, &weights)? * 0.2)? + &x)?;
            results.extend(values(&last)?);
        }
        Ok(results)
    })
}

#[test]
fn threads_share_weights_and_pass_tensors_between_streams() -> Result<()> {
    let run = |devices: [Device; 2], seed| -> Result<_> {
        let (weights, mut x) =
            (seeded(1, (16, 16), &devices[0])?, seeded(seed, (4, 16), &devices[0])?);
        for turn in 0..20 {
            let device = &devices[turn % 2];
            x = step(&x.to_device(device)?, &(weights.to_device(device)? * 0.2)?)?;
        }
        values(&x)
    };
    let shared = Device::new_cuda(0)?;
    std::thread::scope(|scope| {
        let compare = |seed| {
            let found = run([shared.clone(), Device::new_cuda_with_stream(0)?], seed)?;
            check_close(&found, &run([Device::Cpu, Device::Cpu], seed)?, 1e-4)
        };
        let threads: Vec<_> = (0..4).map(|seed| scope.spawn(move || compare(seed))).collect();
        threads.into_iter().try_for_each(|it| it.join().unwrap())
    })
}

#[test]
fn products_of_every_float_match() -> Result<()> {
    for (float, tolerance) in [(DType::F16, 2e-3), (DType::BF16, 1e-2), (DType::F64, 1e-6)] {
        check_against_cpu(tolerance, |device| {
            let operand = |seed| anyhow::Ok(seeded(seed, (3, 5, 24), device)?.to_dtype(float)?);
            // candle's CPU code has no product of bf16.
            let exact = |it: Tensor| if device.is_cpu() { it.to_dtype(DType::F64) } else { Ok(it) };
            values(&exact(operand(1)?)?.matmul(&exact(operand(2)?)?.t()?)?)
        })?;
    }
    Ok(())
}

#[test]
fn eight_bit_floats_have_their_kernels_on_every_device() -> Result<()> {
    let x = Tensor::ones(3, DType::F8E4M3, &Device::new_cuda(0)?)?.to_device(&Device::Cpu)?;
    assert_eq!(x.to_dtype(DType::F32)?.to_vec1::<f32>()?, [1.0; 3]);
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_error_and_the_device_goes_on() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let error = Tensor::zeros(1 << 46, DType::U8, &device).unwrap_err().to_string();
    assert!(error.contains("CUDA_ERROR_OUT_OF_MEMORY"), "{error}");
    assert_eq!(Tensor::zeros(2, DType::U8, &device)?.to_vec1::<u8>()?, [0, 0]);
    Ok(())
}
