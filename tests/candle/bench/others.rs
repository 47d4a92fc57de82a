//! Workloads whose shapes and operations differ from a decoder's.

use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{linear, loss, AdamW, Optimizer, VarBuilder, VarMap};
use candle_transformers::models::bert::{BertModel, Config};

use crate::time;

/// The mean seconds to embed one sentence of 8 to 256 tokens, in MiniLM's shapes.
pub fn bert(device: &Device) -> Result<f64> {
    let config = Config {
        hidden_size: 384,
        num_hidden_layers: 6,
        intermediate_size: 1536,
        ..Config::default()
    };
    let model =
        BertModel::load(VarBuilder::from_varmap(&VarMap::new(), DType::F32, device), &config)?;
    let mut random = fastrand::Rng::with_seed(1);
    let once = || {
        let tokens: Vec<_> = (0..random.usize(8..=256)).map(|_| random.u32(..30_000)).collect();
        let tokens = Tensor::new(tokens, device)?.unsqueeze(0)?;
        model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.to_vec2::<f32>()?;
        Ok(())
    };
    Ok(time(20, 200, once)?[1])
}

/// The mean seconds for one step of AdamW on eight residual layers of width 512, with a batch of 128.
pub fn training_step(device: &Device) -> Result<f64> {
    let variables = VarMap::new();
    let builder = VarBuilder::from_varmap(&variables, DType::F32, device);
    let layers =
        (0..8).map(|at| linear(512, 512, builder.pp(at))).collect::<Result<Vec<_>, _>>()?;
    let mut optimiser = AdamW::new_lr(variables.all_vars(), 1e-4)?;
    let (input, labels) =
        (Tensor::randn(0f32, 1.0, (128, 512), device)?, Tensor::arange(0u32, 128, device)?);
    let once = || {
        let output =
            layers.iter().try_fold(input.clone(), |x, layer| layer.forward(&x)?.gelu()? + x)?;
        let loss = loss::cross_entropy(&output, &labels)?;
        optimiser.backward_step(&loss)?;
        loss.to_scalar::<f32>()?;
        Ok(())
    };
    Ok(time(5, 50, once)?[1])
}
