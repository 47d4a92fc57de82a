//! Which declarations the device's code needs.
//!
//! It goes by names alone, so it keeps every overload that a device could call. At worst it keeps too
//! much, or the compiler misses a name and says so.

use std::collections::HashSet;

use super::Index;
use super::signs::{DEVICE_NAMESPACES, Sign};
use crate::outline::{Declaration, Kind, Rewrite, Space};

/// Names that the language looks up by itself.
const IMPLICIT: [&str; 4] = ["operator", "begin", "end", "get"];

/// How a word is used.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Any,
    Call,
    Type,
}

/// What drops the host's code, or `None` if there is no sign of any.
///
/// `wanted` are words that code after the source uses. With `has_library`, the compiler has the host's
/// C++ library.
pub(crate) fn without_host_code(
    index: &Index<'_>,
    wanted: &HashSet<&str>,
    has_library: bool,
) -> Option<Rewrite> {
    let (signs, declarations) = (&index.signs, &index.outline.declarations);
    let search = |is_lenient| {
        let (kept, seen, pending) = (vec![false; signs.len()], HashSet::new(), Vec::new());
        Search { index, has_library, is_lenient, kept, seen, pending }.run(wanted)
    };
    // What a kernel might reach may be of our dialect, and compile as it is.
    let reachable = search(true);
    let is_hosts = |at: usize| match declarations[at].space {
        Space::Device | Space::Kernel => false,
        _ if signs[at] == Sign::Certain => true,
        space => !reachable[at] && (space == Space::Host || signs[at] == Sign::Library),
    };
    (0..signs.len()).any(is_hosts).then_some(())?;
    let (kept, mut rewrite) = (search(false), Rewrite::new(index.outline));
    for (at, declaration) in declarations.iter().enumerate() {
        if !kept[at] && declaration.class.is_none_or(|class| kept[class]) {
            rewrite.drop(declaration.range.clone());
        }
    }
    Some(rewrite)
}

struct Search<'a> {
    index: &'a Index<'a>,
    has_library: bool,
    /// Whether to keep all that is named, whatever its signs.
    is_lenient: bool,
    kept: Vec<bool>,
    seen: HashSet<(&'a str, Use)>,
    /// Kept, and not yet read.
    pending: Vec<usize>,
}

impl<'a> Search<'a> {
    fn run(mut self, wanted: &HashSet<&'a str>) -> Vec<bool> {
        let (index, outline) = (self.index, self.index.outline);
        let outermost =
            || outline.declarations.iter().enumerate().filter(|(_, it)| it.class.is_none());
        for (at, declaration) in outermost() {
            if self.is_root(at, declaration) {
                self.keep(at);
            }
        }
        wanted.iter().copied().chain(IMPLICIT).for_each(|word| self.note(word, Use::Any));
        while let Some(at) = self.pending.pop() {
            for token in index.own_tokens(at).filter(|&it| index.declares(outline.text(it))) {
                let is_its_name = token + 2 == outline.declarations[at].parameters.start;
                let is_call = index.is_call(token) && !index.is_member(token) && !is_its_name;
                for (way, holds) in
                    [(Use::Any, true), (Use::Call, is_call), (Use::Type, index.is_type(token))]
                {
                    if holds {
                        self.note(outline.text(token), way);
                    }
                }
            }
            let members = || index.members[at].iter().map(|&at| &outline.declarations[at]);
            let hosts = members().filter(|it| it.kind == Kind::Function && !is_for_the_device(it));
            let hosts = hosts.map(Declaration::name).collect();
            for &member in &index.members[at] {
                if self.is_lenient || self.stays_in_its_class(member, &hosts) {
                    self.keep(member);
                }
            }
        }
        let lost = outermost().filter(|(at, _)| !self.kept[*at]).flat_map(|(_, it)| &it.names);
        let lost: HashSet<_> = lost.map(|name| &**name).collect();
        for (at, _) in outermost().filter(|(_, it)| it.kind == Kind::Assertion) {
            self.kept[at] = index.is_clean(at)
                && !index.own_tokens(at).any(|it| lost.contains(outline.text(it)));
        }
        self.kept
    }

