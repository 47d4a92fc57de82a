//! Cooperative groups' collectives, and copies that are waited for later.

use gpu_runtime::{Grid, WarpWidth};

use super::program::{Program, long_words, source};
use crate::case::{Outcome, assert_same, words};
use crate::subject::Subject;

/// The program, a word for each thread of one block, and the small value that it takes from that.
fn prepare(t: &Subject, width: WarpWidth) -> Outcome<(Program, Vec<u64>, Vec<u64>)> {
    let source = source("groups.cu", gpu_kernels::dialect::GROUPS).warp_width(width);
    let words = long_words(3, 128);
    let small = words.iter().map(|word| word % 1000).collect();
    Ok((Program::new(t, source)?, words, small))
}

/// The values in thread `at`'s tile.
fn tile(x: &[u64], at: usize, size: usize) -> impl DoubleEndedIterator<Item = u64> {
    x[at / size * size..][..size].iter().copied()
}

fn bits(votes: impl DoubleEndedIterator<Item = bool>) -> u64 {
    votes.rev().fold(0, |lanes, vote| lanes << 1 | u64::from(vote))
}

pub(super) fn tiles_reduce_and_scan(t: &Subject) -> Outcome {
    let (program, words, x) = prepare(t, WarpWidth::Native)?;
    let sum = |at| tile(&x, at, 32).sum::<u64>();
    let least = |at, size| tile(&x, at, size).fold(u64::MAX, u64::min);
    let most = |at, size| tile(&x, at, size).fold(0, u64::max);
    program.check(
        "collectives",
        &words,
        &[
            ("plus", &sum),
            ("less", &|at| least(at, 8)),
            ("greater", &|at| most(at, 8)),
            ("bit_xor", &|at| tile(&words, at, 32).fold(0, |a, b| a ^ b)),
            ("a struct", &|at| sum(at) + least(at, 32) + most(at, 32)),
            ("inclusive sum", &|at| tile(&x, at, 32).take(at % 32 + 1).sum()),
            ("exclusive sum", &|at| tile(&x, at, 8).take(at % 8).sum()),
            ("inclusive maximum", &|at| tile(&x, at, 8).take(at % 8 + 1).fold(0, u64::max)),
            ("place in a tile", &|at| at as u64 % 32 / 8 * 10 + 4),
            ("match", &|at| bits(tile(&x, at, 8).map(|other| other % 3 == x[at] % 3))),
        ],
    )
}

pub(super) fn coalesced_threads_form_a_group(t: &Subject) -> Outcome {
    let native = t.device.info().warp_size as usize;
    let narrowed = (native != 32).then_some((WarpWidth::Lanes32, 32));
    for (width, warp) in [(WarpWidth::Native, native)].into_iter().chain(narrowed) {
        let (program, words, x) = prepare(t, width)?;
        let is_active = |x: &u64| !x.is_multiple_of(3);
        // Each row is a function of the group's values and the thread's rank.
        let row = |expected: fn(&[u64], usize) -> u64| {
            let x = &x;
            move |at: usize| {
                let group: Vec<_> = tile(x, at, warp).filter(is_active).collect();
                let rank = tile(x, at, warp).take(at % warp).filter(is_active).count();
                if is_active(&x[at]) { expected(&group, rank) } else { 0 }
            }
        };
        program.check(
            "coalesced",
            &words,
            &[
                ("size", &row(|group, _| group.len() as u64)),
                ("rank", &row(|_, rank| rank as u64)),
                ("broadcast", &row(|group, _| group[2])),
                ("up", &row(|group, rank| group[rank.saturating_sub(1)])),
                ("ballot", &row(|group, _| bits(group.iter().map(|x| x & 1 == 1)))),
                ("sum", &row(|group, _| group.iter().sum())),
                ("exclusive sum", &row(|group, rank| group[..rank].iter().sum())),
                ("first of four", &row(|group, rank| group[rank / 4 * 4])),
            ],
        )?;
    }
    Ok(())
}

pub(super) fn any_group_is_a_thread_group_and_partitions(t: &Subject) -> Outcome {
    let (program, words, x) = prepare(t, WarpWidth::Native)?;
    let alike = |at: usize, classes: u64| {
        let class = x[at] % classes;
        move |other: &u64| other % classes == class
    };
    program.check(
        "partitions",
        &words,
        &[
            ("block", &|_| x.iter().sum()),
            ("tile sized at run time", &|at| tile(&x, at, 16).sum()),
            ("tile", &|at| tile(&x, at, 32).sum()),
            ("binary", &|at| tile(&x, at, 32).filter(alike(at, 2)).sum()),
            ("labeled", &|at| tile(&x, at, 32).take(at % 32).filter(alike(at, 5)).count() as u64),
        ],
    )
}

pub(super) fn tiles_wider_than_a_warp_work_together(t: &Subject) -> Outcome {
    let (program, words) = (prepare(t, WarpWidth::Native)?.0, long_words(6, 512));
    let x: Vec<_> = words.iter().map(|word| word % 1000).collect();
    let rows: [&dyn Fn(usize) -> u64; 6] = [
        &|at| tile(&x, at, 128).sum(),
        &|at| tile(&x, at, 64).fold(0, u64::max),
        &|at| tile(&x, at, 128).take(at % 128).sum(),
        &|at| x[at / 128 * 128 + 77],
        &|at| (at % 256 >= 128).into(),
        &|at| x[at ^ 127],
    ];
    let expected: Vec<_> = rows.iter().flat_map(|row| (0..512).map(row)).collect();
    assert_same(&program.run("wide_tiles", Grid::new(2, 256), &words, expected.len())?, &expected);
    Ok(())
}

pub(super) fn asynchronous_copies_reach_shared_memory(t: &Subject) -> Outcome {
    let (program, x, _) = prepare(t, WarpWidth::Native)?;
    let mut part = vec![0u64; 128];
    bytemuck::cast_slice_mut::<_, u8>(&mut part)[1..100]
        .copy_from_slice(&bytemuck::cast_slice(&x)[1..100]);
    program.check(
        "copies",
        &x,
        &[
            ("by the block", &|at| x[127 - at]),
            ("unaligned", &|at| part[at]),
            ("by a thread", &|at| x[at] ^ x[at ^ 1]),
            ("filled with zeros", &|at| x[at] << 24 >> 24),
        ],
    )
}

pub(super) fn pipelines_and_barriers_stage_copies(t: &Subject) -> Outcome {
    let x = words(1, 128);
    Program::new(t, source("pipelines.cu", gpu_kernels::dialect::PIPELINES))?.check(
        "staged",
        &x,
        &[
            ("a thread's pipeline", &|at| x[127 - at]),
            ("the first stage of a block's", &|at| x[63 - at % 64]),
            ("its second stage", &|at| x[127 - at % 64]),
            ("a barrier", &|at| x[at ^ 64]),
        ],
    )
}
