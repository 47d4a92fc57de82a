//! The types of a matrix's elements.

use gpu_runtime::{Pod, bf16, f16};

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`. The trait is sealed.
pub trait Element: Sealed {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    F16,
    Bf16,
    F32,
    F64,
}

pub trait Sealed: Pod + Send + Sync {
    #[doc(hidden)]
    const KIND: Kind;
    #[doc(hidden)]
    fn widen(self) -> f32;
    #[doc(hidden)]
    fn narrow(value: f32) -> Self;
}

macro_rules! elements {
    ($($type:ty: $kind:ident, $widen:expr, $narrow:expr;)*) => {$(
        impl Element for $type {}

        impl Sealed for $type {
            const KIND: Kind = Kind::$kind;

            #[inline]
            fn widen(self) -> f32 {
                $widen(self)
            }

            #[inline]
            fn narrow(value: f32) -> Self {
                $narrow(value)
            }
        }
    )*};
}

elements! {
    f16: F16, f16::to_f32, f16::from_f32;
    bf16: Bf16, bf16::to_f32, bf16::from_f32;
    f32: F32, f32::from, f32::from;
    f64: F64, |it| it as f32, f64::from;
}
