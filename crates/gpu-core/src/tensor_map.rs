/// How the tile's units of 16 bytes are permuted in shared memory, which spreads them over its banks.
/// A row of the tile is at most as long as the span that is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// They stay in order.
    #[default]
    None,
    /// Within each 32 bytes.
    Bytes32,
    /// Within each 64 bytes.
    Bytes64,
    /// Within each 128 bytes.
    Bytes128,
}

/// A tensor of one to five axes, and the tile that a kernel copies at a time. Every figure counts
/// elements, and the fastest axis comes first. What a tile reads beyond the tensor is zero.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorLayout {
    /// The tensor's extent on each axis.
    pub shape: Vec<usize>,
    /// The step along each axis after the first.
    pub strides: Vec<usize>,
    /// The tile's extent on each axis.
    pub tile: Vec<u32>,
    /// How the tile lies in shared memory.
    pub swizzle: Swizzle,
}

impl TensorLayout {
    /// A tensor with no gaps.
    pub fn new(shape: &[usize], tile: &[u32]) -> Self {
        let mut step = 1usize;
        let steps = shape.iter().take(shape.len().saturating_sub(1)).map(|&extent| {
            step = step.saturating_mul(extent);
            step
        });
        Self {
            strides: steps.collect(),
            shape: shape.to_vec(),
            tile: tile.to_vec(),
            swizzle: Swizzle::None,
        }
    }

    /// Sets the step along each axis after the first.
    #[must_use]
    pub fn strides(self, strides: &[usize]) -> Self {
        Self { strides: strides.to_vec(), ..self }
    }

    /// Sets how the tile lies in shared memory.
    #[must_use]
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }
}
