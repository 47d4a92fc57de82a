use std::io::{Write, stdin, stdout};

use anyhow::Result;
use candle_core::Device;
use candle_example::model::Files;
use candle_example::{chat, embed};
use clap::{Parser, Subcommand};
use indicatif::{ProgressBar, ProgressIterator, ProgressStyle};

/// Runs a model with candle, on the first GPU or on the device that GPU_DEVICE names.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    job: Job,
    /// A folder with config.json, tokenizer.json and model.safetensors, or a name on huggingface.co.
    #[arg(long, global = true)]
    model: Option<String>,
    /// Uses candle's own CPU code, to compare with.
    #[arg(long, global = true)]
    reference: bool,
}

#[derive(Subcommand)]
enum Job {
    /// Answers each question in turn. With none, it takes one from each line of the input.
    Chat {
        questions: Vec<String>,
        /// The most tokens in an answer.
        #[arg(long, default_value_t = 128)]
        tokens: usize,
    },
    /// Prints each sentence's embedding as a line of JSON. With none, it takes the lines of the input.
    Embed { sentences: Vec<String> },
}

fn or_input(given: Vec<String>) -> Box<dyn Iterator<Item = std::io::Result<String>>> {
    if given.is_empty() { Box::new(stdin().lines()) } else { Box::new(given.into_iter().map(Ok)) }
}

fn main() -> Result<()> {
    let Arguments { job, model, reference } = Arguments::parse();
    let device = if reference { Device::Cpu } else { Device::new_cuda(0)? };
    let files = |usual| Files::find(model.as_deref().unwrap_or(usual));
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {per_sec} {msg}")?;
    let bar = |len: usize| {
        let bar = ProgressBar::new(len as u64).with_style(style.clone());
        bar.set_message("(a first run compiles the kernels)");
        bar
    };
    match job {
        Job::Chat { questions, tokens } => {
            let mut chat = chat::Chat::new(&files(chat::MODEL)?, &device)?;
            for question in or_input(questions) {
                let (question, bar) = (question?, bar(tokens));
                let answer = chat.answer(&question, tokens, || bar.inc(1))?;
                bar.finish_and_clear();
                writeln!(stdout(), "{answer}")?;
            }
        }
        Job::Embed { sentences } => {
            let embedder = embed::Embedder::new(&files(embed::MODEL)?, &device)?;
            let sentences = or_input(sentences).collect::<Result<Vec<_>, _>>()?;
            let bar = bar(sentences.len());
            for sentence in sentences.iter().progress_with(bar.clone()) {
                let line =
                    serde_json::json!({"text": sentence, "embedding": embedder.embed(sentence)?});
                bar.suspend(|| writeln!(stdout(), "{line}"))?;
            }
        }
    }
    Ok(())
}
