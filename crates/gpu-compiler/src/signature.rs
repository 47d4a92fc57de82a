//! Asks the compiler for kernels' signatures, and reads its answers.
//!
//! A parameter is one word, in compiled code and in bundles alike: its size above the low 8 bits,
//! its form in bits 4 and 5, and its number type in the low 4.

use std::fmt::Write;

use gpu_core::{Parameter, ParameterKind, ScalarType};

use crate::discovery::Guess;
use crate::listing::Listing;
use crate::unit::line_directive;

/// What a log calls the lines that ask about guessed kernels.
const GUESSES_FILE: &str = "<kernel list>";
pub(crate) const HEADER: &str = include_str!("../include/signature.h");

const END: u32 = u32::MAX;
const SCALARS: [ScalarType; 13] = {
    use ScalarType::*;
    [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64]
};

/// C++ to append to a source. Each question's index is its place in the order of asking.
pub(crate) struct Questions {
    pub(crate) text: String,
    count: usize,
}

impl Questions {
    pub(crate) fn new(instantiations: &[String]) -> Self {
        let text = line_directive("<signatures>") + HEADER + &line_directive("<instantiations>");
        let mut questions = Self { text, count: 0 };
        for kernel in instantiations {
            questions.ask(&format!("&{kernel}"));
        }
        questions.text += &line_directive(GUESSES_FILE);
        questions
    }

    /// Asks about the kernel whose address is the C++ `expression`.
    pub(crate) fn ask(&mut self, expression: &str) -> usize {
        let _ = writeln!(self.text, "__GPU_KERNEL({}, {expression})", self.count);
        self.count += 1;
        self.count - 1
    }

    /// Asks about a kernel that may not exist.
    pub(crate) fn ask_if_present(&mut self, guess: &Guess) -> usize {
        let opening: String =
            guess.namespaces.iter().flat_map(|n| ["namespace ", n, "{"]).collect();
        let closing = "}".repeat(guess.namespaces.len());
        if let Some(parameters) = &guess.overload {
            let kind = format!("__gpu_overload_{}", self.count);
            let _ = write!(self.text, "{opening} typedef void (*{kind})({parameters}); {closing}");
            let kind = Guess { name: kind, ..guess.clone() }.qualified_name();
            return self.ask(&format!("static_cast<::{kind}>(&::{})", guess.qualified_name()));
        }
        // Qualified lookup follows a using-directive only when the namespace itself lacks the name.
        if guess.namespaces.iter().all(|name| !name.is_empty()) {
            let _ = write!(
                self.text,
                "{opening} namespace __gpu_otherwise {{ __GPU_ABSENT({}) }} \
                 using namespace __gpu_otherwise; {closing}",
                guess.name,
            );
        }
        self.ask(&format!("&::{}", guess.qualified_name()))
    }
}

/// The answer to one question; `None` if there was no such function.
pub(crate) fn answer(listing: &Listing, index: usize) -> Option<Vec<Parameter>> {
    let name = format!("__gpu_signature_{index}");
    let (_, bytes) = listing.variables.iter().find(|(symbol, _)| *symbol == name)?;
    let words = bytes.strip_suffix(&END.to_le_bytes())?.chunks_exact(4);
    words.map(|word| decode(u32::from_le_bytes(word.try_into().ok()?))).collect()
}

pub(crate) fn decode(word: u32) -> Option<Parameter> {
    let scalar = match word as usize & 0xf {
        0 => None,
        code => Some(*SCALARS.get(code - 1)?),
    };
    let kind = match (word >> 4 & 0xf, scalar) {
        (0, Some(scalar)) => ParameterKind::Scalar(scalar),
        (0, None) => ParameterKind::Aggregate,
        (form @ (1 | 2), element) => Parameter::pointer(element, form == 1).kind,
        (3, None) => ParameterKind::Unknown,
        _ => return None,
    };
    Some(Parameter::new(kind, word as usize >> 8))
}

pub(crate) fn encode(parameter: &Parameter) -> u32 {
    let code = |scalar| SCALARS.iter().position(|&known| known == scalar).map_or(0, |at| at + 1);
    let kind = match parameter.kind {
        ParameterKind::Scalar(scalar) => code(scalar),
        ParameterKind::Aggregate => 0,
        ParameterKind::Pointer { element, writable: true, .. } => 0x10 | element.map_or(0, code),
        ParameterKind::Pointer { element, writable: false, .. } => 0x20 | element.map_or(0, code),
        _ => 0x30,
    };
    (parameter.size << 8 | kind) as u32
}