    fn keep(&mut self, at: usize) {
        if !std::mem::replace(&mut self.kept[at], true) {
            self.pending.push(at);
        }
    }

    fn is_root(&self, at: usize, declaration: &Declaration) -> bool {
        let (index, name) = (self.index, declaration.name());
        let template = || {
            index
                .called(name)
                .map(|(_, it)| it)
                .find(|it| it.template.is_some() && !it.is_specialisation)
        };
        match declaration.kind {
            Kind::Function if declaration.space == Space::Kernel => {
                index.is_clean(at) || !declaration.is_specialisation
            }
            _ if !index.is_clean(at) => false,
            Kind::Instantiation => {
                declaration.space == Space::Kernel
                    || template().is_some_and(|it| it.space == Space::Kernel)
            }
            Kind::Variable => declaration.space == Space::Device,
            Kind::Directive => DEVICE_NAMESPACES.contains(&name) || index.declares(name),
            // A library's template finds it.
            Kind::Type => declaration.is_specialisation && template().is_none(),
            _ => false,
        }
    }

    /// Keeps what `word` may stand for, when it is used in that way.
    fn note(&mut self, word: &'a str, way: Use) {
        let index = self.index;
        if !self.seen.insert((word, way)) {
            return;
        }
        let has_clean = index.called(word).any(|(at, it)| index.is_clean(at) && it.body.is_some());
        let has_marked = index.called(word).any(|(_, it)| is_for_the_device(it));
        let is_needed = |&(at, it): &(usize, &Declaration)| match it.kind {
            _ if self.is_lenient => true,
            // An overload or a specialisation for one of the host's types.
            Kind::Function | Kind::Type
                if !index.is_clean(at) && (has_clean || word == "operator") =>
            {
                false
            }
            Kind::Function if is_for_the_device(it) => true,
            Kind::Function => {
                let can_compile =
                    index.is_clean(at) || index.signs[at] == Sign::Library && self.has_library;
                way == Use::Call
                    && !has_marked
                    && can_compile
                    && it.space == Space::Unmarked
                    && word != "operator"
            }
            // If a kernel does use such a type, the error should name its header.
            Kind::Type => index.is_clean(at) || way == Use::Type,
            Kind::Variable => it.space == Space::Device || it.is_constant && index.is_clean(at),
            _ => false,
        };
        let needed: Vec<_> = index.called(word).filter(is_needed).collect();
        needed.into_iter().for_each(|(at, _)| self.keep(at));
    }

    /// Whether a member of a class that is kept stays too. Whatever affects the layout does. `hosts` names
    /// the class's functions that are not marked for the device.
    fn stays_in_its_class(&self, at: usize, hosts: &HashSet<&str>) -> bool {
        let (index, outline) = (self.index, self.index.outline);
        let (member, is_clean) = (&outline.declarations[at], index.is_clean(at));
        let has = |word| member.range.clone().any(|it| outline.text(it) == word);
        match member.kind {
            Kind::Function
                if has("virtual") || member.body.is_none() && (has("default") || has("delete")) =>
            {
                true
            }
            Kind::Function if is_for_the_device(member) => index.signs[at] != Sign::Certain,
            // Without a constructor or an operator, a kernel could compile and mean something else.
            Kind::Function => {
                let class = member.class.map(|class| outline.declarations[class].name());
                let is_special = member.name() == "operator" || Some(member.name()) == class;
                let calls_the_host = |it: usize| {
                    let word = outline.text(it);
                    let is_dropped = || {
                        index.called(word).next().is_some_and(|(_, it)| {
                            it.kind == Kind::Function && !is_for_the_device(it)
                        })
                    };
                    word != member.name()
                        && index.is_call(it)
                        && (hosts.contains(word) || is_dropped())
                };
                is_clean
                    && is_special
                    && member.body.is_some()
                    && member.space == Space::Unmarked
                    && !member.range.clone().any(calls_the_host)
            }
            Kind::Variable => is_clean || !has("static"),
            Kind::Type => is_clean || member.body.is_some(),
            _ => is_clean && member.kind != Kind::Unknown,
        }
    }
}

fn is_for_the_device(declaration: &Declaration) -> bool {
    declaration.space >= Space::Device || declaration.is_constant
}
