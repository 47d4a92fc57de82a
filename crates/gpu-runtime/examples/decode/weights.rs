//! The model's shape, and seeded random weights.

pub const VOCABULARY: usize = 256;
pub const WIDTH: usize = 128;
pub const HIDDEN: usize = 256;
pub const LAYERS: usize = 4;
/// The channels of an attention head, and the threads of a block.
pub const LANES: usize = 32;
/// The most positions that the kernels take.
pub const LONGEST: usize = 256;
pub const FIRST_TOKEN: u32 = 1;

/// Every tensor, each held as an `M`. Matrices are stored by rows.
pub struct Weights<M> {
    pub tokens: M,
    pub positions: M,
    pub layers: Vec<Layer<M>>,
    pub norm: M,
    pub output: M,
}

pub struct Layer<M> {
    pub attention_norm: M,
    pub qkv: M,
    pub attention_out: M,
    pub mlp_norm: M,
    pub gate_and_up: M,
    pub down: M,
}

impl<M> Weights<M> {
    /// The same weights every time, each placed by `place`.
    pub fn seeded<E>(mut place: impl FnMut(Vec<f32>) -> Result<M, E>) -> Result<Self, E> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut tensor = |len: usize, mean: f32, spread: f32| {
            place((0..len).map(|_| mean + spread * (2.0 * random.f32() - 1.0)).collect())
        };
        let mut layers = Vec::new();
        for _ in 0..LAYERS {
            layers.push(Layer {
                attention_norm: tensor(WIDTH, 1.0, 0.1)?,
                qkv: tensor(3 * WIDTH * WIDTH, 0.0, 0.2)?,
                attention_out: tensor(WIDTH * WIDTH, 0.0, 0.1)?,
                mlp_norm: tensor(WIDTH, 1.0, 0.1)?,
                gate_and_up: tensor(2 * HIDDEN * WIDTH, 0.0, 0.15)?,
                down: tensor(WIDTH * HIDDEN, 0.0, 0.1)?,
            });
        }
        Ok(Self {
            tokens: tensor(VOCABULARY * WIDTH, 0.0, 1.0)?,
            positions: tensor(LONGEST * WIDTH, 0.0, 1.0)?,
            layers,
            norm: tensor(WIDTH, 1.0, 0.1)?,
            output: tensor(VOCABULARY * WIDTH, 0.0, 0.3)?,
        })
    }
}
