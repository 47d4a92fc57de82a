//! The same decoder, written once for both cudarc's safe API and the bare driver.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::sys::{CUfunction, CUgraphExec};
use cudarc::driver::{CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};

use super::weights::{FIRST_TOKEN, HIDDEN, LANES, LAYERS, LONGEST, VOCABULARY, WIDTH, Weights};
use crate::driver::{self, Driver, Lane, Shared};

#[derive(Clone, Copy)]
pub enum Op {
    Embed,
    Norm,
    Project,
    Attend,
    Swiglu,
    Argmax,
}

const KERNELS: [&str; 6] = ["embed", "rms_norm", "project", "attend", "swiglu", "argmax"];

/// Memory is untyped words here. Every kernel takes some inputs, some outputs and one number.
pub trait Api {
    type Memory;
    fn alloc(&self, len: usize) -> Result<Self::Memory>;
    fn write(&self, words: &[u32], to: &mut Self::Memory) -> Result<()>;
    fn first_word(&mut self, of: &Self::Memory) -> Result<u32>;
    fn launch(
        &self,
        op: Op,
        blocks: usize,
        inputs: &[Option<&Self::Memory>],
        outputs: &mut [&mut Self::Memory],
        number: usize,
    ) -> Result<()>;
}

pub struct Safe(Arc<CudaStream>, Vec<CudaFunction>);

impl Safe {
    pub fn new(driver: &Driver) -> Result<Self> {
        let module = driver.load(gpu_kernels::DECODE)?.safe;
        Ok(Self(
            driver.safe_stream.clone(),
            KERNELS.iter().map(|name| module.load_function(name)).collect::<Result<_, _>>()?,
        ))
    }
}

impl Api for Safe {
    type Memory = CudaSlice<u32>;

    fn alloc(&self, len: usize) -> Result<Self::Memory> {
        // SAFETY: kernels write it before they read it.
        Ok(unsafe { self.0.alloc(len)? })
    }

    fn write(&self, words: &[u32], to: &mut Self::Memory) -> Result<()> {
        Ok(self.0.memcpy_htod(words, to)?)
    }

    fn first_word(&mut self, of: &Self::Memory) -> Result<u32> {
        Ok(self.0.clone_dtoh(of)?[0])
    }

