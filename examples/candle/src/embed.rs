//! Sentence embeddings from a BERT model, such as MiniLM.

use anyhow::{Error, Result};
use candle_core::{Device, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
use tokenizers::{Tokenizer, TruncationParams};

use crate::model::Files;

pub const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

pub struct Embedder {
    model: BertModel,
    tokenizer: Tokenizer,
}

impl Embedder {
    pub fn new(files: &Files, device: &Device) -> Result<Self> {
        let (config, mut tokenizer) = (files.config::<Config>()?, files.tokenizer()?);
        let limit =
            TruncationParams { max_length: config.max_position_embeddings, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(limit)).map_err(Error::from_boxed)?;
        Ok(Self { model: BertModel::load(files.weights(device)?, &config)?, tokenizer })
    }

    /// The mean of the tokens' states, scaled to length 1. Tokens past the model's limit are left out.
    pub fn embed(&self, sentence: &str) -> Result<Vec<f32>> {
        let tokens = self.tokenizer.encode(sentence, true).map_err(Error::from_boxed)?;
        let tokens = Tensor::new(tokens.get_ids(), &self.model.device)?.unsqueeze(0)?;
        let mean = self.model.forward(&tokens, &tokens.zeros_like()?, None)?.squeeze(0)?.mean(0)?;
        Ok(mean.broadcast_div(&mean.sqr()?.sum_all()?.sqrt()?)?.to_vec1()?)
    }
}
