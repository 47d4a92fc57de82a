//! The decoder on a device. Each operation allocates its result, as a tensor library's would.

use gpu_runtime::{Buffer, Grid, GrowableBuffer, Kernel, Result, Stream};

use super::weights::{FIRST_TOKEN, HIDDEN, LANES, LAYERS, LONGEST, WIDTH, Weights};

type Tensor = Buffer<f32>;

/// The kernels, each as a function from tensors to a tensor.
struct Operations {
    stream: Stream,
    embed: Kernel,
    rms_norm: Kernel,
    project: Kernel,
    attend: Kernel,
    swiglu: Kernel,
    argmax: Kernel,
}

pub struct Decoder {
    ops: Operations,
    weights: Weights<Tensor>,
    /// Each layer's keys and values. They grow in place, so a captured graph stays valid.
    caches: Vec<GrowableBuffer<f32>>,
    /// The latest token, and the next position.
    state: Buffer<u32>,
}

fn blocks(count: usize) -> Grid {
    Grid::new(count as u32, LANES as u32)
}

impl Operations {
    fn norm(&self, gain: &Tensor, x: &Tensor) -> Result<Tensor> {
        let mut out = self.stream.alloc(x.len())?;
        // SAFETY: the model's gains are as long as what they scale.
        unsafe {
            self.stream.launch(&self.rms_norm, blocks(1), (x, gain, &mut out, x.len() as u32))?
        };
        Ok(out)
    }

    fn project(&self, matrix: &Tensor, x: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let mut out = self.stream.alloc(matrix.len() / x.len())?;
        // SAFETY: there is a block for each row, and the model's residuals have one element a row.
        unsafe {
            self.stream.launch(
                &self.project,
                blocks(out.len()),
                (matrix, x, residual, &mut out, x.len() as u32),
            )?
        };
        Ok(out)
    }

    fn swiglu(&self, gate_and_up: &Tensor) -> Result<Tensor> {
        let mut out = self.stream.alloc(HIDDEN)?;
        // SAFETY: there is a thread for each output, and the input is twice as long.
        unsafe {
            self.stream.launch(
                &self.swiglu,
                blocks(HIDDEN / LANES),
                (gate_and_up, &mut out, HIDDEN as u32),
            )?
        };
        Ok(out)
    }
}

impl Decoder {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.device().compile(gpu_kernels::DECODE)?;
        Ok(Self {
            ops: Operations {
                stream: stream.clone(),
                embed: module.kernel("embed")?,
                rms_norm: module.kernel("rms_norm")?,
                project: module.kernel("project")?,
                attend: module.kernel("attend")?,
                swiglu: module.kernel("swiglu")?,
                argmax: module.kernel("argmax")?,
            },
            weights: Weights::seeded(|tensor| stream.upload(&tensor))?,
            caches: (0..LAYERS)
                .map(|_| stream.device().alloc_growable(LONGEST * 2 * WIDTH))
                .collect::<Result<_>>()?,
            state: stream.upload(&[FIRST_TOKEN, 0])?,
        })
    }

    /// Goes back to the first token.
    pub fn restart(&mut self) -> Result<()> {
        self.ops.stream.write(&[FIRST_TOKEN, 0], &mut self.state)
    }

    /// Makes the caches hold at least `positions`.
    pub fn make_room(&mut self, positions: usize) -> Result<()> {
        let len = positions * 2 * WIDTH;
        self.caches
            .iter_mut()
            .filter(|cache| cache.len() < len)
            .try_for_each(|cache| cache.resize(len))
    }

    /// Enqueues one token's work, and gives its logits.
    ///
    /// # Safety
    ///
    /// Whenever the work runs, [`make_room`](Self::make_room) has covered its position.
    pub unsafe fn step(&mut self) -> Result<Tensor> {
        let Self { ops, weights, caches, state } = self;
        let (stream, heads, width) = (&ops.stream, blocks(WIDTH / LANES), WIDTH as u32);
        let mut x = stream.alloc::<f32>(WIDTH)?;
        // SAFETY: the token comes from `argmax`, and the caller vouches for the position.
        unsafe {
            stream.launch(
                &ops.embed,
                heads,
                (&weights.tokens, &weights.positions, &*state, &mut x, width),
            )?
        };
        for (layer, cache) in weights.layers.iter().zip(caches) {
            let qkv = ops.project(&layer.qkv, &ops.norm(&layer.attention_norm, &x)?, None)?;
            let mut attended = stream.alloc::<f32>(WIDTH)?;
            // SAFETY: there is a block for each head, and the caller vouches for the position.
            unsafe {
                stream.launch(&ops.attend, heads, (&qkv, &*state, cache, &mut attended, width))?
            };
            x = ops.project(&layer.attention_out, &attended, Some(&x))?;
            let both = ops.project(&layer.gate_and_up, &ops.norm(&layer.mlp_norm, &x)?, None)?;
            x = ops.project(&layer.down, &ops.swiglu(&both)?, Some(&x))?;
        }
        let logits = ops.project(&weights.output, &ops.norm(&weights.norm, &x)?, None)?;
        // SAFETY: it reads the logits, and writes the two words of the state.
        unsafe { stream.launch(&ops.argmax, blocks(1), (&logits, state, logits.len() as u32))? };
        Ok(logits)
    }

    /// Waits for the latest token.
    pub fn token(&self) -> Result<u32> {
        let mut token = [0];
        self.ops.stream.read(self.state.slice(..1)?, &mut token).map(|()| token[0])
    }
}
