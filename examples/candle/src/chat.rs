//! A conversation with a Llama model that was tuned on ChatML, such as SmolLM2.

use anyhow::{Context, Error, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig};
use tokenizers::Tokenizer;

use crate::model::Files;

pub const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub struct Chat {
    model: Llama,
    config: Config,
    tokenizer: Tokenizer,
    device: Device,
    /// The tokens that start and end a turn.
    marks: [u32; 2],
    history: Vec<u32>,
}

impl Chat {
    pub fn new(files: &Files, device: &Device) -> Result<Self> {
        let (config, mut tokenizer) =
            (files.config::<LlamaConfig>()?.into_config(false), files.tokenizer()?);
        let mark =
            |it| tokenizer.token_to_id(it).with_context(|| format!("the model has no token {it}"));
        let marks = [mark("<|im_start|>")?, mark("<|im_end|>")?];
        // A question that spells out one of the marks is still only text.
        tokenizer.set_encode_special_tokens(true);
        let model = Llama::load(files.weights(device)?, &config)?;
        let mut chat =
            Self { model, config, tokenizer, device: device.clone(), marks, history: Vec::new() };
        chat.history = chat.turn("system", "You are a helpful assistant.")?;
        Ok(chat)
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(text, false).map_err(Error::from_boxed)?.get_ids().to_vec())
    }

    fn turn(&self, speaker: &str, text: &str) -> Result<Vec<u32>> {
        let [start, end] = self.marks.map(|it| vec![it]);
        Ok([start, self.encode(&format!("{speaker}\n{text}"))?, end, self.encode("\n")?].concat())
    }

    /// Answers with the likeliest token each time, up to `most` of them, and calls `progress` for each.
    pub fn answer(
        &mut self,
        question: &str,
        most: usize,
        mut progress: impl FnMut(),
    ) -> Result<String> {
        let opening = [vec![self.marks[0]], self.encode("assistant\n")?].concat();
        let mut tokens = [self.history.clone(), self.turn("user", question)?, opening].concat();
        let (start, room) = (tokens.len(), self.config.max_position_embeddings);
        ensure!(start < room, "the conversation has {start} tokens, and the model takes {room}");
        let (mut cache, mut seen) = (Cache::new(true, DType::F32, &self.config, &self.device)?, 0);
        for _ in 0..most.min(room - start) {
            let input = Tensor::new(&tokens[seen..], &self.device)?.unsqueeze(0)?;
            let next =
                self.model.forward(&input, seen, &mut cache)?.squeeze(0)?.argmax(0)?.to_scalar()?;
            if next == self.marks[1] {
                break;
            }
            seen = tokens.len();
            tokens.push(next);
            progress();
        }
        let answer = self.tokenizer.decode(&tokens[start..], true).map_err(Error::from_boxed)?;
        self.history = [tokens, vec![self.marks[1]], self.encode("\n")?].concat();
        Ok(answer)
    }
}
