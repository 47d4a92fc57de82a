//! Splits a template into its instructions, and those into their parts.

use super::types::Type;
use crate::lexer;

pub(super) enum Item<'a> {
    Open,
    Close,
    Instruction(Instruction<'a>),
}

/// An instruction, or a directive such as `.reg`.
#[derive(Clone)]
pub(super) struct Instruction<'a> {
    /// What follows `@`.
    pub(super) guard: Option<&'a str>,
    /// The opcode with all its suffixes, as it is written.
    pub(super) mnemonic: &'a str,
    pub(super) opcode: &'a str,
    /// The suffixes that are not types, and that have not been taken.
    pub(super) modifiers: Vec<&'a str>,
    pub(super) types: Vec<Type>,
    pub(super) operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    fn new(text: &'a str) -> Self {
        let (guard, text) = match text.strip_prefix('@').map(str::trim_start) {
            Some(rest) => {
                let (guard, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                (Some(guard), rest.trim_start())
            }
            None => (None, text),
        };
        let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "_.:".contains(letter);
        let mut rest = text.trim_start_matches(is_in_word);
        // A space may come before a suffix, as in `.reg .b32`.
        while rest.trim_start().starts_with('.') {
            rest = rest.trim_start().trim_start_matches(is_in_word);
        }
        let mnemonic = &text[..text.len() - rest.len()];
        let mut words = mnemonic.split('.').map(str::trim).filter(|word| !word.is_empty());
        let opcode = words.next().unwrap_or_default();
        let types = words.clone().filter_map(Type::named).collect();
        let modifiers = words.filter(|word| Type::named(word).is_none()).collect();
        Self { guard, mnemonic, opcode, modifiers, types, operands: list(rest) }
    }

    /// Removes the modifiers that are among the words of `choices`, and gives the first.
    pub(super) fn take(&mut self, choices: &str) -> Option<&'a str> {
        let is_chosen = |modifier: &&str| choices.split(' ').any(|choice| choice == *modifier);
        let first = self.modifiers.iter().copied().find(is_chosen);
        self.modifiers.retain(|modifier| !is_chosen(modifier));
        first
    }

    /// The opcode and the modifiers that are left, such as `mul.lo`.
    pub(super) fn name(&self) -> String {
        [&[self.opcode], &*self.modifiers].concat().join(".")
    }
}

/// `template` without comments, and with the escapes of `asm` undone.
pub(super) fn plain(template: &str) -> String {
    let (mut text, mut end) = (String::new(), 0);
    for token in lexer::lines(template).flatten() {
        text.extend((token.offset > end).then_some(' '));
        text += token.text;
        end = token.end();
    }
    text.replace("%%", "%")
}

/// The items of a [`plain`] template.
pub(super) fn items(mut text: &str) -> impl Iterator<Item = Item<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches([' ', ';']);
        let (item, rest) = match text.chars().next()? {
            '{' => (Item::Open, &text[1..]),
            '}' => (Item::Close, &text[1..]),
            _ => {
                let (instruction, rest) = text.split_once(';').unwrap_or((text, ""));
                (Item::Instruction(Instruction::new(instruction)), rest)
            }
        };
        text = rest;
        Some(item)
    })
}

/// The parts of `text` between the commas that are in no brackets.
pub(super) fn list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_comma = |letter: char| {
        depth += i32::from("([{".contains(letter)) - i32::from(")]}".contains(letter));
        depth == 0 && letter == ','
    };
    text.split(is_comma).map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// Whether `template` is PTX, rather than assembly for AMD or the host, or a symbol's name.
///
/// Its first instruction tells. Nearly all of PTX's have a suffix, and of the others' only AArch64's
/// branches do.
pub(super) fn is_ptx(template: &str) -> bool {
    let text = plain(template);
    let is_label = |word: &&str| word.ends_with(':');
    let first = text.split([' ', '{', '}']).find(|word| !word.is_empty() && !is_label(word));
    let first = first.unwrap_or_default();
    let (opcode, rest) =
        first.split_at(first.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(first.len()));
    text.contains(';')
        && match opcode {
            "" => ["@", ".reg", ".pragma", ".shared"].iter().any(|start| rest.starts_with(start)),
            "trap" | "exit" | "brkpt" | "bra" | "pmevent" => true,
            "b" | "bc" => false,
            _ => rest.starts_with('.') && !rest.ends_with(':'),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_is_told_from_other_assembly() {
        for ptx in [
            "mov.u32 %0, %%laneid;",
            "// why\n{\n\t.reg .pred p;}",
            "{.reg.b32 t;}",
            "@p st.u8 [%0], 1;",
            "trap;",
            "AGAIN: \n mbarrier.try_wait.b64 p, [%0], %1;",
        ] {
            assert!(is_ptx(ptx), "{ptx}");
        }
        for other in [
            "",
            "llvm.amdgcn.raw.buffer.load.f32",
            "v_add_f32 %0, %1, %2 ; sums a.b",
            "; a.marker",
            "s_waitcnt lgkmcnt(0);",
            ".pushsection .data; .quad 1; .popsection",
            "lock; addl %1, %0;",
            "b.eq 1f; nop; 1:",
            "add v0.4s, v1.4s, v2.4s;",
        ] {
            assert!(!is_ptx(other), "{other}");
        }
    }
}
