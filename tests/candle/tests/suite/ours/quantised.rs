use anyhow::{Context, Result};
use candle::quantized::GgmlDType::{self, *};
use candle::quantized::{QMatMul, QTensor};
use candle::{DType, Device, Module, Tensor};

use super::rig::{check_close, seeded, values};

/// Multiplies `rows` inputs by `columns` quantised rows of weights, and compares that with the product
/// of the same weights as floats.
fn check(format: GgmlDType, float: DType, rows: usize, columns: usize) -> Result<()> {
    let device = Device::new_cuda(0)?;
    let weights = seeded(1, (columns, 768), &Device::Cpu)?;
    let input = seeded(2, (rows, 768), &Device::Cpu)?.to_dtype(float)?;
    let rounded = QTensor::quantize(&weights, format)?.dequantize(&Device::Cpu)?;
    let expected = input.to_dtype(DType::F32)?.matmul(&rounded.t()?)?;
    let product = QMatMul::from_qtensor(QTensor::quantize_onto(&weights, format, &device)?)?;
    let found = product.forward(&input.to_device(&device)?)?;
    check_close(&values(&found)?, &values(&expected)?, 0.02)
        .with_context(|| format!("{format:?} by {rows} rows of {float:?}"))
}

const FORMATS: [GgmlDType; 10] = [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K];

#[test]
fn every_format_multiplies_one_row() -> Result<()> {
    FORMATS.into_iter().try_for_each(|format| check(format, DType::F32, 1, 37))
}

#[test]
fn every_format_multiplies_a_prompt() -> Result<()> {
    FORMATS.into_iter().try_for_each(|format| check(format, DType::F32, 21, 150))
}

#[test]
fn every_float_and_number_of_rows_has_its_kernel() -> Result<()> {
    let floats = [DType::F32, DType::F16, DType::BF16].into_iter().cycle();
    floats
        .zip([2, 3, 4, 5, 6, 7, 8, 9, 64, 200])
        .try_for_each(|(float, rows)| check(Q4K, float, rows, 256))
}

#[test]
fn a_mixture_of_experts_gives_an_error_and_the_device_goes_on() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let half = |shape: &[usize]| Tensor::zeros(shape, DType::F16, &device);
    let ids = Tensor::new(&[0u32, 1], &device)?;
    let output = candle_nn::moe::moe_gemm(
        &half(&[2, 16])?,
        &half(&[2, 16, 16])?,
        &None,
        &ids,
        &ids,
        1,
        false,
    )?;
    for error in [values(&output).unwrap_err(), (&output + 1.0).unwrap_err().into()] {
        assert!(error.to_string().contains("mixture-of-experts"), "{error}");
    }
    assert_eq!(ids.to_vec1::<u32>()?, [0, 1]);
    Ok(())
}
