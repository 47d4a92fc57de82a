//! One rank's part in one collective.

use std::fmt;

use gpu_runtime::{DevicePtr, Pod, ScalarType, bf16, f16};

/// How the ranks' elements are combined. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their product.
    Product,
    /// The least. What a NaN does depends on the backend.
    Min,
    /// The greatest. What a NaN does depends on the backend.
    Max,
}

/// A number that can be reduced: an integer of 8, 32 or 64 bits, or any float. The trait is sealed.
pub trait Element: Sealed {}

pub trait Sealed: Pod {
    #[doc(hidden)]
    const TYPE: ScalarType;
    #[doc(hidden)]
    fn combine(self, other: Self, reduction: Reduction) -> Self;
}

macro_rules! elements {
    ($add:path, $multiply:path, $($type:ident $name:ident)*) => {$(
        impl Element for $type {}

        impl Sealed for $type {
            const TYPE: ScalarType = ScalarType::$name;

            #[inline]
            fn combine(self, other: Self, reduction: Reduction) -> Self {
                match reduction {
                    Reduction::Sum => $add(self, other),
                    Reduction::Product => $multiply(self, other),
                    Reduction::Min => self.min(other),
                    Reduction::Max => self.max(other),
                }
            }
        }
    )*};
}

elements!(Self::wrapping_add, Self::wrapping_mul, i8 I8 u8 U8 i32 I32 u32 U32 i64 I64 u64 U64);
elements!(std::ops::Add::add, std::ops::Mul::mul, f16 F16 bf16 Bf16 f32 F32 f64 F64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    AllReduce(Reduction),
    ReduceScatter(Reduction),
    AllGather,
    Broadcast { root: usize },
    Send { from: usize, to: usize },
    Receive { from: usize, to: usize },
}

/// What the ranks must agree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) action: Action,
    /// What is only moved counts as bytes.
    pub(crate) element: ScalarType,
    /// Of one rank's share.
    pub(crate) count: usize,
    pub(crate) bytes: usize,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::AllReduce(how) => {
                write!(f, "an all-reduce ({how:?}) of {} {}", self.count, self.element)
            }
            Action::ReduceScatter(how) => {
                write!(
                    f,
                    "a reduce-scatter ({how:?}) of {} {} for each rank",
                    self.count, self.element
                )
            }
            Action::AllGather => write!(f, "an all-gather of {} bytes from each rank", self.bytes),
            Action::Broadcast { root } => {
                write!(f, "a broadcast of {} bytes from rank {root}", self.bytes)
            }
            Action::Send { to, .. } => write!(f, "a send of {} bytes to rank {to}", self.bytes),
            Action::Receive { from, .. } => {
                write!(f, "a receive of {} bytes from rank {from}", self.bytes)
            }
        }
    }
}

/// Combines the second slice's elements into the first's.
pub(crate) type Combine = fn(&mut [u8], &[u8], Reduction);

pub(crate) fn combine<T: Element>(sums: &mut [u8], others: &[u8], reduction: Reduction) {
    for (sum, other) in
        sums.chunks_exact_mut(size_of::<T>()).zip(others.chunks_exact(size_of::<T>()))
    {
        let [a, b] = [&*sum, other].map(bytemuck::pod_read_unaligned::<T>);
        sum.copy_from_slice(bytemuck::bytes_of(&a.combine(b, reduction)));
    }
}

/// A shape, with buffers that have been checked against it. An address that it does not use is null.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub(crate) shape: Shape,
    pub(crate) input: DevicePtr,
    pub(crate) output: DevicePtr,
    pub(crate) combine: Combine,
}
