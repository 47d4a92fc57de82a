//! cudarc's errors are bare codes. Ours have the code in the same place, and the cause beside it.

use gpu_runtime::{Error, ErrorKind};

/// This is not `From`. Callers' closures that use `?` can have their error type inferred only while
/// nothing converts to it.
pub(crate) trait HasCode {
    fn of(cause: Error) -> Self;
}

pub(crate) trait Coded<T> {
    /// Gives a failure its code.
    fn coded<E: HasCode>(self) -> Result<T, E>;
}

impl<T> Coded<T> for Result<T, Error> {
    #[inline]
    fn coded<E: HasCode>(self) -> Result<T, E> {
        self.map_err(E::of)
    }
}

/// Declares an error whose code is one of `$codes`, by the kind of its cause.
macro_rules! error {
    ($name:ident($codes:ty) { $($kinds:pat => $code:ident,)* }) => {
        /// A code in `.0`, as cudarc's has, and the cause. Errors with the same code are equal.
        #[derive(Clone)]
        pub struct $name(pub $codes, pub(crate) gpu_runtime::Error);

        impl $name {
            /// The cause, as gpu-runtime gave it. cudarc has no such method.
            pub fn runtime_error(&self) -> &gpu_runtime::Error {
                &self.1
            }
        }

        impl $crate::error::HasCode for $name {
            fn of(cause: gpu_runtime::Error) -> Self {
                use gpu_runtime::ErrorKind::*;
                Self(match cause.kind() { $($kinds => <$codes>::$code,)* }, cause)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl Eq for $name {}

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{:?}: {}", self.0, self.1)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }

        impl std::error::Error for $name {}
    };
}

/// Declares enums under NVIDIA's names, and a test that their values are those of the real cudarc.
macro_rules! enums {
    ($library:ident; $($name:ident $(or $alias:ident)? { $($variant:ident = $value:literal,)* })*) => {
        $(
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
            #[repr(i32)]
            pub enum $name { $($variant = $value,)* }
            $(pub use $name as $alias;)?

            impl $name {
                #[allow(dead_code, reason = "only errors need it")]
                pub(crate) fn c_name(self) -> &'static std::ffi::CStr {
                    let name = match self { $(Self::$variant => concat!(stringify!($variant), "\0"),)* };
                    std::ffi::CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default()
                }
            }
        )*

        #[test]
        fn enums_have_cudarcs_values() {
            use real_cudarc::$library::sys as theirs;
            $($(assert_eq!($name::$variant as i32, theirs::$name::$variant as i32, stringify!($variant));)*)*
        }
    };
}

pub(crate) use {enums, error};

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

/// A count that cudarc takes as a signed number.
pub(crate) fn count(name: &str, value: impl Into<i64>) -> Result<usize, Error> {
    let value = value.into();
    usize::try_from(value)
        .map_err(|_| invalid(format!("{name} is {value}, and cannot be negative")))
}
