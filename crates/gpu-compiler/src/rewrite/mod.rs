//! Respells what only NVIDIA's compiler accepts, for the other compilers.
//!
//! Most of the dialect is headers. This pass is for what no header can supply, because it is a matter
//! of syntax. It reads tokens before macros are expanded, so it works inside their definitions too,
//! and every line keeps its number.

mod spellings;

use std::ops::Range;

use crate::lexer::{self, Token};
use crate::portability::is_nvidia;

/// One file's `text`, as the compiler for `architecture` must read it.
pub(crate) fn for_target(architecture: &str, text: String) -> String {
    if is_nvidia(architecture) {
        return text;
    }
    let is_amd = architecture.starts_with("gfx");
    let has_halves = text.contains("half");
    let mut output = Output { source: &text, text: String::new(), copied: 0 };
    for run in runs(&text) {
        let mut at = 0;
        while at < run.tokens.len() {
            let edits = match run.word(at) {
                "alignas" => spellings::alignment(&run, at),
                "auto" => spellings::copy_of_an_index(&run, at),
                "operator" if is_amd => spellings::operator(&run, at),
                "=" if is_amd && has_halves => spellings::cleared(&run, at),
                _ if is_amd => spellings::zeroed_vector(&run, at),
                _ => None,
            };
            at += 1;
            for edit in edits.into_iter().flatten() {
                at = at.max(edit.tokens.end);
                output.apply(&run, &edit);
            }
        }
    }
    output.text + &text[output.copied..]
}

/// Puts `text` in the place of some tokens. It holds no line break, and there is at least one token.
struct Edit {
    tokens: Range<usize>,
    text: String,
}

/// A directive, or all the code between two directives.
struct Run<'a> {
    tokens: Vec<Token<'a>>,
    /// For each opening bracket, where it closes.
    closers: Vec<Option<usize>>,
    is_directive: bool,
}

impl<'a> Run<'a> {
    fn new(tokens: Vec<Token<'a>>, is_directive: bool) -> Self {
        let (mut closers, mut open) = (vec![None; tokens.len()], Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            if matches!(token.text, "(" | "[") {
                open.push(at);
            } else if matches!(token.text, ")" | "]")
                && let Some(opener) = open.pop()
            {
                closers[opener] = Some(at);
            }
        }
        Self { tokens, closers, is_directive }
    }

    /// The token at `at`, which is empty beyond either end.
    fn word(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    fn before(&self, at: usize) -> &'a str {
        self.word(at.wrapping_sub(1))
    }

    /// Where the bracket at `at` closes, if it is `opener`.
    fn closer(&self, at: usize, opener: &str) -> Option<usize> {
        (self.word(at) == opener).then(|| self.closers[at])?
    }

    /// The positions inside the bracket at `at` that are in no further bracket.
    fn directly_inside(&self, at: usize) -> impl Iterator<Item = usize> {
        let end = self.closers[at].unwrap_or(at);
        let next = |&at: &usize| Some(self.closers.get(at)?.unwrap_or(at) + 1);
        std::iter::successors(Some(at + 1), next).take_while(move |&at| at < end)
    }
}

fn runs(text: &str) -> Vec<Run<'_>> {
    let (mut runs, mut code) = (Vec::new(), Vec::new());
    for line in lexer::lines(text) {
        if line[0].text == "#" {
            runs.extend([Run::new(std::mem::take(&mut code), false), Run::new(line, true)]);
        } else {
            code.extend(line);
        }
    }
    runs.push(Run::new(code, false));
    runs
}

struct Output<'a> {
    source: &'a str,
    text: String,
    copied: usize,
}

impl Output<'_> {
    fn apply(&mut self, run: &Run<'_>, edit: &Edit) {
        let start = run.tokens[edit.tokens.start].offset;
        let end = run.tokens[edit.tokens.end - 1].end();
        self.text.extend([&self.source[self.copied..start], &edit.text]);
        let line_break = if run.is_directive { " \\\n" } else { "\n" };
        self.text.extend(self.source[start..end].matches('\n').map(|_| line_break));
        self.copied = end;
    }
}
