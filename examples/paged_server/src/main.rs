//! A language model's server: continuous batching over a paged KV cache, on tokio.
//!
//! Prefill, decoding and swapping each have a stream, and all three use one buffer at once. Each batch
//! size has a graph. Start reading at `server.rs`.
//!
//! With no argument, it serves some clients and checks their tokens against plain Rust. With `time`, it
//! times a step with and without swapping. `GPU_DEVICE` chooses the device.

mod cache;
mod model;
mod reference;
mod server;
mod timing;
mod weights;

use anyhow::{Result, bail, ensure};
use gpu_runtime::Device;
use reference::Reference;
use server::{Request, Server};
use tokio::sync::mpsc::unbounded_channel;
use weights::{LONGEST, VOCABULARY};

const CLIENTS: usize = 9;

async fn serve_and_check(device: &Device) -> Result<()> {
    let (requests, inbox) = unbounded_channel();
    let (mut random, mut clients) = (fastrand::Rng::with_seed(3), Vec::new());
    for client in 0..CLIENTS {
        let prompt: Vec<_> =
            (0..random.usize(3..20)).map(|_| random.u32(..VOCABULARY as u32)).collect();
        // Every fourth asks for all that it can have, and hangs up early.
        let (wanted, hangs_up) = (random.usize(20..40), client % 4 == 1);
        let new_tokens = if hangs_up { LONGEST - prompt.len() } else { wanted };
        let (reply, mut replies) = unbounded_channel();
        requests.send(Request { prompt: prompt.clone(), new_tokens, reply })?;
        clients.push(tokio::spawn(async move {
            let mut tokens = Vec::new();
            while !(hangs_up && tokens.len() == wanted)
                && let Some(token) = replies.recv().await
            {
                tokens.push(token);
            }
            (prompt, wanted, tokens)
        }));
    }
    drop(requests);
    let statistics = tokio::spawn(Server::new(device)?.run(inbox)).await??;

    let (reference, mut total) = (Reference::new(), 0);
    for client in clients {
        let (prompt, wanted, tokens) = client.await?;
        let expected = reference.generate(&prompt, wanted);
        ensure!(tokens == expected, "after {prompt:?} came {tokens:?}, not {expected:?}");
        total += tokens.len();
    }
    println!("{total} tokens for {CLIENTS} clients match the reference");
    let server::Statistics { steps, swapped_out, swapped_in, cancelled, leaked_pages } = statistics;
    println!("steps at each batch size: {steps:?}");
    println!("swapped out: {swapped_out}\nswapped in: {swapped_in}\ncancelled: {cancelled}");
    ensure!(leaked_pages == 0, "{leaked_pages} pages never came back");
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::open("auto")?;
    println!("{device} ({})", device.info().name);
    match std::env::args().nth(1).as_deref() {
        None => tokio::runtime::Builder::new_current_thread()
            .build()?
            .block_on(serve_and_check(&device)),
        Some("time") => timing::run(&device),
        Some(other) => bail!("unknown argument `{other}`: give none, or `time`"),
    }
}
