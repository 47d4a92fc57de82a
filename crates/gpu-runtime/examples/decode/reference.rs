//! The same model in plain Rust, in double precision.

use super::weights::{FIRST_TOKEN, LANES, LAYERS, WIDTH, Weights};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn project(matrix: &[f64], x: &[f64]) -> Vec<f64> {
    matrix.chunks(x.len()).map(|row| dot(row, x)).collect()
}

fn norm(gain: &[f64], x: &[f64]) -> Vec<f64> {
    let scale = (dot(x, x) / x.len() as f64 + 1e-5).sqrt().recip();
    x.iter().zip(gain).map(|(x, gain)| x * scale * gain).collect()
}

/// `history` has the query, key and value of each position, the current one last.
fn attend(history: &[Vec<f64>]) -> Vec<f64> {
    let query = &history[history.len() - 1];
    let head = |start: usize| {
        let score = |past: &Vec<f64>| {
            dot(&query[start..][..LANES], &past[WIDTH + start..]) / (LANES as f64).sqrt()
        };
        let weights: Vec<_> = history.iter().map(|past| score(past).exp()).collect();
        let total: f64 = weights.iter().sum();
        (start..start + LANES).map(move |channel| {
            history
                .iter()
                .zip(&weights)
                .map(|(past, weight)| past[2 * WIDTH + channel] * weight / total)
                .sum()
        })
    };
    (0..WIDTH).step_by(LANES).flat_map(head).collect()
}

/// The logits at each of `count` steps of greedy decoding, and the token chosen.
pub fn decode(count: usize) -> Vec<(Vec<f64>, u32)> {
    let widen = |tensor: Vec<f32>| {
        Ok::<Vec<f64>, std::convert::Infallible>(tensor.into_iter().map(f64::from).collect())
    };
    let Ok(weights) = Weights::seeded(widen);
    let (mut histories, mut token) = (vec![Vec::new(); LAYERS], FIRST_TOKEN as usize);
    let mut step = |position: usize| {
        let mut x =
            add(&weights.tokens[token * WIDTH..][..WIDTH], &weights.positions[position * WIDTH..]);
        for (layer, history) in weights.layers.iter().zip(&mut histories) {
            history.push(project(&layer.qkv, &norm(&layer.attention_norm, &x)));
            x = add(&x, &project(&layer.attention_out, &attend(history)));
            let both = project(&layer.gate_and_up, &norm(&layer.mlp_norm, &x));
            let (gate, up) = both.split_at(both.len() / 2);
            let hidden: Vec<_> =
                gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
            x = add(&x, &project(&layer.down, &hidden));
        }
        let logits = project(&weights.output, &norm(&weights.norm, &x));
        token =
            (0..logits.len()).fold(0, |best, at| if logits[at] > logits[best] { at } else { best });
        (logits, token as u32)
    };
    (0..count).map(&mut step).collect()
}
