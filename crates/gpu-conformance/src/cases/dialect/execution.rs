use gpu_runtime::Grid;

use super::program::{Program, long_words, source};
use crate::case::{Outcome, assert_same, words};
use crate::subject::{Subject, contents};

fn program(t: &Subject) -> Outcome<Program> {
    Program::new(t, source("execution.cu", gpu_kernels::dialect::EXECUTION))
}

pub(super) fn indices_cover_3d_grids(t: &Subject) -> Outcome {
    // One decimal digit for each index, slowest first, after the grid's depth.
    let extents = [2, 3, 4, 3, 5, 7];
    let expected = extents.iter().fold(vec![2], |numbers, &extent| {
        numbers
            .iter()
            .flat_map(|number| (0..extent).map(move |digit| 10 * number + digit))
            .collect()
    });
    let grid = Grid::new((4, 3, 2), (7, 5, 3));
    assert_same::<u32>(&program(t)?.run("indices", grid, &[0u32], expected.len())?, &expected);
    Ok(())
}

pub(super) fn static_shared_memory_is_per_block(t: &Subject) -> Outcome {
    let input = words(1, 40 * 256);
    let found = program(t)?.run("transpose", Grid::new(40, (16, 16)), &input, input.len())?;
    let expected = (0..input.len()).map(|at| input[at / 256 * 256 + at % 16 * 16 + at / 16 % 16]);
    assert_same(&found, &expected.collect::<Vec<_>>());
    Ok(())
}

pub(super) fn dynamic_shared_arrays_share_one_address(t: &Subject) -> Outcome {
    let (input, grid) = (words(2, 30 * 200), Grid::new(30, 200).shared_memory(200 * 4));
    let found = program(t)?.run("reverse", grid, &input, input.len())?;
    let expected =
        input.chunks(200).flat_map(|block| block.iter().rev().map(|word| word ^ block[0]));
    assert_same(&found, &expected.collect::<Vec<_>>());
    Ok(())
}

pub(super) fn barriers_count_votes(t: &Subject) -> Outcome {
    let input = words(3, 256);
    let odd = |at: usize| input[at / 128 * 128..][..128].iter().map(|word| word & 1).sum::<u32>();
    let block = |at: usize| at as u32 / 128;
    program(t)?.check(
        "block_votes",
        &input,
        &[
            ("count", &odd),
            ("mixed and", &|_| 0),
            ("uniform and", &block),
            ("mixed or", &|_| 1),
            ("uniform or", &block),
        ],
    )
}

pub(super) fn fences_publish_between_blocks(t: &Subject) -> Outcome {
    let input = words(4, 200 * 256);
    let found: Vec<u32> = program(t)?.run("fenced_sum", Grid::new(200, 256), &input, 202)?;
    assert_eq!(found[..2], [input.iter().fold(0, |sum, &word| word.wrapping_add(sum)), 200]);
    Ok(())
}

/// Checks the cells that both widths have. Narrow values come sign-extended, which keeps both of
/// their orders.
fn check_integer_atomics(input: &[u64], found: &[u64], width: u64) {
    let fold = |start, combine: &dyn Fn(u64, u64) -> u64| {
        input.iter().copied().fold(start, combine) & width
    };
    let sum = fold(0, &u64::wrapping_add);
    for (name, found, expected) in [
        ("atomicAdd", found[0], sum),
        ("atomicMax", found[1], fold(0, &u64::max)),
        ("atomicMin", found[2], fold(0, &|a, b| (a as i64).min(b as i64) as u64)),
        ("atomicOr", found[3], fold(0, &|bits, x| bits | x & (x & width) >> 7 & 0x0ff0_ff0f)),
        ("atomicXor", found[4], fold(0, &|bits, x| bits ^ x)),
        ("atomicCAS", found[5], fold(1, &|product, x| product.wrapping_mul(x | 1))),
        ("atomicExch", found[6].wrapping_add(found[7]) & width, sum),
        ("atomicAnd", found[8], 0x5555_5555_5555_5555 & width),
    ] {
        assert_eq!(found, expected, "{name}");
    }
}

pub(super) fn atomics_on_32_bit_integers(t: &Subject) -> Outcome {
    let input = words(5, 16 * 128);
    let found: Vec<u32> = program(t)?.run("atomics_32", Grid::new(16, 128), &input, 13)?;
    let extended: Vec<_> = input.iter().map(|&word| word as i32 as u64).collect();
    check_integer_atomics(
        &extended,
        &found.iter().map(|&cell| cell.into()).collect::<Vec<_>>(),
        u32::MAX.into(),
    );
    let in_shared_memory = input.iter().map(|word| (word % 7) as i32 - 3).sum::<i32>() as u32;
    assert_eq!(found[9..], [found[0].wrapping_neg(), 48, 52, in_shared_memory]);
    Ok(())
}

pub(super) fn atomics_on_64_bit_integers(t: &Subject) -> Outcome {
    let input = long_words(6, 16 * 128);
    check_integer_atomics(
        &input,
        &program(t)?.run("atomics_64", Grid::new(16, 128), &input, 9)?,
        u64::MAX,
    );
    Ok(())
}

pub(super) fn atomics_on_floats(t: &Subject) -> Outcome {
    // Sums of quarters are exact, in any order.
    let input: Vec<_> = words(7, 64 * 128).iter().map(|word| (word % 64) as f32 / 4.0).collect();
    let (program, grid, sum) = (program(t)?, Grid::new(64, 128), input.iter().sum::<f32>());
    let found: Vec<f32> = program.run("atomics_float", grid, &input, 3)?;
    assert_eq!([found[0], found[1] + found[2]], [sum; 2]);
    let wide: Vec<_> = input.iter().map(|&x| f64::from(x) + 1e9).collect();
    assert_eq!(
        program.run::<f64, f64>("atomics_double", grid, &wide, 1)?,
        [wide.iter().sum::<f64>()]
    );
    Ok(())
}

pub(super) fn constant_and_device_variables(t: &Subject) -> Outcome {
    let (program, input) = (program(t)?, words(8, 128));
    let check = |weights: [u32; 4]| {
        program.check(
            "variables",
            &input,
            &[("product", &|at| input[at].wrapping_mul(weights[at % 4]))],
        )
    };
    check([2, 3, 5, 7])?;
    program.stream.write(&[11u32, 13, 17, 19], &mut program.module.global("weights")?)?;
    check([11, 13, 17, 19])?;
    assert_eq!(
        contents(&program.stream, &program.module.global::<u32>("tally::calls")?)?,
        [100 + 2 * 128]
    );
    Ok(())
}
