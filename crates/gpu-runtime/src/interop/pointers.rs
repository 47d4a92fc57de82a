//! What another library is given for each buffer.

use bytemuck::Pod;
use gpu_core::DevicePtr;

use crate::launch::{Argument, Arguments, ByValue};
use crate::memory::{Buffer, ReadOnlyBuffer, Unordered, View, ViewMut};

/// One argument of [foreign work](crate::Stream::with_foreign), and what the library gets for it.
///
/// | argument | `Raw` |
/// |---|---|
/// | `&Buffer<T>`, [`View<T>`] | `*const T` |
/// | `&mut Buffer<T>`, [`ViewMut<T>`], `&`[`Unordered<T>`] | `*mut T` |
/// | [`ByValue<T>`] | `T` |
///
/// The pointers are the device's, so the host must not follow them. The trait is sealed.
pub trait ForeignArgument<'a>: Argument<'a> {
    /// What the library gets.
    type Raw;

    #[doc(hidden)]
    fn __raw(&self) -> Self::Raw;

    /// From the bytes that a kernel would be given.
    #[doc(hidden)]
    fn __from_bytes(bytes: &[u8]) -> Self::Raw;
}

/// A tuple of up to 12 [`ForeignArgument`]s. The trait is sealed.
pub trait ForeignArguments<'a>: Arguments<'a> {
    /// The tuple of what the library gets.
    type Raw;

    #[doc(hidden)]
    fn __raw(&self) -> Self::Raw;

    #[doc(hidden)]
    fn __from_bytes(each: &[&[u8]]) -> Self::Raw;
}

macro_rules! buffers {
    ($([$($generic:ident)?] $type:ty => $raw:ty;)*) => {$(
        impl<'a, T: Pod, $($generic)?> ForeignArgument<'a> for $type {
            type Raw = $raw;

            #[inline]
            fn __raw(&self) -> $raw {
                self.address().as_ptr::<T>()
            }

            #[inline]
            fn __from_bytes(bytes: &[u8]) -> $raw {
                DevicePtr(bytemuck::pod_read_unaligned(bytes)).as_ptr::<T>()
            }
        }
    )*};
}

buffers! {
    [K] &'a Buffer<T, K> => *const T;
    [] &'a ReadOnlyBuffer<T> => *const T;
    [] View<'a, T> => *const T;
    [K] &'a mut Buffer<T, K> => *mut T;
    [] ViewMut<'a, T> => *mut T;
    [] &'a mut ViewMut<'_, T> => *mut T;
    [] &'a Unordered<T> => *mut T;
}

impl<T: Pod> ForeignArgument<'_> for ByValue<T> {
    type Raw = T;

    #[inline]
    fn __raw(&self) -> T {
        self.0
    }

    #[inline]
    fn __from_bytes(bytes: &[u8]) -> T {
        bytemuck::pod_read_unaligned(bytes)
    }
}

macro_rules! tuples {
    (@one $($type:ident $it:ident)*) => {
        impl<'a, $($type: ForeignArgument<'a>),*> ForeignArguments<'a> for ($($type,)*) {
            type Raw = ($($type::Raw,)*);

            #[inline]
            #[allow(clippy::unused_unit, reason = "the empty tuple is one of them")]
            fn __raw(&self) -> Self::Raw {
                let ($($it,)*) = self;
                ($($it.__raw(),)*)
            }

            #[inline]
            #[allow(clippy::unused_unit, reason = "the empty tuple is one of them")]
            fn __from_bytes(each: &[&[u8]]) -> Self::Raw {
                let [$($it),*] = each else { unreachable!("each was bound from this tuple") };
                ($($type::__from_bytes($it),)*)
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $it:ident $($rest:ident)*) => {
        tuples!(@one $first $it $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);
