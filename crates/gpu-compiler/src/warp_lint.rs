//! Warns of code that assumes warps of 32 lanes, on a target whose warps have 64.
//!
//! It reads tokens and expands no macros. A warp function that spans the whole warp is suspect
//! unless the source shows that it knows the width, by using `warpSize` or a constant that follows
//! it. Even then it is suspect in a function that counts 32 lanes itself, as `threadIdx.x % 32` does.

use std::collections::HashSet;

use crate::Warning;
use crate::files::File;
use crate::lexer::{self, Token, is_identifier};

pub(crate) const ADVICE: &str =
    "Ask for warps of 32 with `Source::warp_width` or `--warp-width 32`";
/// What the compilers call the width.
const WIDTHS: [&str; 3] = ["warpSize", "__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"];
/// A condition that names one of these was written by somebody who thought of AMD's warps.
const AMD_MARKS: [&str; 5] = ["HIP", "ROCM", "AMD", "GFX", "gfx"];
/// How far a call's arguments are read, so that the cost stays linear.
const MAX_CALL_TOKENS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Its fourth argument is a width.
    Shuffle,
    /// A shuffle that stays in its half of the warp at any distance under 32.
    Butterfly,
    /// It gives a bit for each lane.
    Mask,
    Vote,
    /// A product of fragments, which always belong to 32 lanes.
    Product,
}

fn kind_of(name: &str) -> Option<Kind> {
    if name == "mma_sync" {
        return Some(Kind::Product);
    }
    Some(match name.strip_prefix("__")? {
        "shfl_sync" | "shfl_up_sync" | "shfl_down_sync" => Kind::Shuffle,
        "shfl_xor_sync" => Kind::Butterfly,
        "ballot_sync" | "match_any_sync" | "match_all_sync" | "activemask" => Kind::Mask,
        "any_sync" | "all_sync" => Kind::Vote,
        other if other.starts_with("reduce_") && other.ends_with("_sync") => Kind::Vote,
        _ => return None,
    })
}

/// A warning for each line of `files` that would go wrong in a warp of 64.
pub(crate) fn check(files: &[File]) -> Vec<Warning> {
    let has_suspect =
        |file: &File| file.text.contains("_sync") || file.text.contains("__activemask");
    if !files.iter().any(has_suspect) {
        return Vec::new();
    }
    check_texts(files.iter().map(|file| (&*file.name, &*file.text)))
}

fn check_texts<'a>(files: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Warning> {
    let files: Vec<_> = files.map(|(name, text)| (name, text, passages(text))).collect();
    let names = Names::read(files.iter().flat_map(|(.., passages)| passages));
    let mut warnings = Vec::new();
    for (name, text, passages) in &files {
        let mut found: Vec<_> = passages.iter().flat_map(|it| names.suspects(it)).collect();
        found.sort_by_key(|(offset, _)| *offset);
        let (mut line, mut counted, mut warned) = (1, 0, 0);
        for (offset, message) in found {
            line += text[counted..offset].matches('\n').count() as u32;
            counted = offset;
            if std::mem::replace(&mut warned, line) != line {
                warnings.push(Warning::new(*name, line, message));
            }
        }
    }
    warnings
}

/// A function, a macro, or the declarations between two functions.
#[derive(Default)]
struct Passage<'a> {
    tokens: Vec<Token<'a>>,
    /// Where those of its tokens start that are never compiled, or that depend on the vendor.
    exempt: HashSet<usize>,
}

