use std::fmt;

/// Something in a source that compiles, but may not do what its author meant.
///
/// It displays as compilers print theirs: `scale.cu:12: warning: ...`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Warning {
    /// The source or header, as `__FILE__` names it.
    pub file: String,
    /// The line in that file, counted from 1.
    pub line: u32,
    /// What is wrong, and what to do about it.
    pub message: String,
}

impl Warning {
    pub(crate) fn new(file: impl Into<String>, line: u32, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: warning: {}", self.file, self.line, self.message)
    }
}
