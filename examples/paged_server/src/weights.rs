//! The model's shape, and seeded random weights.

pub const VOCABULARY: usize = 128;
pub const WIDTH: usize = 64;
pub const HIDDEN: usize = 128;
pub const LAYERS: usize = 4;
/// The channels of an attention head.
pub const HEAD: usize = 16;
/// The most tokens in a sequence.
pub const LONGEST: usize = 128;

/// Every tensor, each held as an `M`. A matrix has a row for each of its inputs.
pub struct Weights<M> {
    pub tokens: M,
    pub positions: M,
    pub layers: Vec<Layer<M>>,
    pub output: M,
}

pub struct Layer<M> {
    pub qkv: M,
    pub attention_out: M,
    pub up: M,
    pub down: M,
}

impl<M> Weights<M> {
    /// The same weights every time, each placed by `place`.
    pub fn seeded<E>(mut place: impl FnMut(Vec<f32>) -> Result<M, E>) -> Result<Self, E> {
        let mut random = fastrand::Rng::with_seed(14);
        let mut tensor = |len: usize, spread: f32| {
            place((0..len).map(|_| spread * (2.0 * random.f32() - 1.0)).collect())
        };
        let mut layers = Vec::new();
        for _ in 0..LAYERS {
            layers.push(Layer {
                qkv: tensor(WIDTH * 3 * WIDTH, 0.3)?,
                attention_out: tensor(WIDTH * WIDTH, 0.15)?,
                up: tensor(WIDTH * HIDDEN, 0.2)?,
                down: tensor(HIDDEN * WIDTH, 0.1)?,
            });
        }
        Ok(Self {
            tokens: tensor(VOCABULARY * WIDTH, 1.0)?,
            positions: tensor(LONGEST * WIDTH, 1.0)?,
            layers,
            output: tensor(WIDTH * VOCABULARY, 0.3)?,
        })
    }
}
