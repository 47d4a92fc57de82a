//! A small transformer decoder, run eagerly and then by graph replay. Both must give the logits of
//! a plain Rust reference.

mod model;
mod reference;
mod weights;

use std::time::Instant;

use gpu_runtime::{Device, Result};
use model::Decoder;

const TOKENS: usize = 40;

/// Decodes with `step`, which gives each token's logits, and compares them with the reference's.
fn check(
    name: &str,
    decoder: &mut Decoder,
    expected: &[(Vec<f64>, u32)],
    mut step: impl FnMut(&mut Decoder) -> Result<Vec<f32>>,
) -> Result<()> {
    let (start, mut worst) = (Instant::now(), 0.0f64);
    decoder.restart()?;
    for (position, (exact, token)) in expected.iter().enumerate() {
        decoder.make_room(position + 1)?;
        for (logit, exact) in step(decoder)?.into_iter().zip(exact) {
            let error = (f64::from(logit) - exact).abs();
            assert!(error < 1e-3, "{name}: at position {position} a logit is {logit}, not {exact}");
            worst = worst.max(error);
        }
        assert_eq!(decoder.token()?, *token, "{name}: the token at position {position}");
    }
    println!(
        "{name}: {TOKENS} tokens match, logits within {worst:.1e}, {:.0?} a token",
        start.elapsed() / TOKENS as u32
    );
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::open("auto")?;
    let (stream, expected) = (device.stream()?, reference::decode(TOKENS));
    println!("{device} ({})", device.info().name);

    check("eager", &mut Decoder::new(&stream)?, &expected, |decoder| {
        // SAFETY: `check` makes room before each step.
        stream.download(&unsafe { decoder.step()? })?.wait()
    })?;

    let mut decoder = Decoder::new(&stream)?;
    decoder.make_room(1)?;
    // SAFETY: `check` makes room before each replay.
    let (graph, logits) = device.capture(|| unsafe { decoder.step() })?;
    check("graph", &mut decoder, &expected, |_| {
        stream.replay(&graph)?;
        stream.download(&logits)?.wait()
    })
}
