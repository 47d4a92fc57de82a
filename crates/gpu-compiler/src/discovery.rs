//! Names a source's kernels before it is compiled, so that one compilation can also give their signatures.
//!
//! The compiled code has the last word. A kernel that is not there after all costs nothing, and one that
//! was missed costs a second compilation.

use std::collections::HashMap;

use crate::outline::{Kind, Outline, Rewrite};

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

/// The kernels that `rewrite` keeps, apart from templates and overloads, which a name does not single out.
pub(crate) fn guess_kernels(outline: &Outline, rewrite: &Rewrite) -> Vec<Guess> {
    let functions = || {
        let all = outline.declarations.iter().filter(|it| rewrite.keeps(it.range.start));
        let all = all.filter(|it| !outline.tokens[it.range.start].is_doubtful);
        all.filter(|it| it.kind == Kind::Function && it.body.is_some() && it.class.is_none())
    };
    let mut counts = HashMap::<_, usize>::new();
    functions().for_each(|it| *counts.entry(it.qualified(it.name())).or_default() += 1);
    let kernels = functions().filter(|it| it.defines_kernel() && it.template.is_none());
    let single = kernels.filter(|it| counts[&it.qualified(it.name())] == 1);
    let namespaces = |all: &[std::sync::Arc<str>]| all.iter().map(ToString::to_string).collect();
    single
        .map(|it| Guess { namespaces: namespaces(&it.namespaces), name: it.name().into() })
        .collect()
}
