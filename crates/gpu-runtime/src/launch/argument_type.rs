use std::any::TypeId;
use std::fmt;

use gpu_core::{Error, ErrorKind, Parameter, ParameterKind, Result, ScalarType};

/// What a Rust value passes as. The element is a function because types cannot be compared in a
/// constant; it is called only when a list is checked.
#[derive(Clone, Copy)]
pub enum ArgumentType {
    Value {
        scalar: fn() -> Option<ScalarType>,
        size: usize,
    },
    Buffer {
        element: fn() -> Option<ScalarType>,
        writable: bool,
    },
    /// A bare address.
    Address,
    /// A buffer that is declared, but not passed.
    Indirect,
}

pub(crate) fn scalar_type<T: 'static>() -> Option<ScalarType> {
    macro_rules! table {
        ($($type:ty => $scalar:ident),*) => { [$((TypeId::of::<$type>(), ScalarType::$scalar)),*] };
    }
    let table = table!(
        bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32,
        i64 => I64, u64 => U64, isize => I64, usize => U64, f32 => F32, f64 => F64,
        half::f16 => F16, half::bf16 => Bf16
    );
    table.into_iter().find(|(id, _)| *id == TypeId::of::<T>()).map(|(_, scalar)| scalar)
}

impl ArgumentType {
    pub(super) const fn value<T: 'static>() -> Self {
        Self::Value { scalar: scalar_type::<T>, size: size_of::<T>() }
    }

    pub(super) const fn buffer<T: 'static>(writable: bool) -> Self {
        Self::Buffer { element: scalar_type::<T>, writable }
    }

    fn fits(self, parameter: Parameter) -> bool {
        match (self, parameter.kind) {
            (Self::Value { scalar, .. }, ParameterKind::Scalar(expected)) => {
                scalar() == Some(expected)
            }
            (Self::Value { size, .. }, ParameterKind::Aggregate | ParameterKind::Unknown) => {
                size == parameter.size
            }
            (
                Self::Buffer { element, writable },
                ParameterKind::Pointer { element: expected, writable: writes, .. },
            ) => {
                let same = match (element(), expected) {
                    // `bool` is not `Pod`, so buffers of it are bytes.
                    (Some(ScalarType::U8), Some(ScalarType::Bool)) => true,
                    (Some(element), Some(expected)) => element == expected,
                    _ => true,
                };
                same && (writable || !writes)
            }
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

#[cold]
pub(super) fn check_all(
    kernel: &str,
    parameters: &[Parameter],
    types: &[ArgumentType],
) -> Result<()> {
    let given = || types.iter().filter(|it| !matches!(it, ArgumentType::Indirect));
    if given().count() != parameters.len() {
        let message = format!(
            "`{kernel}` takes {} arguments ({}), but was given {} ({})",
            parameters.len(),
            list(parameters.iter()),
            given().count(),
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
            Self::Value { scalar, size } => match scalar() {
                Some(scalar) => write!(f, "{scalar}"),
                None => write!(f, "struct of {size} bytes"),
            },
            Self::Buffer { element, writable } => {
                let element = element().map_or("_".into(), |it| it.to_string());
                write!(f, "&{}[{element}]", if writable { "mut " } else { "" })
            }
            Self::Address => f.write_str("an address"),
            Self::Indirect => f.write_str("nothing"),
        }
    }
}
