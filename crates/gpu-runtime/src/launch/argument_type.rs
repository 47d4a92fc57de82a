use std::any::TypeId;
use std::fmt;

use gpu_core::{Error, ErrorKind, Parameter, ParameterKind, Result, ScalarType};

/// What a Rust value passes as.
#[derive(Clone, Copy)]
pub enum ArgumentType {
    Value {
        scalar: Option<ScalarType>,
        size: u32,
    },
    Buffer {
        element: Option<ScalarType>,
        writable: bool,
    },
    /// A value of which only the size is known.
    Bytes(u32),
    /// A bare address.
    Address,
    /// A buffer that is declared, but not passed.
    Indirect,
}

/// Optimised, this is a constant.
#[inline(always)]
pub(crate) fn scalar_type<T: 'static>() -> Option<ScalarType> {
    macro_rules! table {
        ($($type:ty => $scalar:ident),*) => {$(
            if TypeId::of::<T>() == TypeId::of::<$type>() {
                return Some(ScalarType::$scalar);
            }
        )*};
    }
    table!(
        bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32,
        i64 => I64, u64 => U64, isize => I64, usize => U64, f32 => F32, f64 => F64,
        half::f16 => F16, half::bf16 => Bf16
    );
    None
}

impl ArgumentType {
    #[inline(always)]
    pub(super) fn value<T: 'static>() -> Self {
        let size = u32::try_from(size_of::<T>()).unwrap_or(u32::MAX);
        Self::Value { scalar: scalar_type::<T>(), size }
    }

    #[inline(always)]
    pub(super) fn buffer<T: 'static>(writable: bool) -> Self {
        Self::Buffer { element: scalar_type::<T>(), writable }
    }

    /// Whether the kernel has a parameter for it.
    #[inline(always)]
    pub(crate) fn is_passed(self) -> bool {
        !matches!(self, Self::Indirect)
    }

    /// How many bytes the kernel is given for it.
    #[inline(always)]
    pub(super) fn size(self) -> usize {
        match self {
            Self::Value { size, .. } | Self::Bytes(size) => size as usize,
            Self::Buffer { .. } | Self::Address => size_of::<u64>(),
            Self::Indirect => 0,
        }
    }

    fn fits(self, parameter: Parameter) -> bool {
        match (self, parameter.kind) {
            (Self::Value { scalar, .. }, ParameterKind::Scalar(expected)) => {
                scalar == Some(expected)
            }
            (Self::Value { size, .. }, ParameterKind::Aggregate | ParameterKind::Unknown) => {
                size as usize == parameter.size
            }
            (
                Self::Buffer { element, writable },
                ParameterKind::Pointer { element: expected, writable: writes, .. },
            ) => {
                let same = match (element, expected) {
                    // `bool` is not `Pod`, so buffers of it are bytes.
                    (Some(ScalarType::U8), Some(ScalarType::Bool)) => true,
                    (Some(element), Some(expected)) => element == expected,
                    _ => true,
                };
                same && (writable || !writes)
            }
            (Self::Bytes(size), _) => size as usize == parameter.size,
            (Self::Address, ParameterKind::Pointer { .. }) => true,
            (Self::Buffer { .. } | Self::Address, ParameterKind::Unknown) => parameter.size == 8,
            _ => false,
        }
    }

    /// Checks it as the argument of `kernel` that messages call `which`.
    pub(crate) fn check(
        self,
        kernel: &str,
        which: impl fmt::Display,
        parameter: Parameter,
    ) -> Result<()> {
        if self.fits(parameter) {
            return Ok(());
        }
        let hint = match self {
            Self::Buffer { element, writable: false }
                if (Self::Buffer { element, writable: true }).fits(parameter) =>
            {
                ". Pass it as `&mut`, or make the parameter const"
            }
            _ => "",
        };
        let message =
            format!("argument {which} of `{kernel}`: expected {parameter}, given {self}{hint}");
        Err(Error::new(ErrorKind::ArgumentMismatch, message))
    }
}

/// A hash of a list of types, by which a kernel knows a list that it has checked before. For a tuple
/// it is a constant once optimised.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprint(pub(super) u64);

impl Default for Fingerprint {
    #[inline(always)]
    fn default() -> Self {
        Self(Self::ODD)
    }
}

impl Fingerprint {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

    /// Each step can be undone, so lists that differ in one place never have the same.
    #[inline(always)]
    pub(super) fn push(&mut self, next: ArgumentType) {
        let number = |scalar: Option<ScalarType>| scalar.map_or(0, |it| it as u64 + 1) << 8;
        let code = match next {
            ArgumentType::Value { scalar, size } => u64::from(size) << 32 | number(scalar) | 1,
            ArgumentType::Buffer { element, writable } => number(element) | 2 | u64::from(writable),
            ArgumentType::Address => 4,
            ArgumentType::Indirect => 5,
            ArgumentType::Bytes(size) => u64::from(size) << 32 | 6,
        };
        self.0 = (self.0 ^ code).wrapping_mul(Self::ODD).rotate_left(29);
    }
}

/// Fails, with the reason, unless each of `types` fits its parameter.
pub(super) fn check_all(
    kernel: &str,
    parameters: &[Parameter],
    types: &[ArgumentType],
) -> Result<()> {
    let given = || types.iter();
    if types.len() != parameters.len() {
        let message = format!(
            "`{kernel}` takes {} arguments ({}), but was given {} ({})",
            parameters.len(),
            list(parameters.iter()),
            types.len(),
            list(given()),
        );
        return Err(Error::new(ErrorKind::ArgumentMismatch, message));
    }
    given()
        .zip(parameters)
        .enumerate()
        .try_for_each(|(index, (given, &parameter))| given.check(kernel, index + 1, parameter))
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Value { scalar, size } => match scalar {
                Some(scalar) => write!(f, "{scalar}"),
                None => write!(f, "struct of {size} bytes"),
            },
            Self::Buffer { element, writable } => {
                let element = element.map_or("_".into(), |it| it.to_string());
                write!(f, "&{}[{element}]", if writable { "mut " } else { "" })
            }
            Self::Bytes(size) => write!(f, "{size} bytes"),
            Self::Address => f.write_str("an address"),
            Self::Indirect => f.write_str("nothing"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lists_all_have_fingerprints_of_their_own() {
        let buffers = [false, true].map(|it| {
            use ArgumentType as T;
            [T::buffer::<f32>(it), T::buffer::<i32>(it), T::buffer::<[u8; 4]>(it)]
        });
        let values = [
            ArgumentType::value::<bool>(),
            ArgumentType::value::<f32>(),
            ArgumentType::value::<[u8; 4]>(),
            ArgumentType::value::<[u8; 8]>(),
            ArgumentType::Bytes(4),
            ArgumentType::Address,
        ];
        let types = [buffers.as_flattened(), &values].concat();
        let (mut lists, mut seen) =
            (vec![Fingerprint::default()], std::collections::HashSet::new());
        for _ in 0..=4 {
            assert!(lists.iter().all(|list| list.0 != 0 && seen.insert(list.0)));
            let longer = |mut list: Fingerprint, next| (list.push(next), list).1;
            lists =
                lists.iter().flat_map(|&it| types.iter().map(move |&t| longer(it, t))).collect();
        }
    }
}
