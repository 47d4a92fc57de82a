//! The `decode` example's transformer: the time for each token, which the host reads back.

mod baseline;
#[path = "../../../../crates/gpu-runtime/examples/decode/model.rs"]
mod model;
#[path = "../../../../crates/gpu-runtime/examples/decode/reference.rs"]
mod reference;
#[path = "../../../../crates/gpu-runtime/examples/decode/weights.rs"]
mod weights;

use anyhow::{Result, ensure};
use baseline::{Bare, Baseline, Safe};
use model::Decoder;

use crate::bench::Bench;
use crate::measure::{Contest, Figures, time};

const TOKENS: usize = 64;

/// Seconds for each token that `next` decodes, all of which must be the reference's.
fn time_tokens(expected: &[(Vec<f64>, u32)], mut next: impl FnMut() -> Result<u32>) -> Result<f64> {
    let mut tokens = Vec::with_capacity(TOKENS);
    let seconds = time(TOKENS, || next().map(|token| tokens.push(token)))?;
    ensure!(tokens.iter().eq(expected.iter().map(|(_, token)| token)), "the tokens are wrong");
    Ok(seconds)
}

fn decoder(bench: &Bench) -> Result<Decoder> {
    let mut decoder = Decoder::new(&bench.stream)?;
    Ok(decoder.make_room(TOKENS).map(|()| decoder)?)
}

pub fn eager(bench: &Bench) -> Result<Figures> {
    let (expected, mut decoder) = (&reference::decode(TOKENS), decoder(bench)?);
    let mut contest = Contest::new(|| {
        decoder.restart()?;
        // SAFETY: there is room for this many tokens.
        time_tokens(expected, || Ok(unsafe { decoder.step() }.and_then(|_| decoder.token())?))
    });
    if let Some(driver) = &bench.driver {
        let (mut safe, mut bare) =
            (Baseline::new(Safe::new(driver)?)?, Baseline::new(Bare::new(driver)?)?);
        contest.against("cudarc", move || {
            safe.restart()
                .and_then(|()| time_tokens(expected, || safe.step().and_then(|()| safe.token())))
        });
        contest.against("driver", move || {
            bare.restart()
                .and_then(|()| time_tokens(expected, || bare.step().and_then(|()| bare.token())))
        });
    }
    contest.run(15)
}

pub fn graph(bench: &Bench) -> Result<Figures> {
    let (expected, mut decoder) = (&reference::decode(TOKENS), decoder(bench)?);
    // SAFETY: there is room for this many tokens.
    let (graph, _) = bench.device.capture(|| unsafe { decoder.step() })?;
    let mut contest = Contest::new(|| {
        decoder.restart()?;
        time_tokens(expected, || Ok(bench.stream.replay(&graph).and_then(|()| decoder.token())?))
    });
    if let Some(driver) = &bench.driver {
        let mut bare = Baseline::new(Bare::new(driver)?)?;
        let graph = bare.capture()?;
        contest.against("driver", move || {
            bare.restart()?;
            time_tokens(expected, || driver.lane.replay(graph).and_then(|()| bare.token()))
        });
    }
    contest.run(101)
}
