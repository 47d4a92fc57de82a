//! CUB's reductions, scans, loads and stores.

use gpu_runtime::Grid;

use super::program::{Program, long_words, source};
use crate::case::{Outcome, assert_same};
use crate::subject::Subject;

/// The program, and `len` maps for [`then`]. Their factors are odd, so that no product is zero.
fn prepare(t: &Subject, len: usize) -> Outcome<(Program, Vec<u64>)> {
    let maps = long_words(4, len).into_iter().map(|word| word | 1 << 32).collect();
    Ok((Program::new(t, source("cub.cu", gpu_kernels::dialect::CUB))?, maps))
}

/// The kernels' `Then`, which shows the order in which values were combined.
fn then(a: u64, b: u64) -> u64 {
    ((a >> 32) * (b >> 32)) << 32 | a.wrapping_mul(b >> 32).wrapping_add(b) & 0xffff_ffff
}

fn composed(maps: &[u64]) -> u64 {
    maps.iter().copied().fold(1 << 32, then)
}

fn sum(x: &[u64]) -> u64 {
    x.iter().copied().fold(0, u64::wrapping_add)
}

pub(super) fn cub_reduces_and_scans_warps(t: &Subject) -> Outcome {
    let (program, x) = prepare(t, 128)?;
    let first = |at: usize, result: fn(&[u64]) -> u64, len: usize| match at % 32 {
        0 => result(&x[at..][..len]),
        _ => 0,
    };
    let segment = |at: usize| sum(&x[at..(at + 5).min(at / 32 * 32 + 32)]);
    program.check(
        "in_warps",
        &x,
        &[
            ("reduce", &|at| first(at, composed, 32)),
            ("sum of some", &|at| first(at, sum, 21)),
            ("segments", &|at| if at % 32 % 5 == 0 { segment(at) } else { 0 }),
            ("warp of 7", &|at| first(at, sum, 7)),
            ("inclusive scan", &|at| composed(&x[at / 16 * 16..=at])),
            ("total", &|at| composed(&x[at / 16 * 16..][..16])),
            ("exclusive sum", &|at| sum(&x[at / 16 * 16..at])),
            ("exclusive scan", &|at| then(x[0], composed(&x[at / 16 * 16..at]))),
            ("broadcast", &|at| x[at / 16 * 16 + 3]),
        ],
    )
}

pub(super) fn cub_reduces_and_scans_blocks(t: &Subject) -> Outcome {
    let (program, x) = prepare(t, 128)?;
    let first = |value: u64| move |at: usize| if at == 0 { value } else { 0 };
    let pairs: Vec<_> = x.iter().flat_map(|&x| [x, x ^ 2]).collect();
    program.check(
        "in_blocks",
        &x,
        &[
            ("reduce", &first(composed(&x))),
            ("minimum of some", &first(x[..70].iter().copied().fold(u64::MAX, u64::min))),
            ("sum of arrays", &first(sum(&pairs))),
            ("ArgMax", &first(x.iter().take_while(|&x| x % 10 != 9).count() as u64)),
            ("inclusive scan", &|at| composed(&x[..=at])),
            ("total", &|_| composed(&x)),
            ("exclusive scan of arrays", &|at| then(x[0], composed(&pairs[..=2 * at]))),
            ("callback", &|at| sum(&[5, sum(&x[..at])])),
            ("callback again", &|at| sum(&[5, sum(&x), sum(&x[..=at])])),
        ],
    )
}

pub(super) fn cub_loads_and_stores_in_each_arrangement(t: &Subject) -> Outcome {
    let (program, x) = prepare(t, 300)?;
    let mut scanned: Vec<_> = (1..=290).map(|len| sum(&x[..len])).collect();
    scanned.resize(299, 0);
    scanned.extend(x[..290].iter().max());
    assert_same(&program.run("in_a_ragged_block", Grid::new(1, (20, 5)), &x, 300)?, &scanned);

    let by_the_block = (0..256).map(|at| x[at % 2 * 128 + at / 2]);
    let by_warps = (0..256).map(|at| x[at / 64 * 64 + at % 32 * 2 + at / 32 % 2]);
    let transposed: Vec<_> = by_the_block.chain(by_warps).collect();
    assert_same(&program.run("arrangements", Grid::new(1, 128), &x, 512)?, &transposed);
    Ok(())
}
