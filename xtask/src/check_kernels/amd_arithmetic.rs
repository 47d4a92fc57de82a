//! What an AMD GPU would compute, as far as its compiler can show.
//!
//! The simulator runs a kernel's twin on the CPU, so it never sees HIP's headers. Here the real hiprtc
//! compiles the table of intrinsics with constant arguments. That asserts every row's type, and the
//! optimiser folds the samples into constants, which are read out of the code object. Folding cannot
//! show which instructions are chosen, so a few kernels' machine code is compared as well.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use gpu_kernels::intrinsics::{Folds, PARTS, Part, Row};
use object::{Object, ObjectSection, ObjectSymbol};

use super::Compilers;
use crate::process;

/// Waves of 64 and of 32.
const TARGETS: [&str; 2] = ["gfx942", "gfx1100"];
/// Every pair of NaN, the infinities and the zeros.
const QUICK_SAMPLES: usize = 25;

/// Each sample that folds leaves its row's number, its own and its result in the section `.folded`.
/// A row has a function of its own, since undefined behaviour erases the whole of one. A result that is
/// undefined makes the compiler complain of an "invalid operand", under the row's name.
const FOLD: &str = r#"
#define FOLD(row, sample, ...) { \
    const u64 bits = row_##row(__VA_ARGS__, 0).bits; \
    if (__builtin_constant_p(bits)) \
        asm volatile(".pushsection .folded,\"a\"\n.quad " #row ", " #sample ", %0\n.popsection" : : "i"(bits)); \
}
"#;

/// A type, and an expression with intrinsics. Then the compiler's own type for it, an expression that
/// rounds as CUDA says once fusing is turned off, and one that does not.
const ROUNDINGS: [[&str; 5]; 7] = [
    ["float", "__fadd_rn(__fmul_rn(a, b), c)", "float", "a * b + c", "a * b + c"],
    ["float", "__fmul_rn(a, b) + c", "float", "a * b + c", "a * b + c"],
    ["float", "__fsub_rn(a * b, c)", "float", "a * b - c", "a * b - c"],
    ["double", "__dadd_rn(__dmul_rn(a, b), c)", "double", "a * b + c", "a * b + c"],
    ["__half", "__hadd_rn(__hmul_rn(a, b), c)", "_Float16", "a * b + c", "a * b + c"],
    ["__half2", "__hadd2_rn(__hmul2_rn(a, b), c)", "_Float16_2", "a * b + c", "a * b + c"],
    ["float", "__fsqrt_rn(a)", "float", "__builtin_sqrtf(a)", "__ocml_native_sqrt_f32(a)"],
];

pub(super) fn table_folds(compilers: &Compilers, is_thorough: bool) -> Result<()> {
    // A row of one argument has few samples, and its ties come last.
    let quick = |row: &Row| if row.arity() > 1 { QUICK_SAMPLES } else { usize::MAX };
    process::in_parallel(&PARTS, |part| {
        part_folds(
            compilers,
            part,
            TARGETS[0],
            |row| if is_thorough { usize::MAX } else { quick(row) },
        )?;
        part_folds(compilers, part, TARGETS[1], |row| if is_thorough { quick(row) } else { 0 })
    })
}

/// Folds each row's first `samples`.
fn part_folds(
    compilers: &Compilers,
    part: &Part,
    target: &str,
    samples: impl Fn(&Row) -> usize,
) -> Result<()> {
    let rows = (part.rows)();
    let folding = || rows.iter().enumerate().filter(|(_, row)| row.folds != Folds::Never);
    let mut text = part.functions(&rows) + FOLD + "__global__ void nothing() {}\n";
    for (number, row) in folding() {
        writeln!(text, "__attribute__((used)) __device__ void fold_{number}() {{")?;
        writeln!(text, "#line 1 \"{}, sample\"", row.title())?;
        for (at, sample) in row.samples.iter().take(samples(row)).enumerate() {
            let [a, b, c, d] = sample.arguments;
            writeln!(text, "FOLD({number}, {at}, {a:#x}, {b:#x}, {c:#x}, {d:#x})")?;
        }
        text += "}\n";
    }
    let code = compilers.code(&text, target, &[])?;
    let file = object::File::parse(&*code)?;
    let section = file.section_by_name(".folded").map(|it| it.data()).transpose()?;
    let (words, _) = section.unwrap_or_default().as_chunks();
    let records = words.as_chunks().0.iter().map(|record| record.map(u64::from_le_bytes));
    let folded: HashMap<_, _> =
        records.map(|[row, sample, bits]| ((row as usize, sample as usize), bits)).collect();

    let mut wrong = Vec::new();
    for (number, row) in folding() {
        let wanted = || row.samples.iter().take(samples(row)).enumerate();
        let found = |at| folded.get(&(number, at)).copied();
        wrong.extend(row.complaint(wanted().filter_map(|(at, sample)| Some((sample, found(at)?)))));
        if let Some((_, sample)) =
            wanted().find(|&(at, _)| row.folds == Folds::All && found(at).is_none())
        {
            wrong.push(format!(
                "{} gives no constant for {:x?}: it is undefined there, or needs the hardware",
                row.title(),
                sample.arguments
            ));
        }
    }
    ensure!(wrong.is_empty(), "{} on {target}:\n{}", part.name, wrong.join("\n"));
    if !folded.is_empty() {
        println!("{}: {} types, and {} values on {target}", part.name, rows.len(), folded.len());
    }
    Ok(())
}

pub(super) fn roundings_are_kept(compilers: &Compilers) -> Result<()> {
    let mut text = String::from("#include <cuda_fp16.h>\n");
    for (at, [kind, ours, native, right, wrong]) in ROUNDINGS.into_iter().enumerate() {
        let kernels = [
            ("ours", kind, "fast", ours),
            ("right", native, "off", right),
            ("wrong", native, "fast", wrong),
        ];
        for (role, kind, fusing, expression) in kernels {
            writeln!(
                text,
                "extern \"C\" __global__ void {role}_{at}({kind}* x) {{
                     #pragma clang fp contract({fusing})
                     const {kind} a = x[1], b = x[2], c = x[3];
                     x[0] = {expression};
                 }}"
            )?;
        }
    }
    process::in_parallel(&TARGETS, |target| {
        let code = compilers.code(&text, target, &[])?;
        let file = object::File::parse(&*code)?;
        let instructions = |name: String| {
            let symbol =
                file.symbol_by_name(&name).with_context(|| format!("{name} is missing"))?;
            let section = file.section_by_name(".text").context("there is no code")?;
            section.data_range(symbol.address(), symbol.size())?.context("a kernel is misplaced")
        };
        let mut wrong = Vec::new();
        for (at, [_, ours, _, right, _]) in ROUNDINGS.iter().enumerate() {
            let expected = instructions(format!("right_{at}"))?;
            if instructions(format!("ours_{at}"))? != expected {
                wrong.push(format!("{ours} does not compile to an exactly rounded {right}"));
            }
            if instructions(format!("wrong_{at}"))? == expected {
                wrong.push(format!("the check of {ours} cannot tell right from wrong"));
            }
        }
        ensure!(wrong.is_empty(), "on {target}:\n{}", wrong.join("\n"));
        Ok(())
    })
}
