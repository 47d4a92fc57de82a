//! Turns inline PTX into C++, for AMD and the CPU.
//!
//! An `asm` statement has a *template*, which is its PTX, and *bindings*, which tie `%0`, `%1` and so
//! on to C++ expressions. We read it after macros are expanded, since they often build the template.
//! It becomes a block in which every register is an unsigned integer, and every instruction is a C++
//! statement over `include/ptx.h`. The bindings' expressions stay on their lines.
//!
//! A statement that cannot be translated is *refused*. It becomes assembly that does not assemble, so
//! it is an error only if the compiler makes code for it.
//!
//! | file | holds |
//! |---|---|
//! | `statement` | finding `asm` statements, and telling PTX from the target's own assembly |
//! | `syntax`, `types` | splitting a template into instructions, and those into their parts |
//! | `block` | registers and operands, and the C++ that is being written |
//! | `arithmetic`, `conversion`, `matrices`, `memory`, `threads` | what each instruction means |

mod arithmetic;
mod block;
mod conversion;
mod matrices;
mod memory;
mod statement;
mod syntax;
mod threads;
mod types;

use std::collections::HashMap;

use gpu_core::CompileRequest;

use self::block::{Block, Refusal};
use self::statement::Statement;
use crate::outline::{Kind, Outline, Rewrite, Space};
use crate::unit::Unit;
use crate::{Warning, warp_lint, warp_width};

const SUPPORT: &str = concat!(
    "#line 1 \"<ptx>\"\n",
    include_str!("../../include/ptx.h"),
    include_str!("../../include/ptx_matrices.h")
);

/// Whether the PTX of `request` has been translated.
pub(crate) fn is_translated(request: &CompileRequest) -> bool {
    request.text.contains(SUPPORT)
}

impl Unit<'_> {
    /// Rewrites each statement of PTX, and gives the C++ that must then precede the source.
    pub(crate) fn translate_ptx(&mut self, architecture: &str) -> &'static str {
        let is_cpu = architecture.starts_with("cpu");
        let is_ours = is_cpu || architecture.starts_with("gfx");
        let Some((outline, rewrite)) = self.outline.as_mut().filter(|_| is_ours) else { return "" };
        let kept = || (0..outline.tokens.len()).filter(|&at| rewrite.keeps(at));
        let converts_addresses = kept().any(|at| outline.text(at).starts_with("__cvta_"));
        let knows_width = kept().any(|at| outline.text(at) == "warpSize");
        let statements: Vec<_> = kept().filter_map(|at| Statement::at(outline, at)).collect();
        let is_wide = warp_width::is_wide(self.source, architecture);
        let (is_steady, mut has_refusals) = (steadiness(outline, &statements), false);
        for (statement, is_steady) in statements.iter().zip(is_steady) {
            let site = outline.tokens[statement.tokens.start].site;
            let warning = |message| self.files[site.file].warning(site.start, message);
            match Block::translate(statement).and_then(|it| is_steady.map(|()| it)) {
                Ok(block) => {
                    let narrow = block.lane_count.as_ref().filter(|_| !knows_width);
                    if let Some(name) = block.lane_mask.as_ref().or(narrow).filter(|_| is_wide) {
                        self.warnings.push(warning(format!(
                            "the PTX `{name}` is written for warps of 32, and this target's have \
                             64 lanes. {}",
                            warp_lint::ADVICE
                        )));
                    }
                    statement.become_block(rewrite, &block.into_text());
                }
                Err(refusal) => {
                    has_refusals = true;
                    let label = is_cpu.then_some((site.file, site.start));
                    statement.become_text(rewrite, failing(&warning(refusal.to_string()), label));
                }
            }
        }
        if has_refusals && is_cpu {
            make_functions_inline(outline, rewrite);
        }
        if converts_addresses || !statements.is_empty() { SUPPORT } else { "" }
    }
}

/// Refuses each statement whose header is included again with another template, since the header has
/// only one text.
fn steadiness(outline: &Outline, statements: &[Statement]) -> Vec<Result<(), Refusal>> {
    let place = |statement: &Statement| {
        let [first, last] = [statement.tokens.start, statement.tokens.end - 1]
            .map(|at| (outline.tokens[at].site.file, outline.tokens[at].site.start));
        // One invocation of a macro may make many statements.
        (first != last).then_some(last)
    };
    let mut templates = HashMap::new();
    for statement in statements {
        let known = templates.entry(place(statement)).or_insert(Some(&statement.template));
        known.take_if(|known| **known != statement.template);
    }
    let varies = |statement| place(statement).is_some_and(|it| templates[&Some(it)].is_none());
    statements.iter().map(|it| if varies(it) { Err(Refusal::Varies) } else { Ok(()) }).collect()
}

/// A statement that makes the assembler report `problem`. With a `label`, it does so only once, however
/// often it is inlined. Only the CPU's assembler needs that, and only it takes the syntax.
fn failing(problem: &Warning, label: Option<(usize, usize)>) -> String {
    let message = format!("{}, at {}:{}", problem.message, problem.file, problem.line);
    let message = message.replace(|it: char| it.is_control() || it == '"' || it == '\\', " ");
    let error = format!(".error \\\"{message}\\\"");
    match label.map(|(file, start)| format!(".Lgpu_ptx_{file}_{start}")) {
        Some(label) => format!("__asm__(\".ifndef {label}; .set {label}, 1; {error}; .endif\")"),
        None => format!("__asm__(\"{error}\")"),
    }
}

/// The CPU's compiler makes code even for a function that nothing calls, unless it is inline.
fn make_functions_inline(outline: &Outline, rewrite: &mut Rewrite) {
    for function in &outline.declarations {
        let is_defined = function.kind == Kind::Function && function.body.is_some();
        if !is_defined || function.space != Space::Device || function.class.is_some() {
            continue;
        }
        let head = || function.range.start..function.parameters.start;
        let is_inline = head().any(|at| {
            matches!(outline.text(at), "inline" | "__inline" | "__inline__" | "__forceinline__")
        });
        // `inline` cannot follow the `*` of a result.
        let can_follow = |at: usize| !matches!(outline.text(at.wrapping_sub(1)), "*" | "&");
        let mark = head().find(|&at| outline.text(at) == "__device__" && can_follow(at));
        if let Some(mark) = mark.filter(|&at| !is_inline && rewrite.keeps(at)) {
            rewrite.replace(mark, "__device__ inline".into());
        }
    }
}
