use std::fmt;

/// A number type that kernels and Rust share. It displays as Rust writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ScalarType {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

impl ScalarType {
    /// Its size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a kernel's parameter is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParameterKind {
    /// A number.
    Scalar(ScalarType),
    /// A pointer. [`Parameter::pointer`] makes one.
    #[non_exhaustive]
    Pointer {
        /// What it points to; `None` for `void`, `char`, structs, vector types and pointers.
        element: Option<ScalarType>,
        /// Whether what it points to is not `const`.
        writable: bool,
    },
    /// A struct, a vector type or an enum, passed by value.
    Aggregate,
    /// Only the size is known.
    Unknown,
}

/// One parameter of a kernel. It displays as Rust would write it, such as `*const f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Parameter {
    /// What it is.
    pub kind: ParameterKind,
    /// Its size in bytes.
    pub size: usize,
}

impl Parameter {
    /// A parameter of `size` bytes.
    pub const fn new(kind: ParameterKind, size: usize) -> Self {
        Self { kind, size }
    }

    /// A number.
    pub const fn scalar(scalar: ScalarType) -> Self {
        Self::new(ParameterKind::Scalar(scalar), scalar.size())
    }

    /// A pointer.
    pub const fn pointer(element: Option<ScalarType>, writable: bool) -> Self {
        Self::new(ParameterKind::Pointer { element, writable }, 8)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ParameterKind::Scalar(scalar) => write!(f, "{scalar}"),
            ParameterKind::Pointer { element, writable } => {
                f.write_str(if writable { "*mut " } else { "*const " })?;
                match element {
                    Some(element) => write!(f, "{element}"),
                    None => f.write_str("_"),
                }
            }
            ParameterKind::Aggregate => write!(f, "struct of {} bytes", self.size),
            ParameterKind::Unknown => write!(f, "{} bytes", self.size),
        }
    }
}
