//! The C++ names behind symbols.

use cpp_demangle::{DemangleOptions, Symbol};

/// The qualified name, with any template arguments: `ns::scale<float>`.
pub(crate) fn plain(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new().no_return_type().no_params())
}

/// The name that tells overloads apart: `ns::scale(float*, int)`.
pub(crate) fn with_parameters(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new().no_return_type())
}

fn demangle(symbol: &str, options: DemangleOptions) -> String {
    // Without the prefix, a kernel called `f` would pass for the type `float`.
    let parsed = Some(symbol).filter(|s| s.starts_with("_Z")).and_then(|s| Symbol::new(s).ok());
    match parsed.and_then(|parsed| parsed.demangle(&options).ok()) {
        Some(name) => name.replace("(anonymous namespace)::", ""),
        None => symbol.into(),
    }
}

/// Whether two names differ only in spaces and a leading `::`.
pub(crate) fn same(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.trim_start().trim_start_matches("::").chars().filter(|letter| !letter.is_whitespace())
    }
    letters(left).eq(letters(right))
}
