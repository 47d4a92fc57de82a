//! Checks kernels of `mmvq_gguf.cu`, a file that also holds the host's code to launch them.

use anyhow::Result;
use gpu_runtime::{Grid, Pod, bf16, f16};

use crate::samples::Samples;

pub(crate) const FILE: &str = "mmvq_gguf";
/// The values in one quantised block.
const BLOCK: usize = 32;
const ROWS: usize = 6;
/// More blocks than the kernel's threads take in one step.
const COLUMNS: usize = 70 * BLOCK;
/// How the weights are stored: the format, its bits, and whether a block has a minimum.
const FORMATS: [(&str, u32, bool); 5] = [
    ("q4_0", 4, false),
    ("q4_1", 4, true),
    ("q5_0", 5, false),
    ("q5_1", 5, true),
    ("q8_0", 8, false),
];
const BATCHES: [usize; 2] = [1, 2];

/// The kernels that [`check`] launches.
pub(crate) fn kernels() -> impl Iterator<Item = String> {
    let products = FORMATS.iter().flat_map(|(format, ..)| BATCHES.map(|it| product(format, it)));
    products.chain(["f32", "f16", "bf16"].map(quantiser))
}

fn product(format: &str, batch: usize) -> String {
    format!("mmvq_gguf_{format}_f32_plain_cuda{batch}")
}

fn quantiser(input: &str) -> String {
    format!("mmvq_gguf_quantize_q8_1_{input}")
}

pub(crate) fn check(samples: &mut Samples) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    let inputs = Blocks::of_inputs(&mut random, 2 * COLUMNS);
    quantise(samples, "f32", &inputs, |x| x as f32)?;
    quantise(samples, "f16", &inputs, f16::from_f64)?;
    quantise(samples, "bf16", &inputs, bf16::from_f64)?;

    let y = samples.stream.upload(&inputs.bytes)?;
    for (format, bits, has_minimum) in FORMATS {
        let weights = Blocks::of_weights(&mut random, bits, has_minimum);
        let x = samples.stream.upload(&weights.bytes)?;
        for batch in BATCHES {
            let (name, mut out) =
                (product(format, batch), samples.stream.alloc::<f32>(batch * ROWS)?);
            let grid = Grid::new((ROWS / batch) as u32, (32, 4));
            let [columns, rows, blocks] = [COLUMNS, ROWS, COLUMNS / BLOCK].map(|it| it as i32);
            samples.launch(&name, grid, (&x, &y, &mut out, columns, rows, blocks, rows))?;
            let expected = inputs.values.chunks(COLUMNS).take(batch).flat_map(|input| {
                let rows = weights.values.chunks(COLUMNS);
                rows.map(move |row| row.iter().zip(input).map(|(x, y)| x * y).sum())
            });
            samples.compare(&name, &out, expected, 1e-4, 100.0)?;
        }
    }
    Ok(())
}

/// The values of `inputs` fit every type exactly, so quantising them gives back its very bytes.
fn quantise<T: Pod + Send + Sync>(
    samples: &mut Samples,
    suffix: &str,
    inputs: &Blocks,
    narrow: fn(f64) -> T,
) -> Result<()> {
    let values: Vec<_> = inputs.values.iter().copied().map(narrow).collect();
    let x = samples.stream.upload(&values)?;
    let mut out = samples.stream.alloc::<u8>(inputs.bytes.len())?;
    let (name, grid) = (quantiser(suffix), Grid::new((COLUMNS.div_ceil(256) as u32, 2), 256));
    samples.launch(&name, grid, (&x, &mut out, COLUMNS as i32, COLUMNS as i32))?;
    samples.compare(&name, &out, inputs.bytes.iter().map(|&byte| byte.into()), 0.0, 1.0)
}

/// Quantised blocks, and the values that they stand for. Every scale is a power of two, so that the
/// kernels' products of halves are exact.
#[derive(Default)]
struct Blocks {
    bytes: Vec<u8>,
    values: Vec<f64>,
}

impl Blocks {
    /// In the format `q8_1`: a scale, the sum of the values, and a byte for each.
    fn of_inputs(random: &mut fastrand::Rng, len: usize) -> Self {
        let mut blocks = Self::default();
        for _ in 0..len / BLOCK {
            let mut levels: [i8; BLOCK] = std::array::from_fn(|_| random.i8(-60..=60));
            levels[random.usize(..BLOCK)] = if random.bool() { 127 } else { -127 };
            let scale = 0.5f64.powi(random.i32(4..7));
            let values = levels.map(|level| f64::from(level) * scale);
            blocks.push_half(scale);
            blocks.push_half(values.iter().sum());
            blocks.bytes.extend(levels.map(i8::cast_unsigned));
            blocks.values.extend(values);
        }
        blocks
    }

    /// A scale, any minimum, any fifth bits, and then the rest of each level.
    fn of_weights(random: &mut fastrand::Rng, bits: u32, has_minimum: bool) -> Self {
        let mut blocks = Self::default();
        for _ in 0..ROWS * COLUMNS / BLOCK {
            let levels: [u8; BLOCK] = std::array::from_fn(|_| random.u32(..1 << bits) as u8);
            let scale = 0.5f64.powi(random.i32(2..5));
            blocks.push_half(scale);
            let mut minimum = -f64::from(1 << (bits - 1)) * scale;
            if has_minimum {
                minimum = -(0.5f64.powi(random.i32(-1..2)));
                blocks.push_half(minimum);
            }
            if bits == 5 {
                let fifths = levels.iter().rev().fold(0, |all, it| all << 1 | u32::from(it >> 4));
                blocks.bytes.extend(fifths.to_le_bytes());
            }
            match bits {
                8 => blocks.bytes.extend(levels.map(|level| level ^ 0x80)),
                _ => blocks.bytes.extend((0..16).map(|at| levels[at] & 15 | levels[at + 16] << 4)),
            }
            blocks.values.extend(levels.map(|level| f64::from(level) * scale + minimum));
        }
        blocks
    }

    fn push_half(&mut self, value: f64) {
        self.bytes.extend(f16::from_f64(value).to_le_bytes());
    }
}