fn passages(text: &str) -> Vec<Passage<'_>> {
    let (mut passages, mut open) = (Vec::new(), Passage::default());
    // For each open `#if`: whether this branch is exempt, and whether the next ones are.
    let mut conditions: Vec<(bool, bool)> = Vec::new();
    // The braces that are open in a function. Those of namespaces and classes do not count.
    let (mut depth, mut has_parameters) = (0usize, false);
    for line in lexer::lines(text) {
        let is_exempt = conditions.last().is_some_and(|(is_exempt, _)| *is_exempt);
        let exempt = line.iter().filter(|_| is_exempt).map(|token| token.offset);
        if let [Token { text: "#", .. }, directive, rest @ ..] = &*line {
            let names_amd =
                rest.iter().any(|it| AMD_MARKS.iter().any(|mark| it.text.contains(mark)));
            let is_never = matches!(rest, [Token { text: "0", .. }]);
            match directive.text {
                "if" | "ifdef" | "ifndef" => {
                    conditions.push((is_exempt || names_amd || is_never, is_exempt || names_amd));
                }
                "elif" | "else" => {
                    let is_exempt = conditions.pop().is_some_and(|(_, next)| next) || names_amd;
                    conditions.push((is_exempt, is_exempt));
                }
                "endif" => drop(conditions.pop()),
                "define" => {
                    passages.push(Passage { exempt: exempt.collect(), tokens: line[1..].into() })
                }
                _ => {}
            }
            continue;
        }
        for token in line {
            open.tokens.push(token);
            open.exempt.extend(is_exempt.then_some(token.offset));
            match token.text {
                ")" => has_parameters = true,
                "{" if depth > 0 || has_parameters => depth += 1,
                "}" if depth > 1 => depth -= 1,
                ";" if depth > 0 => {}
                "}" | ";" => {
                    passages.push(std::mem::take(&mut open));
                    (depth, has_parameters) = (0, false);
                }
                _ => {}
            }
        }
    }
    passages.push(open);
    passages
}

/// What the source's constants say of the width.
struct Names<'a> {
    /// Those that follow the target's width.
    widths: HashSet<&'a str>,
    /// Those that are 32.
    thirty_twos: HashSet<&'a str>,
    knows_the_width: bool,
}

impl<'a> Names<'a> {
    fn read<'b>(passages: impl Iterator<Item = &'b Passage<'a>>) -> Self
    where
        'a: 'b,
    {
        let mut names =
            Self { widths: WIDTHS.into(), thirty_twos: HashSet::new(), knows_the_width: false };
        for Passage { tokens, .. } in passages {
            let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
            for at in 0..words.len() {
                if let ["define", name, value]
                | ["define", name, "(", value, ")"]
                | [name, "=", value, ";" | "," | ">", ..] = words[at..]
                {
                    names.define(name, value);
                }
                // A host's `properties.warpSize` says nothing of the kernels.
                let is_field = at > 0 && matches!(words[at - 1], "." | ">");
                names.knows_the_width |= WIDTHS.contains(&words[at]) && !is_field;
            }
        }
        names
    }

    fn define(&mut self, name: &'a str, value: &str) {
        let lower = name.to_lowercase();
        let names_a_width = ["warpsize", "warp_size", "wavesize", "wave_size", "wavefront_size"]
            .iter()
            .any(|ending| lower.ends_with(ending));
        if self.widths.contains(value) || (names_a_width && number(value) == Some(64)) {
            self.widths.insert(name);
            self.knows_the_width = true;
        } else if is_identifier(name) && number(value) == Some(32) {
            self.thirty_twos.insert(name);
        }
    }

    /// Whether the function finds its lane or its warp from `threadIdx.x` by the number 32.
    fn counts_32_lanes(&self, words: &[&str]) -> bool {
        let is_32 = |word: &str| {
            number(word) == Some(32)
                || (self.thirty_twos.contains(word) && !self.widths.contains(word))
        };
        let mut indexes = HashSet::new();
        (0..words.len()).any(|at| {
            let rest = match &words[at..] {
                [name, "=", "threadIdx", ".", "x", ";" | ",", ..] => {
                    indexes.insert(*name);
                    return false;
                }
                ["threadIdx", ".", "x", rest @ ..] => rest,
                [name, rest @ ..] if indexes.contains(name) => rest,
                _ => return false,
            };
            match rest {
                ["%" | "/", by, ..] => is_32(by),
                ["&", "(", by, "-", "1", ..] => is_32(by),
                ["&", mask, ..] => number(mask) == Some(31),
                [">", ">", by, ..] => number(by) == Some(5),
                _ => false,
            }
        })
    }

