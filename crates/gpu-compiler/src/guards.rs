//! Puts a guard at the start of each kernel's body, so that the compiler makes no code for the rest.
//!
//! A guard goes where the brace is written, which may be in a macro's definition, and asks by
//! `__func__` whether its kernel is skipped. So the compiler still expands every macro itself, and a
//! guard that is missing, or that is in a function which is no kernel, changes no result.

use std::collections::HashSet;

use gpu_core::CompileRequest;

use crate::lexer::{self, Token};

const GUARD: &str = " __GPU_GUARD ";
const DEFINITIONS: &str = include_str!("../include/guards.h");

/// Guards the kernels of the source and of the user's headers.
pub(crate) fn insert(request: &mut CompileRequest) {
    let headers = request.headers.iter_mut().map(|header| &mut header.text);
    let texts: Vec<_> = headers.chain([&mut request.text]).collect();
    let lines: Vec<Vec<_>> = texts.iter().map(|text| lexer::lines(text).collect()).collect();
    // Some macros stand for the start of a kernel's head.
    let mut starts = HashSet::from(["__global__"]);
    for (name, body) in lines.iter().flatten().filter_map(|line| definition(line)) {
        let is_open =
            body.iter().all(|it| it.text != ";") && bodies(body.iter(), &starts).is_empty();
        if is_open && body.iter().any(|token| starts.contains(token.text)) {
            starts.insert(name);
        }
    }
    let places = |lines: &Vec<Vec<Token<'_>>>| {
        let mut places = bodies(lines.iter().filter(|line| line[0].text != "#").flatten(), &starts);
        for (_, body) in lines.iter().filter_map(|line| definition(line)) {
            places.extend(bodies(body.iter(), &starts));
        }
        places.sort_unstable();
        places
    };
    let places: Vec<_> = lines.iter().map(places).collect();
    for (text, places) in texts.into_iter().zip(places) {
        let ends = places.iter().copied().chain([text.len()]);
        let pieces = [0].iter().chain(&places).zip(ends).map(|(&start, end)| &text[start..end]);
        *text = pieces.collect::<Vec<_>>().join(GUARD);
    }
}

/// What goes before a guarded text, to skip every kernel.
pub(crate) fn skipping_all() -> String {
    // The CPU makes no entry points for code that never runs.
    format!("#define __GPU_NEVER_RUNS 1\n#define __GPU_SKIPPED default:\n{DEFINITIONS}")
}

/// What goes before a guarded text, to skip the kernels with these unqualified names.
pub(crate) fn skipping<'a>(names: impl Iterator<Item = &'a str>) -> String {
    // This is FNV-1a, as in `guards.h`.
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hashes = names.map(|name| name.bytes().fold(0xcbf2_9ce4_8422_2325, step));
    let cases: Vec<_> = hashes.map(|hash| format!("case {hash}ull:")).collect();
    format!("#define __GPU_SKIPPED case 0: {}\n{DEFINITIONS}", cases.join(" "))
}

/// The name of the macro that a line defines, and the tokens after it.
fn definition<'a, 'b>(line: &'b [Token<'a>]) -> Option<(&'a str, &'b [Token<'a>])> {
    match line {
        [Token { text: "#", .. }, Token { text: "define", .. }, name, body @ ..] => {
            Some((name.text, body))
        }
        _ => None,
    }
}

/// The offset after the first brace that follows each of `starts`.
fn bodies<'a>(tokens: impl Iterator<Item = &'a Token<'a>>, starts: &HashSet<&str>) -> Vec<usize> {
    // The depth of round brackets, while in a kernel's head.
    let (mut places, mut head) = (Vec::new(), None::<usize>);
    for token in tokens {
        head = match (token.text, head) {
            (word, None) => starts.contains(word).then_some(0),
            ("(", Some(depth)) => Some(depth + 1),
            (")", Some(depth)) => depth.checked_sub(1),
            (";", _) => None,
            ("{", Some(0)) => {
                places.push(token.end());
                None
            }
            _ => head,
        };
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bodies_of_kernels_are_guarded_wherever_they_are_written() {
        let marked = "#define HEAD(n) __global__ void n(S s = S{})\n\
                      #define MAKE(n) HEAD(n) \\\n {@ {} } __device__ void f##n() {}\n\
                      __global__ void declared(); __device__ void g() {} // __global__ {\n\
                      MAKE(a) void h() {} HEAD(b)\n#if 1\n{@}\n#endif\n";
        let mut request = CompileRequest::default();
        request.text = marked.replace('@', "");
        insert(&mut request);
        assert_eq!(request.text, marked.replace('@', GUARD));
    }
}
