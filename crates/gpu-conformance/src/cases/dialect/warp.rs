use gpu_runtime::{Grid, WarpWidth};

use super::program::{Program, long_words, source};
use crate::case::{Outcome, assert_same};
use crate::subject::Subject;

/// The program, a value for each thread of one block, and the warp size.
fn prepare(t: &Subject) -> Outcome<(Program, Vec<u64>, usize)> {
    let program = Program::new(t, source("warp.cu", gpu_kernels::dialect::WARP))?;
    Ok((program, long_words(1, 128), t.device.info().warp_size as usize))
}

pub(super) fn shuffles_at_the_devices_warp_size(t: &Subject) -> Outcome {
    let (program, x, warp) = prepare(t)?;
    check_shuffles(&program, &x, warp)
}

fn check_shuffles(program: &Program, x: &[u64], warp: usize) -> Outcome {
    let up = |at: usize, width| x[if at % width >= 3 { at - 3 } else { at }];
    let down = |at: usize, width| x[if at % width + 7 < width { at + 7 } else { at }];
    program.check(
        "shuffles",
        x,
        &[
            ("warpSize", &|_| warp as u64),
            ("broadcast", &|at| x[at / warp * warp + 5]),
            ("rotation within 8", &|at| x[at / 8 * 8 + (at + 1) % 8]),
            ("up", &|at| up(at, warp)),
            ("up within 16", &|at| up(at, 16)),
            ("down", &|at| down(at, warp)),
            ("down within 16", &|at| down(at, 16)),
            ("xor", &|at| x[at ^ (warp - 1)]),
            ("xor of unsigned", &|at| x[at ^ 1] & 0xffff_ffff),
            ("xor of float", &|at| x[at ^ 2] % 1000),
            ("xor of double", &|at| x[at ^ 4] % 1000),
        ],
    )
}

pub(super) fn votes_and_ballots_at_the_devices_warp_size(t: &Subject) -> Outcome {
    let (program, x, warp) = prepare(t)?;
    check_votes(&program, &x, warp)
}

fn check_votes(program: &Program, x: &[u64], warp: usize) -> Outcome {
    let ballot = |at: usize, vote: &dyn Fn(u64) -> bool| {
        x[at / warp * warp..][..warp]
            .iter()
            .rev()
            .fold(0, |lanes, &x| lanes << 1 | u64::from(vote(x)))
    };
    let partial = |at: usize| x[at / warp * warp + 9] ^ ballot(at, &|x| x & 2 != 0) & 0x3ff;
    program.check(
        "votes",
        x,
        &[
            ("ballot", &|at| ballot(at, &|x| x & 1 == 1)),
            ("any", &|at| (at / warp == 70 / warp).into()),
            ("all", &|at| (at / warp != 70 / warp).into()),
            ("match", &|at| ballot(at, &|other| other % 3 == x[at] % 3)),
            ("__syncwarp", &|at| x[at ^ 1]),
            ("partial mask", &|at| if at % warp < 10 { partial(at) } else { 0 }),
            ("__activemask", &|_| 1),
        ],
    )
}

pub(super) fn warps_of_32_act_as_on_nvidia(t: &Subject) -> Outcome {
    let source = source("warp.cu", gpu_kernels::dialect::WARP).warp_width(WarpWidth::Lanes32);
    let (program, x) = (Program::new(t, source)?, long_words(1, 128));
    assert_eq!(program.module.warnings(), []);
    check_shuffles(&program, &x, 32)?;
    check_votes(&program, &x, 32)?;
    let warp = |at: usize| x[at / 32 * 32..][..32].iter().map(|x| x % 1000);
    let is_odd = |at: usize| at / 32 % 2 == 1;
    program.check(
        "warps_apart",
        &x,
        &[
            ("size of a ballot", &|_| 4),
            ("sum", &|at| warp(at).sum()),
            ("maximum", &|at| warp(at).fold(0, u64::max)),
            ("match of all", &|_| u32::MAX.into()),
            ("lane beyond the warp", &|at| x[at / 32 * 32 + 1]),
            ("branch", &|at| if is_odd(at) { x[at / 32 * 32 + 3] } else { 0xffff_fffe }),
            ("tile", &|at| x[at / 8 * 8 + 2]),
        ],
    )
}

pub(super) fn assuming_32_lanes_warns_where_warps_are_wider(t: &Subject) -> Outcome {
    let text = "__global__ void k(int* x) {\n x[threadIdx.x] = __shfl_sync(~0u, *x, 0);\n}";
    let module = t.device.compile(source("first.cu", text))?;
    let places: Vec<_> = module.warnings().iter().map(|it| (&*it.file, it.line)).collect();
    // Only the names of the built-in architectures tell how wide their warps are.
    let info = t.device.info();
    let is_known = ["gfx", "cpu"].iter().any(|start| info.architecture.starts_with(start));
    assert_eq!(
        places,
        Vec::from_iter((is_known && info.warp_size == 64).then_some(("first.cu", 2)))
    );
    Ok(())
}

pub(super) fn cooperative_group_tiles(t: &Subject) -> Outcome {
    let (program, x, _) = prepare(t)?;
    let sum =
        |at: usize| x[at / 8 * 8..][..8].iter().map(|x| x & 0xffff_ffff).sum::<u64>() & 0xffff_ffff;
    program.check(
        "tiles",
        &x,
        &[("block rank", &|at| at as u64), ("tile rank", &|at| at as u64 % 8), ("sum", &sum)],
    )
}

pub(super) fn tiles_vote_among_their_own_lanes(t: &Subject) -> Outcome {
    let (program, x, _) = prepare(t)?;
    let ballot = |at: usize, size: usize| {
        x[at / size * size..][..size].iter().rev().fold(0, |lanes, x| lanes << 1 | x & 1)
    };
    program.check(
        "tile_votes",
        &x,
        &[
            ("ballot of 8", &|at| ballot(at, 8)),
            ("any of 8", &|at| (at / 8 == 70 / 8).into()),
            ("all of 8", &|at| (at / 8 != 70 / 8).into()),
            ("rank among tiles of 8", &|at| at as u64 / 8),
            ("ballot of 32", &|at| ballot(at, 32)),
            ("any of 32", &|at| (at / 32 == 70 / 32).into()),
            ("all of 32", &|at| (at / 32 != 70 / 32).into()),
            ("rank among tiles of 32", &|at| at as u64 / 32),
        ],
    )
}

pub(super) fn cooperative_grid_synchronises(t: &Subject) -> Outcome {
    let (program, blocks) = (prepare(t)?.0, t.device.info().multiprocessors.min(8));
    let (mut x, grid) = (long_words(2, blocks as usize * 64), Grid::new(blocks, 64).cooperative());
    let found = program.run("rotate_blocks", grid, &x, x.len())?;
    x.rotate_left(3 % blocks as usize * 64);
    assert_same(&found, &x);
    Ok(())
}
