//! PTX's types.

use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Predicate,
    /// PTX's untyped bits act as these do.
    Unsigned,
    Signed,
    Float,
    Bfloat,
}

/// It is displayed as the C++ type of one element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Type {
    pub(super) kind: Kind,
    /// Of one element.
    pub(super) bits: u32,
    /// Whether it is two elements of 16 bits, such as `f16x2`.
    pub(super) is_pair: bool,
}

pub(super) const PREDICATE: Type = Type::new(Kind::Predicate, 1);
pub(super) const U32: Type = Type::unsigned(32);
pub(super) const U64: Type = Type::unsigned(64);
pub(super) const S32: Type = Type::new(Kind::Signed, 32);
pub(super) const F32: Type = Type::new(Kind::Float, 32);
pub(super) const F64: Type = Type::new(Kind::Float, 64);

impl Type {
    const fn new(kind: Kind, bits: u32) -> Self {
        Self { kind, bits, is_pair: false }
    }

    pub(super) const fn unsigned(bits: u32) -> Self {
        Self::new(Kind::Unsigned, bits)
    }

    /// The type that a suffix names, if it is one that we have.
    pub(super) fn named(suffix: &str) -> Option<Self> {
        let (element, is_pair) = suffix
            .strip_suffix("16x2")
            .map_or((suffix, false), |start| (&suffix[..start.len() + 2], true));
        let (letters, digits) = element.split_at(element.find(char::is_numeric).unwrap_or(0));
        let kind = match (letters, digits) {
            ("", "pred") => return Some(PREDICATE),
            ("b" | "u", "8" | "16" | "32" | "64") => Kind::Unsigned,
            ("s", "8" | "16" | "32" | "64") => Kind::Signed,
            ("f", "16" | "32" | "64") => Kind::Float,
            ("bf", "16") => Kind::Bfloat,
            _ => return None,
        };
        Some(Self { kind, bits: digits.parse().ok()?, is_pair })
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::Bfloat)
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Unsigned | Kind::Signed)
    }

    pub(super) fn element(self) -> Self {
        Self { is_pair: false, ..self }
    }

    /// The type of a register that holds it.
    pub(super) fn register(self) -> Self {
        if self == PREDICATE { self } else { Self::unsigned(self.bits << u32::from(self.is_pair)) }
    }

    /// The type in which a value of it is moved unchanged. Only a signed one spreads in a wider register.
    pub(super) fn moved(self) -> Self {
        if self.is_pair { self.register() } else { self }
    }
}

impl Display for Type {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let letters = match self.kind {
            Kind::Predicate => return formatter.write_str("bool"),
            Kind::Unsigned => "u",
            Kind::Signed => "s",
            Kind::Float => "f",
            Kind::Bfloat => "bf",
        };
        write!(formatter, "__ptx_{letters}{}", self.bits)
    }
}
