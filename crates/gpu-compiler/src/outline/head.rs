//! Reads one declaration.

use std::ops::Range;

use super::{Declaration, Kind, Outline, Space};
use crate::lexer::is_identifier;

/// Words whose brackets hold no function's parameters.
const ATTRIBUTES: &[&str] = &[
    "__align__",
    "__asm",
    "__asm__",
    "__attribute__",
    "__cluster_dims__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
    "__typeof__",
    "_Pragma",
    "alignas",
    "asm",
    "decltype",
    "explicit",
    "noexcept",
    "requires",
    "sizeof",
    "throw",
    "typeof",
];
/// Other words that may follow a function's parameters.
const TRAILERS: &[&str] = &["const", "volatile", "override", "final", "try", "__restrict__"];
/// Words that stand where a name could.
const KEYWORDS: &[&str] =
    &["void", "bool", "char", "short", "int", "long", "unsigned", "float", "double", "final"];

/// The declaration that starts `range`. It has at least one token.
pub(super) fn read(outline: &Outline, range: Range<usize>) -> Declaration {
    let mut head = Head { outline, it: Declaration::default(), end: range.end, is_class: false };
    let end = match head.unknown_macro(range.start) {
        Some(end) => (head.it.kind = Kind::Unknown, end).1,
        None => head.scan(range.start),
    };
    Declaration { range: range.start..end.clamp(range.start + 1, range.end), ..head.it }
}

struct Head<'a> {
    outline: &'a Outline,
    it: Declaration,
    /// Where the enclosing scope ends.
    end: usize,
    /// Whether the next braces hold a class's members.
    is_class: bool,
}

