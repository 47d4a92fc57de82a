use anyhow::{Context, Result};
use candle::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use candle::quantized::{GgmlDType, QMatMul, QTensor};
use candle::{Device, Module, Var};

use super::rig::{seeded, values};

#[test]
fn a_captured_forward_pass_follows_its_input() -> Result<()> {
    let device = Device::new_cuda_with_stream(0)?;
    let cuda = device.as_cuda_device()?;
    let (x, dense) =
        (Var::from_tensor(&seeded(1, (2, 256), &device)?)?, seeded(2, (256, 256), &device)?);
    let quantised = QMatMul::from_qtensor(QTensor::quantize(&dense, GgmlDType::Q8_0)?)?;
    let forward = || quantised.forward(&x.matmul(&dense)?.tanh()?)?.t()?.affine(2.0, 1.0);
    // candle uploads strides, and keeps those of a first pass for the capture.
    let _cache = cuda.enable_cuda_graph_htod_cache();
    forward()?;
    let stream = cuda.cuda_stream();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    let output = forward()?;
    let graph = stream
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    let graph = graph.context("nothing was captured")?;
    for seed in 3..6 {
        x.set(&seeded(seed, (2, 256), &device)?)?;
        graph.launch()?;
        assert_eq!(values(&output)?, values(&forward()?)?);
    }
    Ok(())
}
