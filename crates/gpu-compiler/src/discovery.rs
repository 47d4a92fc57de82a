//! Names a source's kernels before it is compiled, so that one compilation can also give their signatures.
//!
//! The compiled code has the last word. A kernel that is not there after all costs nothing, and one that
//! was missed costs a second compilation.

use std::collections::HashMap;

use crate::outline::{Declaration, Kind, Outline, Rewrite};
use crate::preprocessor::spelling;

/// A kernel that the source seems to have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Guess {
    /// The namespaces around it, outermost first. An unnamed one is empty.
    pub(crate) namespaces: Vec<String>,
    pub(crate) name: String,
    /// Its parameters, if another function has the same name.
    pub(crate) overload: Option<String>,
}

impl Guess {
    pub(crate) fn qualified_name(&self) -> String {
        let named = self.namespaces.iter().filter(|name| !name.is_empty());
        named.chain([&self.name]).map(String::as_str).collect::<Vec<_>>().join("::")
    }
}

/// The kernels that `rewrite` keeps, apart from templates. An overloaded one is left to the compiler,
/// unless it is private to the file: the CPU's compiler drops those that nothing names.
pub(crate) fn guess_kernels(outline: &Outline, rewrite: &Rewrite) -> Vec<Guess> {
    let functions = || {
        let all = outline.declarations.iter().filter(|it| rewrite.keeps(it.range.start));
        let all = all.filter(|it| !outline.tokens[it.range.start].is_doubtful);
        all.filter(|it| it.kind == Kind::Function && it.body.is_some() && it.class.is_none())
    };
    let mut counts = HashMap::<_, usize>::new();
    functions().for_each(|it| *counts.entry(it.qualified(it.name())).or_default() += 1);
    let kernels = functions().filter(|it| it.defines_kernel() && it.template.is_none());
    let is_overloaded = |it: &Declaration| counts[&it.qualified(it.name())] > 1;
    let is_private = |it: &Declaration| {
        (it.range.start..it.parameters.start).any(|at| outline.text(at) == "static")
            || it.namespaces.iter().any(|name| name.is_empty())
    };
    let guess = |it: &Declaration| Guess {
        namespaces: it.namespaces.iter().map(ToString::to_string).collect(),
        name: it.name().into(),
        overload: is_overloaded(it).then(|| parameters(outline, it)),
    };
    kernels.filter(|it| !is_overloaded(it) || is_private(it)).map(guess).collect()
}

/// The parameters of `function`, without their default values.
fn parameters(outline: &Outline, function: &Declaration) -> String {
    let parts = outline.split(function.parameters.clone()).into_iter().map(|part| {
        let end = part.clone().find(|&at| outline.text(at) == "=").unwrap_or(part.end);
        spelling(&outline.tokens[part.start..end])
    });
    parts.collect::<Vec<_>>().join(", ")
}
