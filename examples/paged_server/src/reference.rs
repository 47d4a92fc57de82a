//! The same model in plain Rust, in double precision, one sequence at a time and with no pages.

use std::convert::Infallible;

use crate::weights::{HEAD, LAYERS, WIDTH, Weights};

pub struct Reference(Weights<Vec<f64>>);

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds the product of `input` and `matrix` to `out`.
fn accumulate(input: &[f64], matrix: &[f64], out: &mut [f64]) {
    for (value, row) in input.iter().zip(matrix.chunks(out.len())) {
        out.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
    }
}

fn project(x: &[f64], matrix: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; matrix.len() / WIDTH];
    accumulate(x, matrix, &mut out);
    let size = (dot(x, x) / WIDTH as f64 + 1e-5).sqrt();
    out.into_iter().map(|sum| sum / size).collect()
}

/// `history` has the query, key and value of each position, the current one last.
fn attend(history: &[Vec<f64>]) -> Vec<f64> {
    let (query, mut out) = (&history[history.len() - 1], vec![0.0; WIDTH]);
    for head in (0..WIDTH).step_by(HEAD) {
        let score = |past: &[f64]| dot(&query[head..][..HEAD], &past[WIDTH + head..]);
        let weights: Vec<_> =
            history.iter().map(|past| (score(past) / (HEAD as f64).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        for (past, weight) in history.iter().zip(weights) {
            accumulate(&[weight / total], &past[2 * WIDTH + head..], &mut out[head..][..HEAD]);
        }
    }
    out
}

impl Reference {
    pub fn new() -> Self {
        let widen = |it: Vec<f32>| Ok::<_, Infallible>(it.into_iter().map(f64::from).collect());
        let Ok(weights) = Weights::seeded(widen);
        Self(weights)
    }

    /// The `count` tokens that greedy decoding puts after `prompt`.
    pub fn generate(&self, prompt: &[u32], count: usize) -> Vec<u32> {
        let (weights, mut histories) = (&self.0, vec![Vec::new(); LAYERS]);
        let mut tokens = prompt.to_vec();
        for position in 0..prompt.len() + count - 1 {
            let mut x = weights.tokens[tokens[position] as usize * WIDTH..][..WIDTH].to_vec();
            accumulate(&[1.0], &weights.positions[position * WIDTH..], &mut x);
            for (layer, history) in weights.layers.iter().zip(&mut histories) {
                history.push(project(&x, &layer.qkv));
                accumulate(&attend(history), &layer.attention_out, &mut x);
                let hidden: Vec<_> = project(&x, &layer.up).iter().map(|it| it.max(0.0)).collect();
                accumulate(&hidden, &layer.down, &mut x);
            }
            if position + 1 == tokens.len() {
                let logits = project(&x, &weights.output);
                let mut ranked: Vec<_> = (0..logits.len()).collect();
                ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
                let lead = logits[ranked[0]] - logits[ranked[1]];
                assert!(lead > 5e-4, "a device's rounding could decide between two tokens");
                tokens.push(ranked[0] as u32);
            }
        }
        tokens.split_off(prompt.len())
    }
}
