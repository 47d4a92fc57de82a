//! Guesses a source's kernels, so that one compilation can also give their signatures.
//!
//! Conditions are not evaluated. A wrong guess costs nothing, and a missed kernel costs a second
//! compilation: the compiled code has the last word.

use std::collections::HashSet;

use crate::lexer::{self, is_identifier};
use crate::macros::Macros;
use crate::unit::Unit;

/// Words that take brackets between `__global__` and the kernel's name.
const ATTRIBUTES: [&str; 6] = [
    "__launch_bounds__",
    "__attribute__",
    "__cluster_dims__",
    "__maxnreg__",
    "__declspec",
    "_Pragma",
];
const MAX_INCLUDE_DEPTH: usize = 200;

/// A kernel that the source seems to have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Guess {
    /// The namespaces around it, outermost first. An unnamed one is empty.
    pub(crate) namespaces: Vec<String>,
    pub(crate) name: String,
}

impl Guess {
    pub(crate) fn qualified_name(&self) -> String {
        let named = self.namespaces.iter().filter(|name| !name.is_empty());
        named.chain([&self.name]).map(String::as_str).collect::<Vec<_>>().join("::")
    }
}

pub(crate) fn guess_kernels(unit: &Unit<'_>) -> Vec<Guess> {
    let mut reader =
        Reader { unit, macros: Macros::default(), tokens: Vec::new(), seen: HashSet::new() };
    for (name, value) in &unit.source.defines {
        lexer::lines(&format!("{name} {value}")).for_each(|line| reader.macros.define(&line));
    }
    reader.read(0, 0);
    kernels_in(&reader.tokens)
}

struct Reader<'a> {
    unit: &'a Unit<'a>,
    macros: Macros,
    tokens: Vec<String>,
    seen: HashSet<usize>,
}

impl Reader<'_> {
    fn read(&mut self, index: usize, depth: usize) {
        if depth > MAX_INCLUDE_DEPTH || !self.seen.insert(index) {
            return;
        }
        let file = &self.unit.files[index];
        let mut pending = Vec::new();
        for line in lexer::lines(&file.text) {
            if line[0].text != "#" {
                pending.extend(line.iter().map(|token| token.text.to_owned()));
                continue;
            }
            let [_, directive, operand, ..] = &*line else { continue };
            if matches!(directive.text, "define" | "undef" | "include") {
                self.tokens.extend(self.macros.expand(&std::mem::take(&mut pending)));
            }
            match directive.text {
                "define" => self.macros.define(&line[2..]),
                "undef" => self.macros.undefine(operand.text),
                _ => {
                    let include = file.includes.iter().find(|(at, _)| at.start == operand.offset);
                    include.into_iter().for_each(|&(_, header)| self.read(header, depth + 1));
                }
            }
        }
        self.tokens.extend(self.macros.expand(&pending));
    }
}

fn kernels_in(tokens: &[String]) -> Vec<Guess> {
    let (mut guesses, mut seen) = (Vec::new(), HashSet::new());
    // The namespaces that each open brace began.
    let mut scopes: Vec<Vec<String>> = Vec::new();
    let mut start = 0;
    for (at, token) in tokens.iter().enumerate().filter(|(_, t)| matches!(&***t, "{" | "}" | ";")) {
        let head = &tokens[std::mem::replace(&mut start, at + 1)..at];
        match token.as_str() {
            "{" => {
                if let Some(name) = kernel_name(head) {
                    let guess = Guess { namespaces: scopes.concat(), name: name.clone() };
                    guesses.extend(seen.insert(guess.clone()).then_some(guess));
                }
                scopes.push(namespaces_opened(head));
            }
            "}" => drop(scopes.pop()),
            _ => {}
        }
    }
    guesses
}

fn namespaces_opened(head: &[String]) -> Vec<String> {
    match head.iter().position(|token| token == "namespace").map(|at| &head[at + 1..]) {
        Some([]) => vec![String::new()],
        Some(names) => names.iter().filter(|name| is_identifier(name)).cloned().collect(),
        None => Vec::new(),
    }
}

/// The name in a function's head, if that is a kernel and no template.
fn kernel_name(head: &[String]) -> Option<&String> {
    let start = head.iter().position(|token| token == "__global__")?;
    if head[..start].iter().any(|token| token == "template") {
        return None;
    }
    let mut depth = 0;
    for pair in head[start..].windows(2) {
        match pair[1].as_str() {
            "(" if depth == 0 && !ATTRIBUTES.contains(&pair[0].as_str()) => {
                return Some(&pair[0]).filter(|name| is_identifier(name) && *name != "void");
            }
            "(" | "[" => depth += 1,
            ")" | "]" => depth -= 1,
            _ => {}
        }
    }
    None
}