impl Head<'_> {
    /// Where an invocation ends that starts at `start`, and that has no semicolon to part it from
    /// the next declaration.
    fn unknown_macro(&self, start: usize) -> Option<usize> {
        let (outline, name) = (self.outline, self.outline.text(start));
        let is_capitals =
            name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase);
        let has_arguments = outline.text(start + 1) == "(";
        let end = if has_arguments { outline.after(start + 1) } else { start + 1 };
        let is_whole = match outline.text(end) {
            "namespace" | "template" | "using" | "" | "}" => true,
            next => has_arguments && is_identifier(next) && !is_trailer(next),
        };
        (is_capitals && is_whole).then_some(end)
    }

    /// Reads from `at` on, and says where the declaration ends.
    fn scan(&mut self, mut at: usize) -> usize {
        let (outline, mut is_const) = (self.outline, false);
        while at < self.end {
            let (word, mut next) = (outline.text(at), outline.after(at));
            match word {
                ";" => break,
                "template" => match outline.list_end(next) {
                    Some(end) => (self.it.template, next) = (Some(next + 1..end), end + 1),
                    None if outline.text(next) != "<" => self.declare(Kind::Instantiation),
                    None => self.it.template = Some(next..next),
                },
                "static_assert" => {
                    self.declare(Kind::Assertion);
                    return self.semicolon(at);
                }
                "using" | "namespace" => return self.alias(at),
                "typedef" => self.declare(Kind::Type),
                "__global__" => self.mark(Space::Kernel),
                "__device__" | "__constant__" | "__managed__" | "__shared__" => {
                    self.mark(Space::Device)
                }
                "__host__" => self.mark(Space::Host),
                "constexpr" | "consteval" => self.it.is_constant = true,
                "const" => is_const = true,
                "*" => is_const = false,
                "enum" => next = self.enumeration(next),
                "struct" | "class" | "union" => next = self.class(next),
                "{" if std::mem::take(&mut self.is_class) => self.it.body = Some(at + 1..next - 1),
                "=" => next = self.initialiser(next),
                "operator" => {
                    let open = (at + 2..self.end).find(|&it| outline.text(it) == "(");
                    return self.function(at, open.unwrap_or(at));
                }
                // As in `void (*name)(int)`.
                "(" if matches!(outline.text(at + 1), "*" | "&") => {
                    let name =
                        (at..next).find(|&it| matches!(outline.text(it + 1), ")" | "[" | "("));
                    self.it.names.extend(name.map(|it| outline.tokens[it].text.clone()));
                }
                _ if ATTRIBUTES.contains(&word) && outline.text(next) == "(" => {
                    next = outline.after(next)
                }
                _ if is_identifier(word) && !KEYWORDS.contains(&word) => {
                    let list = outline.list_end(next);
                    next = list.map_or(next, |end| end + 1);
                    let follower = outline.text(next);
                    let is_call = follower == "(" && !matches!(outline.text(next + 1), "*" | "&");
                    // Other words follow the brackets of a macro, such as `BOUNDS(256) kernel(...)`.
                    let beyond = outline.text(outline.after(next));
                    let is_function = is_call && (!is_identifier(beyond) || is_trailer(beyond));
                    let is_name = matches!(follower, "," | ";" | "[" | "=" | "{" | ":")
                        || ["__attribute__", "__align__", "alignas"].contains(&follower)
                            && outline.text(outline.after(next + 1)) == ";";
                    if is_function || is_name {
                        self.it.is_specialisation |= list.is_some();
                    }
                    if is_function && !self.has_values(next) && self.it.kind != Kind::Type {
                        return self.function(at, next);
                    }
                    self.it.names.extend((is_function || is_name).then(|| word.into()));
                }
                _ => {}
            }
            at = next;
        }
        self.it.is_constant |= is_const;
        at + 1
    }

    fn declare(&mut self, kind: Kind) {
        if self.it.kind == Kind::Variable {
            self.it.kind = kind;
        }
    }

    fn mark(&mut self, space: Space) {
        self.it.space = self.it.space.max(space);
    }

    /// What follows the next semicolon.
    fn semicolon(&self, mut at: usize) -> usize {
        while at < self.end && self.outline.text(at) != ";" {
            at = self.outline.after(at);
        }
        at + 1
    }

    /// Whether the brackets at `open` start with a literal, and so initialise a variable.
    fn has_values(&self, open: usize) -> bool {
        let is_literal = self
            .outline
            .text(open + 1)
            .starts_with(|it: char| it.is_ascii_digit() || "\"-".contains(it));
        is_literal && self.outline.text(self.outline.after(open)) != "{"
    }

    /// Where the comma or the semicolon is that ends the value at `at`.
    fn initialiser(&self, mut at: usize) -> usize {
        while at < self.end && !matches!(self.outline.text(at), "," | ";") {
            at = self.outline.list_end(at).map_or(self.outline.after(at), |end| end + 1);
        }
        at
    }

    /// Reads what starts with `using`, or another name for a namespace.
    fn alias(&mut self, start: usize) -> usize {
        let (outline, end) = (self.outline, self.semicolon(start));
        let name = match (outline.text(start + 1), outline.text(start + 2)) {
            ("namespace", "::") => (self.it.kind = Kind::Directive, start + 3).1,
            ("namespace", _) => (self.it.kind = Kind::Directive, start + 2).1,
            (_, "=" | "[" | "__attribute__") => start + 1,
            _ => end - 2,
        };
        self.declare(Kind::Type);
        self.it.names.push(outline.text(name).into());
        end
    }

    /// Reads from after `struct` to its braces. Where none follow, it reads only the class's name.
    fn class(&mut self, start: usize) -> usize {
        let (outline, mut at, mut name, mut list) = (self.outline, start, None, None);
        loop {
            let word = outline.text(at);
            at = match word {
                "::" | "[" | "final" => outline.after(at),
                _ if ATTRIBUTES.contains(&word) => outline.after(at + 1),
                _ if is_identifier(word) => {
                    // A second word is the name of a variable, unless the first was a macro.
                    if name.is_some()
                        && outline.text(at - 1) != "::"
                        && !matches!(outline.text(at + 1), "{" | ":")
                    {
                        return at;
                    }
                    (name, list) = (Some(word), outline.list_end(at + 1));
                    list.unwrap_or(at) + 1
                }
                "{" | ":" | ";" => break,
                _ => return at,
            };
        }
        self.it.names.extend(name.map(Into::into));
        self.it.is_specialisation |= list.is_some();
        while at < self.end && !matches!(outline.text(at), "{" | ";") {
            at = outline.list_end(at).map_or(outline.after(at), |end| end + 1);
        }
        self.is_class = outline.text(at) == "{";
        // With a name after the braces, it may be a variable on the device.
        if self.it.space == Space::Unmarked || outline.text(outline.after(at)) == ";" {
            self.declare(Kind::Type);
        }
        at
    }

    /// Reads from after `enum` to after its braces, if it has any.
    fn enumeration(&mut self, start: usize) -> usize {
        let outline = self.outline;
        let start = start + usize::from(matches!(outline.text(start), "class" | "struct"));
        let open = (start..self.end).find(|&at| matches!(outline.text(at), "{" | ";" | "(" | "="));
        let Some(open) = open.filter(|&at| outline.text(at) == "{") else { return start };
        let end = outline.after(open);
        // A shift or a comparison in one value must not hide the next names.
        let starts =
            (open..end).filter(|&at| at == open || outline.text(at) == ",").map(|at| at + 1);
        let names = [start].into_iter().chain(starts).map(|at| outline.text(at));
        self.it.names.extend(names.filter(|name| is_identifier(name)).map(Into::into));
        self.declare(Kind::Type);
        end
    }

    /// Reads a function from its `name`, whose parameters are at `open`.
    fn function(&mut self, name: usize, open: usize) -> usize {
        let outline = self.outline;
        let (mut at, mut has_initialisers) = (outline.after(open), false);
        self.it.names = vec![outline.text(name).into()];
        self.it.parameters = open + 1..(at - 1).max(open + 1);
        self.declare(Kind::Function);
        while at < self.end {
            let before = outline.text(at - 1);
            match outline.text(at) {
                ";" => break,
                ":" => has_initialisers = true,
                "{" if !(has_initialisers && (is_identifier(before) || before == ">")) => {
                    self.it.body = Some(at + 1..outline.after(at) - 1);
                    at = outline.after(at);
                    while outline.text(at) == "catch" {
                        at = outline.after(outline.after(at + 1));
                    }
                    return at;
                }
                _ => {}
            }
            at = outline.after(at);
        }
        at + 1
    }
}

fn is_trailer(word: &str) -> bool {
    TRAILERS.contains(&word) || ATTRIBUTES.contains(&word) && word != "__launch_bounds__"
}
