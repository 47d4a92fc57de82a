//! Takes the host's code out of a kernel file, since our compilers know only the device's.
//!
//! Keywords do not settle what is the host's: a function with no annotation may be a kernel's helper
//! in our dialect, and types and constants have none. So we look for *signs* of the host (`signs.rs`),
//! such as a launch or a call of the CUDA runtime. A source with none reaches the compiler as it is.
//! Of any other, only what its kernels and device variables *reach* is kept (`reach.rs`).
//!
//! Then the headers that only the host needs are left out (`headers.rs`), and the template kernels
//! that the host's code would have instantiated are found (`templates.rs`).

mod constants;
mod headers;
mod reach;
mod signs;
mod templates;

use std::collections::{HashMap, HashSet};

pub(crate) use self::constants::fold_constants;
pub(crate) use self::headers::{Inclusion, inclusion, substitute, telltales};
pub(crate) use self::reach::without_host_code;
use self::signs::Sign;
pub(crate) use self::templates::instances;
use crate::outline::{Declaration, Kind, Outline};

/// An outline's declarations by name, with their signs.
pub(crate) struct Index<'a> {
    outline: &'a Outline,
    /// Those in namespaces. A member is found through its class.
    by_name: HashMap<&'a str, Vec<usize>>,
    /// For each declaration, its members.
    members: Vec<Vec<usize>>,
    namespaces: HashSet<&'a str>,
    signs: Vec<Sign>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(outline: &'a Outline) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        let mut members = vec![Vec::new(); outline.declarations.len()];
        for (at, declaration) in outline.declarations.iter().enumerate() {
            match declaration.class {
                Some(class) => members[class].push(at),
                None if declaration.kind == Kind::Directive => {}
                None => declaration
                    .names
                    .iter()
                    .for_each(|it| by_name.entry(&**it).or_default().push(at)),
            }
        }
        let namespaces = outline.namespaces.iter().map(|name| &**name).collect();
        let index = Self { outline, by_name, members, namespaces, signs: Vec::new() };
        Self { signs: signs::find(&index), ..index }
    }

    fn called(&self, name: &str) -> impl Iterator<Item = (usize, &'a Declaration)> + use<'_, 'a> {
        let found = self.by_name.get(name).into_iter().flatten();
        found.map(|&at| (at, &self.outline.declarations[at]))
    }

    pub(crate) fn declares(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.namespaces.contains(name)
    }

    /// Whether a declaration has no sign of the host.
    fn is_clean(&self, at: usize) -> bool {
        self.signs[at] == Sign::None
    }

    /// A declaration's tokens, without those of its members.
    fn own_tokens(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let Declaration { range, body, .. } = &self.outline.declarations[at];
        let gap =
            body.clone().filter(|_| !self.members[at].is_empty()).unwrap_or(range.end..range.end);
        (range.start..gap.start).chain(gap.end..range.end)
    }

    /// Whether the word at `at` follows `.` or `->`.
    fn is_member(&self, at: usize) -> bool {
        self.outline.text(at.wrapping_sub(1)) == "." || at > 1 && self.outline.has_at(at - 2, "->")
    }

    /// Whether the word at `at` is called.
    fn is_call(&self, at: usize) -> bool {
        self.outline.text(self.outline.list_end(at + 1).unwrap_or(at) + 1) == "("
    }

    /// Whether the word at `at` stands as a type would.
    fn is_type(&self, at: usize) -> bool {
        let next = self.outline.text(at + 1);
        !self.is_member(at)
            && (crate::lexer::is_identifier(next)
                || matches!(next, "::" | "*" | "&" | "{" | "(")
                || self.outline.list_end(at + 1).is_some())
    }

    /// Whether `<<<` starts at `at`.
    fn is_launch(&self, at: usize) -> bool {
        (at..at + 3).all(|at| self.outline.text(at) == "<")
            && self.outline.text(at.wrapping_sub(1)) != "operator"
    }
}
