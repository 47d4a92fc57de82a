//! Declarations that describe themselves, so that a check can compare them with AMD's headers.

/// One C type as Rust declares it.
#[derive(Clone, Copy, Debug)]
pub struct Type {
    /// Its name in C.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
    /// Its alignment in bytes.
    pub alignment: usize,
    /// A struct's fields, with their types as written and their offsets. A name that starts with
    /// `_` stands for fields that are never used.
    pub fields: &'static [(&'static str, &'static str, usize)],
    /// The constants that are declared with it.
    pub constants: &'static [(&'static str, i64)],
}

/// Declares C enums as integer newtypes, opaque handles, structs and plain constants, and lists them
/// in `TYPES` and `CONSTANTS`.
#[doc(hidden)]
#[macro_export]
macro_rules! declare {
    (
        enums { $($enum:ident: $repr:ty { $($variant:ident = $value:expr,)* })* }
        handles { $($handle:ident,)* }
        structs { $($struct:ident { $($field:ident: $type:ty,)* })* }
        constants { $($constant:ident: $c_type:ty = $c_value:expr,)* }
    ) => {
        $(
            #[doc = concat!("`", stringify!($enum), "`. It may hold a value that is not named here.")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct $enum(pub $repr);
            $(
                #[doc = concat!("`", stringify!($variant), "`.")]
                pub const $variant: $enum = $enum($value);
            )*
        )*
        $(
            #[doc = concat!("`", stringify!($handle), "`, an opaque handle. The default is null.")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct $handle(pub *mut ::std::ffi::c_void);
            // SAFETY: Rust never dereferences a handle, and the library takes it on any thread.
            unsafe impl Send for $handle {}
            // SAFETY: as for `Send`.
            unsafe impl Sync for $handle {}
        )*
        $(
            #[doc = concat!("`", stringify!($struct), "`. The default is all zeros.")]
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            pub struct $struct {
                $(
                    #[doc = concat!("`", stringify!($field), "`.")]
                    pub $field: $type,
                )*
            }

            impl Default for $struct {
                fn default() -> Self {
                    // SAFETY: every field is made of integers and raw pointers.
                    unsafe { ::std::mem::zeroed() }
                }
            }
        )*
        $(
            #[doc = concat!("`", stringify!($constant), "`.")]
            pub const $constant: $c_type = $c_value;
        )*

        /// Every type that this crate declares.
        #[doc(hidden)]
        pub const TYPES: &[$crate::abi::Type] = &[
            $($crate::declare!(@type $enum [] [$((stringify!($variant), $variant.0 as i64)),*]),)*
            $($crate::declare!(@type $handle [] []),)*
            $($crate::declare!(@type $struct [$(
                (stringify!($field), stringify!($type), ::std::mem::offset_of!($struct, $field))
            ),*] []),)*
        ];

        /// Every constant that belongs to no type.
        #[doc(hidden)]
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($constant), $constant as i64)),*];
    };
    (@type $name:ident $fields:tt $constants:tt) => {
        $crate::abi::Type {
            name: stringify!($name),
            size: size_of::<$name>(),
            alignment: align_of::<$name>(),
            fields: &$fields,
            constants: &$constants,
        }
    };
}
