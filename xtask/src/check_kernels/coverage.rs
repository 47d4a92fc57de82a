//! Checks that the table of intrinsics names everything that the dialect's headers define.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, ensure};
use gpu_kernels::intrinsics::PARTS;

use crate::{cargo, process};

/// The headers that define intrinsics, under `crates`, in the order that a compiler reads them.
const CPU: &str = "gpu-cpu/include/vectors.h gpu-cpu/include/threads.h gpu-cpu/include/warp.h \
                   gpu-cpu/include/atomics.h gpu-cpu/include/maths.h gpu-cpu/include/intrinsics.h";
const AMD: &str = "gpu-rocm/include/prelude.h gpu-rocm/include/replaced.h";
const SHARED: &str = "gpu-compiler/include/dialect.h gpu-compiler/include/arithmetic.h \
                      gpu-compiler/include/packed.h gpu-compiler/include/stand-ins/cuda_fp8.h";

/// Keywords, and names that CUDA lacks but that kernels for AMD and the CPU have been able to use.
const NO_INTRINSICS: &str = "alignas decltype __attribute__ __asm__ __is_same __is_class __half2_raw __nv_bfloat162_raw __maxnreg__ __grid_constant__ \
    clock __hdiv2 __hdiv2_sat __hdiv_rn __hdiv_sat __int2double_rz __int2double_ru __int2double_rd \
    __uint2double_rz __uint2double_ru __uint2double_rd";

pub(super) fn table_is_complete() -> Result<()> {
    let rows: Vec<_> = PARTS.iter().flat_map(|part| (part.rows)()).collect();
    let named = rows.iter().flat_map(|row| row.expression.split(|it| !is_in_word(it)));
    let named: BTreeSet<_> = named.chain(NO_INTRINSICS.split(' ')).collect();
    for (prelude, target) in [(CPU, "-D__GPU_CPU__"), (AMD, "-D__HIPCC_RTC__")] {
        let defined = definitions(&preprocess(prelude, target)?);
        ensure!(
            defined.contains("__half2int_rn") || defined.contains("__gpu_half2int_rn"),
            "no definitions were found with {target}"
        );
        let is_ours = |name: &str| name.starts_with("__gpu") || name.to_uppercase() == name;
        let missing: Vec<_> =
            defined.iter().filter(|it| !is_ours(it) && !named.contains(it.as_str())).collect();
        ensure!(missing.is_empty(), "kernels/src/intrinsics has no row for {missing:?}");
    }
    Ok(())
}

/// The headers with their macros expanded, and each `#define` kept.
fn preprocess(prelude: &str, target: &str) -> Result<String> {
    let (crates, scratch) = (cargo::root().join("crates"), tempfile::tempdir()?);
    let stand_ins = crates.join("gpu-compiler/include/stand-ins");
    std::fs::copy(stand_ins.join("float16.h"), scratch.path().join("__gpu_float16.h"))?;
    for standard in ["assert.h", "math.h", "stddef.h", "stdint.h"] {
        std::fs::write(scratch.path().join(standard), "")?;
    }
    let mut command = Command::new("g++");
    command.args(["-E", "-P", "-dD", "-undef", "-nostdinc", "-xc++", "/dev/null", target]);
    command.arg("-I").arg(scratch.path()).arg("-I").arg(stand_ins);
    for header in prelude.split(' ').chain(SHARED.split(' ')) {
        command.arg("-include").arg(crates.join(header));
    }
    process::output(&mut command)
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The macros, and the words that come before a parenthesis outside all brackets.
fn definitions(text: &str) -> BTreeSet<String> {
    let (mut names, mut depth) = (BTreeSet::new(), 0);
    for line in text.lines() {
        if let Some(directive) = line.strip_prefix('#') {
            let name = directive.strip_prefix("define ").and_then(|it| it.split([' ', '(']).next());
            names.extend(
                name.filter(|it| !it.starts_with("__cpp_") && *it != "__cplusplus")
                    .map(String::from),
            );
            continue;
        }
        for piece in line.split_inclusive(|it| !is_in_word(it)) {
            let word = piece.strip_suffix('(').filter(|word| depth == 0 && !word.is_empty());
            names.extend(word.map(String::from));
            depth +=
                i32::from(piece.ends_with(['(', '{'])) - i32::from(piece.ends_with([')', '}']));
        }
    }
    names
}