    /// The place of each call in `passage` that assumes 32 lanes, and what to say of it.
    fn suspects(&self, passage: &Passage<'_>) -> Vec<(usize, String)> {
        let words: Vec<_> = passage.tokens.iter().map(|token| token.text).collect();
        let counts_32_lanes = self.counts_32_lanes(&words);
        let uses_the_width = words.iter().any(|word| self.widths.contains(word));
        let halves_from_16 = words.windows(6).any(|it| matches!(it, ["for", "(", _, _, "=", "16"]));
        let starts_from_the_width = words
            .windows(3)
            .any(|it| matches!(it, ["=", width, "/" | ">"] if self.widths.contains(width)));
        let halved: HashSet<_> = (0..words.len())
            .filter_map(|at| match words[at..] {
                [name, "/", "=", ..] | [name, ">", ">", "=", ..] => Some(name),
                _ => None,
            })
            .collect();
        let suspect = |(at, token): (usize, &Token<'_>)| {
            let kind = kind_of(token.text).filter(|_| !passage.exempt.contains(&token.offset))?;
            let before = &words[..at];
            if matches!(before, ["define"]) {
                return None;
            }
            let arguments = arguments(&words[at + 1..])?;
            let has_wide_mask = matches!(arguments.first(), Some([.., mask]) if is_64_bits(mask));
            let has_own_width = arguments
                .get(3)
                .is_some_and(|width| !width.iter().any(|word| self.widths.contains(word)));
            let assumes = !has_wide_mask && (counts_32_lanes || !self.knows_the_width);
            // The steps cover 32 lanes, where the rest of the function counts on all of them.
            let stops_short = halves_from_16 && uses_the_width;
            // The first lane of each half gets the right result, and nothing reads the others.
            let is_reduction = token.text == "__shfl_down_sync"
                && (before.ends_with(&["+", "="])
                    || matches!(arguments.get(2), Some([distance]) if halved.contains(distance)));
            let stays_in_its_half = kind == Kind::Butterfly || is_reduction;
            let problem = match kind {
                Kind::Product if uses_the_width => {
                    "works in groups of 32 lanes, but `warpSize` is 64 on this target"
                }
                Kind::Shuffle | Kind::Butterfly if has_own_width => return None,
                Kind::Shuffle | Kind::Butterfly if stops_short => {
                    "is in a function whose steps start at 16, but `warpSize` is 64 on this target"
                }
                _ if stays_in_its_half && !(counts_32_lanes && starts_from_the_width) => {
                    return None;
                }
                Kind::Shuffle | Kind::Butterfly if assumes => {
                    "has no width of 32, so it spans the 64 lanes of this target's warps"
                }
                Kind::Mask if is_cut_to_32_bits(before) => {
                    "gives 64 bits on this target, and only 32 are kept"
                }
                // A mask that only goes to another warp function is right at any width.
                Kind::Mask if token.text == "__activemask" => return None,
                Kind::Mask | Kind::Vote if assumes => "spans the 64 lanes of this target's warps",
                _ => return None,
            };
            Some((token.offset, format!("`{}` {problem}. {ADVICE}", token.text)))
        };
        passage.tokens.iter().enumerate().filter_map(suspect).collect()
    }
}

/// Whether the value of an expression that follows `before` goes into 32 bits.
fn is_cut_to_32_bits(before: &[&str]) -> bool {
    match before {
        [.., "long", "int" | "unsigned", _, "="] => false,
        [.., "int" | "unsigned" | "uint" | "uint32_t" | "int32_t", _, "="] => true,
        [.., "__popc" | "__ffs" | "__clz" | "__brev", "("] => true,
        _ => false,
    }
}