    fn launch(
        &self,
        op: Op,
        blocks: usize,
        inputs: &[Option<&Self::Memory>],
        outputs: &mut [&mut Self::Memory],
        number: usize,
    ) -> Result<()> {
        let (mut launch, number) = (self.0.launch_builder(&self.1[op as usize]), number as u32);
        for input in inputs {
            match input {
                Some(memory) => launch.arg(*memory),
                None => launch.arg(&0u64),
            };
        }
        outputs.iter_mut().for_each(|memory| _ = launch.arg(&mut **memory));
        let grid = LaunchConfig {
            grid_dim: (blocks as u32, 1, 1),
            block_dim: (LANES as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the decoder passes each kernel what it takes.
        Ok(unsafe { launch.arg(&number).launch(grid) }.map(drop)?)
    }
}

pub struct Bare {
    lane: Lane,
    kernels: Vec<Shared<CUfunction>>,
    token: &'static mut [u32],
    /// While capturing: the next free address of memory set aside, as hand-written graphs have.
    arena: Cell<Option<u64>>,
}

/// An address, and the stream to free it on.
pub struct Block(u64, Option<Lane>);

impl Drop for Block {
    fn drop(&mut self) {
        self.1.inspect(|lane| lane.free(self.0).expect("cannot free a block"));
    }
}

impl Bare {
    pub fn new(driver: &Driver) -> Result<Self> {
        let module = driver.load(gpu_kernels::DECODE)?;
        let kernels = KERNELS.iter().map(|name| module.raw(name)).collect::<Result<_>>()?;
        Ok(Self {
            lane: driver.lane,
            kernels,
            token: driver::pinned(&[0])?,
            arena: Cell::new(None),
        })
    }
}

impl Api for Bare {
    type Memory = Block;

    fn alloc(&self, len: usize) -> Result<Block> {
        let Some(address) = self.arena.get() else {
            return Ok(Block(self.lane.alloc(4 * len)?, Some(self.lane)));
        };
        self.arena.set(Some(address + 4 * len as u64));
        Ok(Block(address, None))
    }

    fn write(&self, words: &[u32], to: &mut Block) -> Result<()> {
        self.lane.write(words, to.0)
    }

    fn first_word(&mut self, of: &Block) -> Result<u32> {
        self.lane.read(of.0, self.token)?;
        self.lane.synchronize().map(|()| self.token[0])
    }

    fn launch(
        &self,
        op: Op,
        blocks: usize,
        inputs: &[Option<&Block>],
        outputs: &mut [&mut Block],
        number: usize,
    ) -> Result<()> {
        let inputs = inputs.iter().map(|block| block.map_or(0, |it| it.0));
        let mut words = inputs.chain(outputs.iter().map(|it| it.0)).chain([number as u64]);
        self.lane.launch(
            self.kernels[op as usize],
            blocks,
            LANES,
            [(); 5].map(|()| words.next().unwrap_or(0)),
        )
    }
}

pub struct Baseline<A: Api> {
    weights: Weights<A::Memory>,
    caches: Vec<A::Memory>,
    state: A::Memory,
    api: A,
}

impl<A: Api> Baseline<A> {
    pub fn new(api: A) -> Result<Self> {
        let weights = Weights::seeded(|tensor| {
            let mut memory = api.alloc(tensor.len())?;
            api.write(&tensor.iter().map(|it| it.to_bits()).collect::<Vec<_>>(), &mut memory)
                .map(|()| memory)
        })?;
        let caches = (0..LAYERS).map(|_| api.alloc(LONGEST * 2 * WIDTH)).collect::<Result<_>>()?;
        Ok(Self { weights, caches, state: api.alloc(2)?, api })
    }

    pub fn restart(&mut self) -> Result<()> {
        self.api.write(&[FIRST_TOKEN, 0], &mut self.state)
    }

    pub fn token(&mut self) -> Result<u32> {
        self.api.first_word(&self.state)
    }

    pub fn step(&mut self) -> Result<()> {
        let Self { weights, caches, state, api } = self;
        let apply = |op, blocks, len, inputs: &[Option<&A::Memory>], number| {
            let mut out = api.alloc(len)?;
            api.launch(op, blocks, inputs, &mut [&mut out], number).map(|()| out)
        };
        let norm = |gain, x: &A::Memory| apply(Op::Norm, 1, WIDTH, &[Some(x), Some(gain)], WIDTH);
        let project = |matrix, rows, x: &A::Memory, columns, residual: Option<&A::Memory>| {
            apply(Op::Project, rows, rows, &[Some(matrix), Some(x), residual], columns)
        };

        let mut x = apply(
            Op::Embed,
            WIDTH / LANES,
            WIDTH,
            &[Some(&weights.tokens), Some(&weights.positions), Some(state)],
            WIDTH,
        )?;
        for (layer, cache) in weights.layers.iter().zip(caches) {
            let qkv =
                project(&layer.qkv, 3 * WIDTH, &norm(&layer.attention_norm, &x)?, WIDTH, None)?;
            let mut attended = api.alloc(WIDTH)?;
            api.launch(
                Op::Attend,
                WIDTH / LANES,
                &[Some(&qkv), Some(state)],
                &mut [cache, &mut attended],
                WIDTH,
            )?;
            x = project(&layer.attention_out, WIDTH, &attended, WIDTH, Some(&x))?;
            let both =
                project(&layer.gate_and_up, 2 * HIDDEN, &norm(&layer.mlp_norm, &x)?, WIDTH, None)?;
            let hidden = apply(Op::Swiglu, HIDDEN / LANES, HIDDEN, &[Some(&both)], HIDDEN)?;
            x = project(&layer.down, WIDTH, &hidden, HIDDEN, Some(&x))?;
        }
        let logits = project(&weights.output, VOCABULARY, &norm(&weights.norm, &x)?, WIDTH, None)?;
        api.launch(Op::Argmax, 1, &[Some(&logits)], &mut [state], VOCABULARY)
    }
}

impl Baseline<Bare> {
    /// One step as a graph of kernels alone, with no allocation nodes.
    pub fn capture(&mut self) -> Result<CUgraphExec> {
        let lane = self.api.lane;
        self.api.arena.set(Some(lane.alloc(1 << 20)?));
        lane.capture(|| self.step())
    }
}
