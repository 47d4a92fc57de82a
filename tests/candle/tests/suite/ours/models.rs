//! The example's two jobs, with real weights. `CANDLE_MODELS` may name a folder that has them.

use anyhow::Result;
use candle::Device;
use candle_example::model::Files;
use candle_example::{chat, embed};

use super::rig::check_against_cpu;

fn files(model: &str) -> Result<Files> {
    Files::find(
        &std::env::var("CANDLE_MODELS").map_or(model.into(), |folder| format!("{folder}/{model}")),
    )
}

#[test]
fn minilm_embeds_as_on_the_cpu() -> Result<()> {
    let files = files(embed::MODEL)?;
    check_against_cpu(1e-4, |device| {
        let embedder = embed::Embedder::new(&files, device)?;
        let sentences =
            ["A cat sleeps on the sofa.", "The kitten is napping.", "Interest rates rose."];
        let all = sentences.map(|it| embedder.embed(it)).into_iter().collect::<Result<Vec<_>>>()?;
        let likeness = |at: usize| all[0].iter().zip(&all[at]).map(|(x, y)| x * y).sum::<f32>();
        assert!(likeness(1) > likeness(2) + 0.3, "{} and {}", likeness(1), likeness(2));
        Ok(all.concat())
    })
}

#[test]
fn smollm2_answers_as_on_the_cpu() -> Result<()> {
    let files = files(chat::MODEL)?;
    let answer = |device| {
        chat::Chat::new(&files, &device)?.answer("What is the capital of France?", 12, || ())
    };
    let found = answer(Device::new_cuda(0)?)?;
    assert!(found.contains("Paris"), "{found}");
    assert_eq!(found, answer(Device::Cpu)?);
    Ok(())
}
