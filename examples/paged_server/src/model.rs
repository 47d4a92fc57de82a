//! The model on a device: prefill on one stream, and decoding by graphs on another.

use gpu_runtime::{
    Buffer, Completion, Device, Graph, Grid, Kernel, Pod, Priority, Result, Stream, Unordered,
    Zeroable,
};

use crate::cache::{MOST_PAGES, PAGE_TOKENS};
use crate::weights::{HEAD, HIDDEN, LAYERS, VOCABULARY, WIDTH, Weights};

pub const LARGEST_BATCH: usize = 6;

/// One token of one sequence, and that sequence's page table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "gpu_runtime::bytemuck")]
#[repr(C)]
pub struct Row {
    token: u32,
    position: u32,
    pages: [u32; MOST_PAGES],
}

impl Row {
    pub fn new(token: u32, position: usize, pages: &[u32]) -> Self {
        assert!((token as usize) < VOCABULARY && position < pages.len() * PAGE_TOKENS);
        let mut row = Self { token, position: position as u32, ..Self::zeroed() };
        row.pages[..pages.len()].copy_from_slice(pages);
        row
    }
}

struct Network {
    weights: Weights<Buffer<f32>>,
    kernels: [Kernel; 6],
}

impl Network {
    fn new(stream: &Stream) -> Result<Self> {
        let module = stream.device().compile(format!(
            "constexpr unsigned VOCABULARY = {VOCABULARY}, WIDTH = {WIDTH}, HEAD = {HEAD}, \
             LAYERS = {LAYERS}, PAGE_TOKENS = {PAGE_TOKENS}, MOST_PAGES = {MOST_PAGES};{}",
            include_str!("kernels.cu")
        ))?;
        let [a, b, c, d, e, f] = ["embed", "project", "accumulate", "remember", "attend", "choose"]
            .map(|name| module.kernel(name));
        let weights = Weights::seeded(|tensor| stream.upload(&tensor))?;
        Ok(Self { weights, kernels: [a?, b?, c?, d?, e?, f?] })
    }

    /// Adds `rows` to the cache, and gives the token that follows each.
    ///
    /// # Safety
    ///
    /// Whenever the work runs, the rows name pages of `cache`, and no two have the same place in one.
    unsafe fn forward(
        &self,
        stream: &Stream,
        rows: &Buffer<Row>,
        cache: &Unordered<f32>,
    ) -> Result<Buffer<u32>> {
        let [embed, project, accumulate, remember, attend, choose] = &self.kernels;
        let Weights { tokens, positions, layers, output } = &self.weights;
        let grid = |channels: usize| Grid::new(rows.len() as u32, channels as u32);
        let tensor = |channels: usize| stream.alloc::<f32>(rows.len() * channels);
        let (mut x, mut qkv, mut attended) = (tensor(WIDTH)?, tensor(3 * WIDTH)?, tensor(WIDTH)?);
        let (mut hidden, mut logits) = (tensor(HIDDEN)?, tensor(VOCABULARY)?);
        let (mut chosen, wide) = (stream.alloc(rows.len())?, grid(WIDTH));
        // SAFETY: each tensor has the channels that its kernels expect, `Row::new` has checked each
        // token and position, and the caller vouches for the pages.
        unsafe {
            stream.launch(embed, wide, (rows, tokens, positions, &mut x))?;
            for (at, layer) in (0u32..).zip(layers) {
                stream.launch(project, grid(3 * WIDTH), (&x, &layer.qkv, &mut qkv))?;
                stream.launch(remember, grid(2 * WIDTH), (rows, &qkv, cache, at))?;
                stream.launch(attend, wide, (rows, &qkv, cache, &mut attended, at))?;
                let mixing = (&attended, &layer.attention_out, &mut x, WIDTH as u32, false);
                stream.launch(accumulate, wide, mixing)?;
                stream.launch(project, grid(HIDDEN), (&x, &layer.up, &mut hidden))?;
                stream.launch(
                    accumulate,
                    wide,
                    (&hidden, &layer.down, &mut x, HIDDEN as u32, true),
                )?;
            }
            stream.launch(project, grid(VOCABULARY), (&x, output, &mut logits))?;
            stream.launch(choose, grid(1), (&logits, &mut chosen))?;
        }
        Ok(chosen)
    }
}

/// A decoding step for one batch size, with its input and its output.
struct Step {
    graph: Graph,
    rows: Buffer<Row>,
    chosen: Buffer<u32>,
}

pub struct Model {
    network: Network,
    prefiller: Stream,
    decoder: Stream,
    /// One for each batch size from 1.
    steps: Vec<Step>,
}

impl Model {
    pub fn new(device: &Device, cache: &Unordered<f32>) -> Result<Self> {
        let (prefiller, decoder) = (device.stream()?, device.stream_with_priority(Priority::High)?);
        let network = Network::new(&prefiller)?;
        let step = |batch| {
            let rows = decoder.alloc(batch)?;
            // SAFETY: only `decode` replays it, with the rows that its caller vouches for.
            let (graph, chosen) =
                device.capture(|| unsafe { network.forward(&decoder, &rows, cache) })?;
            Ok(Step { graph, rows, chosen })
        };
        let steps = (1..=LARGEST_BATCH).map(step).collect::<Result<_>>()?;
        Ok(Self { network, prefiller, decoder, steps })
    }

    /// Puts `prompt` into `pages`, and gives the one token that follows it.
    ///
    /// # Safety
    ///
    /// They are different pages of `cache`, and nothing else uses them until the result is ready.
    pub unsafe fn prefill(
        &self,
        cache: &Unordered<f32>,
        prompt: &[u32],
        pages: &[u32],
    ) -> Result<Completion<Vec<u32>>> {
        let stream = &self.prefiller;
        let rows = prompt.iter().enumerate().map(|(at, &token)| Row::new(token, at, pages));
        let rows = stream.upload(&rows.collect::<Vec<_>>())?;
        // SAFETY: each row has its own position, and the caller vouches for the pages.
        let chosen = unsafe { self.network.forward(stream, &rows, cache)? };
        stream.download(chosen.slice(prompt.len() - 1..)?)
    }

    /// Gives the token that follows each of 1 to [`LARGEST_BATCH`] `rows`.
    ///
    /// # Safety
    ///
    /// Each row has its own pages of the cache, and nothing else uses them until the result is ready.
    pub unsafe fn decode(&mut self, rows: &[Row]) -> Result<Completion<Vec<u32>>> {
        let step = &mut self.steps[rows.len() - 1];
        self.decoder.write(rows, &mut step.rows)?;
        self.decoder.replay(&step.graph)?;
        self.decoder.download(&step.chosen)
    }
}
