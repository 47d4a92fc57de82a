use anyhow::Result;
use candle::{Device, Module, Tensor, Var};
use candle_nn::{loss, AdamW, Conv2d, Linear, Optimizer, SGD};

use super::rig::{check_against_cpu, seeded, values};

/// The loss at each step of training a small convolutional classifier, and then its weights.
fn train<O: Optimizer>(
    device: &Device,
    optimiser: impl Fn(Vec<Var>) -> candle::Result<O>,
) -> Result<Vec<f32>> {
    let variable = |seed, shape: &[usize]| {
        anyhow::Ok(Var::from_tensor(&(seeded(seed, shape, device)? * 0.3)?)?)
    };
    let variables = [variable(1, &[4, 1, 3, 3])?, variable(2, &[3, 36])?, variable(3, &[3])?];
    let [filters, weights, bias] = variables.each_ref().map(|it| it.as_tensor().clone());
    let (convolution, linear) =
        (Conv2d::new(filters, None, Default::default()), Linear::new(weights, Some(bias)));
    let (images, labels) =
        (seeded(4, (6, 1, 8, 8), device)?, Tensor::new(&[0u32, 1, 2, 2, 1, 0], device)?);
    let (mut optimiser, mut results) = (optimiser(variables.to_vec())?, Vec::new());
    for _ in 0..20 {
        let features = convolution.forward(&images)?.tanh()?.avg_pool2d(2)?.flatten_from(1)?;
        let loss = loss::cross_entropy(&linear.forward(&features)?, &labels)?;
        optimiser.backward_step(&loss)?;
        results.push(loss.to_scalar()?);
    }
    assert!(results[19] < results[0] / 2.0, "it does not learn: {results:?}");
    for variable in &variables {
        results.extend(values(variable)?);
    }
    Ok(results)
}

#[test]
fn adamw_takes_the_steps_that_it_takes_on_the_cpu() -> Result<()> {
    check_against_cpu(1e-3, |device| train(device, |it| AdamW::new_lr(it, 0.05)))
}

#[test]
fn sgd_takes_the_steps_that_it_takes_on_the_cpu() -> Result<()> {
    check_against_cpu(1e-3, |device| train(device, |it| SGD::new(it, 0.8)))
}
