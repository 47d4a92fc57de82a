//! Floating-point constants that are computed from one another.
//!
//! nvcc folds `const float b = -a;` on the host and hands kernels the value. To NVRTC it is a variable
//! whose initialiser must be run, unless both are `constexpr`.

use std::collections::HashMap;

use crate::lexer::is_identifier;
use crate::outline::{Kind, Outline, Rewrite, Space};

/// Makes `constexpr` each such constant, and those that it uses.
pub(crate) fn fold_constants(outline: &Outline, rewrite: &mut Rewrite) {
    // Where the `const` is of each constant that could be `constexpr`.
    let mut keywords = HashMap::new();
    for it in &outline.declarations {
        let keyword = it.range.start + usize::from(outline.text(it.range.start) == "static");
        let head = [0, 1, 3].map(|after| outline.text(keyword + after));
        if (it.kind, it.space, it.class) != (Kind::Variable, Space::Unmarked, None)
            || !matches!(head, ["const", "float" | "double", "="])
            || !rewrite.keeps(keyword)
        {
            continue;
        }
        let words = (keyword + 4..it.range.end).map(|at| outline.text(at));
        let names = words.filter(|word| is_identifier(word) && !["float", "double"].contains(word));
        let Some(used) = names.map(|it| keywords.get(it).copied()).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        for &at in used.iter().chain((!used.is_empty()).then_some(&keyword)) {
            rewrite.replace(at, "constexpr".into());
        }
        keywords.insert(it.name(), keyword);
    }
}
