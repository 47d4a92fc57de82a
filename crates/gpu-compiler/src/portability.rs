//! Names the vendor-only constructs behind a failed compilation.

use std::fmt::Write;

use crate::unit::Unit;
use crate::{lexer, ptx};

struct Construct {
    name: &'static str,
    vendor: &'static str,
    /// How the architectures that have it start.
    architectures: &'static [&'static str],
    /// How its words start.
    words: &'static [&'static str],
    /// What a compiler that trips over it says, besides those words.
    symptoms: &'static [&'static str],
}

const NVIDIA: &[&str] = &["sm_", "compute_"];
const CONSTRUCTS: [Construct; 3] = [
    Construct {
        name: "inline PTX",
        vendor: "NVIDIA",
        architectures: NVIDIA,
        words: &["asm", "__asm"],
        symptoms: &["Assembler", "instruction", "constraint", "operand"],
    },
    Construct {
        name: "textures and surfaces",
        vendor: "NVIDIA",
        architectures: NVIDIA,
        words: &[
            "cudaTexture",
            "cudaSurface",
            "tex1D",
            "tex2D",
            "tex3D",
            "surf1D",
            "surf2D",
            "surf3D",
        ],
        symptoms: &[],
    },
    Construct {
        name: "AMD built-ins",
        vendor: "AMD",
        architectures: &["gfx"],
        words: &["__builtin_amdgcn_", "rocwmma", "hipTexture", "hipSurface"],
        symptoms: &[],
    },
];

pub(crate) fn is_nvidia(architecture: &str) -> bool {
    NVIDIA.iter().any(|prefix| architecture.starts_with(prefix))
}

/// A line for each construct that `architecture` lacks and that `log` complains of.
pub(crate) fn notes(unit: &Unit<'_>, architecture: &str, log: &str) -> String {
    let mut notes = String::new();
    for construct in &CONSTRUCTS {
        if construct.architectures.iter().any(|prefix| architecture.starts_with(prefix)) {
            continue;
        }
        // What is left of translated PTX names itself.
        if construct.words.contains(&"asm") && ptx::is_translated(&unit.request) {
            continue;
        }
        let has_symptom = construct.symptoms.iter().any(|symptom| log.contains(symptom));
        let is_blamed = |word: &str| {
            construct.words.iter().any(|prefix| word.starts_with(prefix))
                && (has_symptom || log.contains(word))
        };
        let uses = unit.files.iter().flat_map(|file| {
            let tokens = lexer::lines(&file.text).flatten().filter(|token| is_blamed(token.text));
            tokens.take(64).map(|token| {
                let line = file.text[..token.offset].matches('\n').count() + 1;
                (format!("{}:{line}:", file.name), token.text)
            })
        });
        // Of several uses, prefer one whose line the compiler names.
        if let Some((place, word)) = uses.min_by_key(|(place, _)| !log.contains(place)) {
            let Construct { name, vendor, .. } = construct;
            let _ = writeln!(notes, "{place} only {vendor} targets have {name} (`{word}`)");
        }
    }
    notes
}