/// The arguments of a call, if `words` starts with them.
fn arguments<'a, 'b>(words: &'b [&'a str]) -> Option<Vec<&'b [&'a str]>> {
    let words = words.strip_prefix(&["("])?;
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, word) in words.iter().enumerate().take(MAX_CALL_TOKENS) {
        match *word {
            "," | ")" if depth == 0 => {
                arguments.push(&words[std::mem::replace(&mut start, at + 1)..at]);
                if *word == ")" {
                    return Some(arguments);
                }
            }
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    None
}

fn is_64_bits(literal: &str) -> bool {
    number(literal)
        .is_some_and(|value| value > u32::MAX.into() || literal.to_lowercase().ends_with("ll"))
}

fn number(word: &str) -> Option<u64> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.split_at_checked(2) {
        Some(("0x" | "0X", hex)) => u64::from_str_radix(hex, 16).ok(),
        _ => digits.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warned_lines(text: &str) -> Vec<u32> {
        check_texts([("k.cu", text)].into_iter()).iter().map(|warning| warning.line).collect()
    }

    #[test]
    fn code_that_assumes_32_lanes_is_named_by_its_line() {
        for (first, second) in [
            ("void k() {", "v = __shfl_sync(0xffffffff, f(a, b), 0); }"),
            ("void k() {", "v = __shfl_up_sync(~0u, v, 1) + __shfl_down_sync(~0u, v, 1); }"),
            ("int w = properties.warpSize; void k() {", "if (__any_sync(FULL, v)) f(); }"),
            ("#define SUM(v) \\", "__reduce_add_sync(~0u, v)"),
            ("void k() { int w = warpSize;", "unsigned m = __ballot_sync(~0u, v); }"),
            ("void k() { f(warpSize);", "n = __popc(__activemask()); }"),
            ("void k() { int t = threadIdx.x; f(t & 0x1f);", "__shfl_sync(~0u, v, 0, warpSize); }"),
            ("const int W = 32; void k() { f(threadIdx.x % W, warpSize);", "__all_sync(~0u, v); }"),
            (
                "void k() { f(warpSize); for (int d = 16; d; d /= 2)",
                "__shfl_xor_sync(~0u, v, d); }",
            ),
            (
                "void k() { f(threadIdx.x / 32); for (int d = warpSize / 2; d; d /= 2)",
                "v += __shfl_down_sync(~0u, v, d); }",
            ),
            ("void k() { f(threadIdx.x / warpSize);", "wmma::mma_sync(c, a, b, c); }"),
            ("#if __CUDA_ARCH__ >= 700", "void k() { __shfl_sync(~0u, v, 0); }\n#endif"),
        ] {
            assert_eq!(warned_lines(&format!("{first}\n{second}\n")), [2], "{second}");
        }
    }

    #[test]
    fn code_that_is_right_at_any_width_is_left_alone() {
        for text in [
            "void k() { f(threadIdx.x % 32); __shfl_sync(~0u, v, 0, 32); __syncwarp(); }",
            "void k() { for (int d = 16; d; d >>= 1) v = max(v, __shfl_down_sync(~0u, v, d)); }",
            "void k() { for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d); }",
            "void k() { for (int d = warpSize / 2; d; d /= 2) v += __shfl_down_sync(~0u, v, d); }",
            "namespace n { void f() { g(threadIdx.x % 32); }
             void k() { f(threadIdx.x % warpSize); __shfl_sync(~0u, v, 0); } }",
            "void k() { unsigned long long int m = __ballot_sync(0xffffffffffffffff, v); }",
            "void k() { __syncwarp(__activemask()); } // __any_sync(~0u, v)",
            "void k() { f(threadIdx.x / 32); wmma::mma_sync(c, a, b, c); }",
            "#if 0\nvoid k() { __any_sync(~0u, v); }\n#endif",
            "#ifdef USE_ROCM\n#else\n#if A\nvoid k() { __any_sync(~0u, v); }\n#endif\n#endif",
            "#if A\n#define WARP_SIZE 64\n#else\n#define WARP_SIZE 32\n#endif
             void k() { f(threadIdx.x % WARP_SIZE); __shfl_sync(~0u, v, 0, WARP_SIZE); }",
            "#define __shfl_sync(mask, v, lane) __shfl(v, lane)\n} } __any_sync(",
        ] {
            assert_eq!(warned_lines(text), [0; 0], "{text}");
        }
    }
}
