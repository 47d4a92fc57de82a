//! A model's files, from a folder or from huggingface.co.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

pub struct Files {
    config: PathBuf,
    tokenizer: PathBuf,
    weights: PathBuf,
}

impl Files {
    /// `model` is a folder, or a name on huggingface.co. A download shows its progress, and is kept.
    pub fn find(model: &str) -> Result<Self> {
        let get = |name: &str| -> Result<PathBuf> {
            if Path::new(model).is_dir() {
                let file = Path::new(model).join(name);
                ensure!(file.is_file(), "the folder {model} has no {name}");
                return Ok(file);
            }
            download(model, name).with_context(|| {
                format!("{model} is not a folder, and its {name} cannot be downloaded")
            })
        };
        Ok(Self {
            config: get("config.json")?,
            tokenizer: get("tokenizer.json")?,
            weights: get("model.safetensors")?,
        })
    }

    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        let config = serde_json::from_str(&read(&self.config)?);
        config.with_context(|| format!("{} is not for this kind of model", self.config.display()))
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let tokenizer = read(&self.tokenizer)?.parse::<Tokenizer>().map_err(Error::from_boxed);
        tokenizer.with_context(|| format!("{} is not a tokenizer", self.tokenizer.display()))
    }

    pub fn weights(&self, device: &Device) -> Result<VarBuilder<'static>> {
        // SAFETY: nothing changes the file while the program runs.
        let weights =
            unsafe { VarBuilder::from_mmaped_safetensors(&[&self.weights], DType::F32, device) };
        weights.with_context(|| format!("cannot read {}", self.weights.display()))
    }
}

/// The file in the user's cache folder. `HF_ENDPOINT` may name a mirror.
fn download(model: &str, name: &str) -> Result<PathBuf> {
    let is_plain = Path::new(model).components().all(|it| matches!(it, Component::Normal(_)));
    ensure!(is_plain, "it is not a name such as HuggingFaceTB/SmolLM2-135M-Instruct");
    let folder =
        dirs::cache_dir().context("there is no cache folder")?.join("candle-example").join(model);
    let file = folder.join(name);
    if !file.is_file() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let response = ureq::get(&format!("{hub}/{model}/resolve/main/{name}")).call()?;
        let bytes = response.header("content-length").and_then(|it| it.parse().ok());
        let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {msg}")?;
        let bar =
            ProgressBar::new(bytes.unwrap_or(0)).with_style(style).with_message(name.to_owned());
        std::fs::create_dir_all(&folder)?;
        let mut part = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::copy(&mut bar.wrap_read(response.into_reader()), &mut part)?;
        part.persist(&file)?;
    }
    Ok(file)
}

/// The text of `file`, without the byte-order mark that some editors add.
fn read(file: &Path) -> Result<String> {
    let text =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
