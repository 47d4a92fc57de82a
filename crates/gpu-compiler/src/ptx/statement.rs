//! An `asm` statement that holds PTX, among a source's tokens.

use std::ops::Range;

use super::syntax;
use crate::outline::{Outline, Rewrite};

pub(super) struct Statement {
    /// From the keyword through the closing bracket.
    pub(super) tokens: Range<usize>,
    pub(super) template: String,
    /// The outputs first.
    pub(super) bindings: Vec<Binding>,
    pub(super) clobbers_memory: bool,
}

/// A constraint and its expression, such as `"=r"(x)`.
pub(super) struct Binding {
    pub(super) constraint: String,
    pub(super) is_output: bool,
    /// With its brackets.
    expression: Range<usize>,
}

/// The C++ variable that holds the value of an input, or that refers to an output.
pub(super) fn variable(binding: usize) -> String {
    format!("__ptx_binding{binding}")
}

impl Statement {
    /// The statement whose keyword is at `start`. `None` if there is none, if it is malformed, which the
    /// compiler will explain, or if it is not PTX.
    pub(super) fn at(outline: &Outline, start: usize) -> Option<Self> {
        matches!(outline.text(start), "asm" | "__asm" | "__asm__").then_some(())?;
        let is_qualifier =
            |at: &usize| matches!(outline.text(*at).trim_matches('_'), "volatile" | "inline");
        let open = (start + 1..).find(|at| !is_qualifier(at))?;
        (outline.text(open) == "(").then_some(())?;
        let (tokens, mut at) = (start..outline.after(open), open + 1);
        let (mut template, mut bindings, mut clobbers_memory) = (String::new(), Vec::new(), false);
        let (mut colons, mut constraint) = (0, String::new());
        while at < tokens.end - 1 {
            // A condition inside the statement may offer another template, which is not taken.
            if outline.tokens[at].is_doubtful == outline.tokens[start].is_doubtful {
                match (outline.text(at), colons) {
                    (text @ (":" | "::"), _) => colons += text.len(),
                    (",", 1..) => {}
                    (text, 0) => template += &unquoted(text)?,
                    ("(", 1 | 2) => bindings.push(Binding {
                        constraint: std::mem::take(&mut constraint),
                        is_output: colons == 1,
                        expression: at..outline.after(at),
                    }),
                    (text, 1 | 2) => constraint += &unquoted(text)?,
                    (text, _) => clobbers_memory |= unquoted(text)? == "memory",
                }
            }
            at = outline.after(at);
        }
        // With no instruction, only a kind of register tells whose the statement is.
        let has_ptx_register =
            bindings.iter().any(|it| it.constraint.ends_with(['h', 'l', 'f', 'd']));
        let is_ptx = syntax::is_ptx(&template) || has_ptx_register && template.trim().is_empty();
        is_ptx.then_some(Self { tokens, template, bindings, clobbers_memory })
    }

    /// Puts in its place a block that has a [`variable`] for each binding, and then `code`.
    pub(super) fn become_block(&self, rewrite: &mut Rewrite, code: &str) {
        let (mut text, mut next) = (String::from("do {"), self.tokens.start);
        for (index, binding) in self.bindings.iter().enumerate() {
            let kind = if binding.is_output { "auto&&" } else { "auto" };
            replace(
                rewrite,
                next..binding.expression.start,
                format!("{text} {kind} {} =", variable(index)),
            );
            (text, next) = (";".into(), binding.expression.end);
        }
        replace(rewrite, next..self.tokens.end, format!("{text} {code} }} while (0)"));
    }

    pub(super) fn become_text(&self, rewrite: &mut Rewrite, text: String) {
        replace(rewrite, self.tokens.clone(), text);
    }
}

fn replace(rewrite: &mut Rewrite, tokens: Range<usize>, mut text: String) {
    tokens.for_each(|at| rewrite.replace(at, std::mem::take(&mut text)));
}

/// What a string literal stands for, as far as PTX can tell.
fn unquoted(literal: &str) -> Option<String> {
    if let Some(raw) = literal.strip_prefix("R\"") {
        return Some(raw.split_once('(')?.1.rsplit_once(')')?.0.into());
    }
    let (mut letters, mut text) =
        (literal.strip_prefix('"')?.strip_suffix('"')?.chars(), String::new());
    while let Some(letter) = letters.next() {
        text.extend(match letter {
            '\\' => match letters.next()? {
                '\n' => None,
                'n' => Some('\n'),
                't' | 'r' => Some(' '),
                other => Some(other),
            },
            _ => Some(letter),
        });
    }
    Some(text)
}
