use std::borrow::Cow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use gpu_core::support::invalid_handle;
use gpu_core::{Error, Result};

use super::frame::Form;
use super::{EventHandle, GrowableHandle, MemoryHandle, PoolHandle};

/// What a [`Channel`](crate::Channel) carries: `u64`, `Vec<u8>`, [`EventHandle`], [`MemoryHandle`],
/// [`GrowableHandle`] and [`PoolHandle`]. The trait is sealed.
pub trait Message: Encode {}

impl<M: Encode> Message for M {}

pub trait Encode: Sized {
    #[doc(hidden)]
    const FORM: Form = Form::Short;
    /// What an error calls it.
    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>);
    /// After an error, `descriptors` are as they were.
    #[doc(hidden)]
    fn decode(bytes: &[u8], descriptors: &mut Vec<OwnedFd>) -> Result<Self>;
}

pub(super) fn is_not<M: Encode>() -> Error {
    invalid_handle(format!("the next message is not {}", M::NAME))
}

impl Encode for u64 {
    const NAME: &'static str = "a number";

    fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>) {
        (self.to_le_bytes().to_vec().into(), Vec::new())
    }

    fn decode(bytes: &[u8], _: &mut Vec<OwnedFd>) -> Result<Self> {
        bytes.try_into().map(Self::from_le_bytes).map_err(|_| is_not::<Self>())
    }
}

impl Encode for Vec<u8> {
    const FORM: Form = Form::Long(1);
    const NAME: &'static str = "bytes";

    fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>) {
        (self.into(), Vec::new())
    }

    fn decode(bytes: &[u8], _: &mut Vec<OwnedFd>) -> Result<Self> {
        Ok(bytes.to_vec())
    }
}

macro_rules! encode_as_bytes {
    ($($handle:ty: $name:literal),*) => {$(
        impl Encode for $handle {
            const NAME: &'static str = $name;

            fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>) {
                (self.to_bytes().into(), Vec::new())
            }

            fn decode(bytes: &[u8], _: &mut Vec<OwnedFd>) -> Result<Self> {
                Self::from_bytes(bytes)
            }
        }
    )*};
}

encode_as_bytes!(EventHandle: "an event's handle", MemoryHandle: "a buffer's handle");

impl Encode for PoolHandle {
    const NAME: &'static str = "a pool's handle";

    fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>) {
        (self.to_bytes().into(), vec![self.as_fd()])
    }

    fn decode(bytes: &[u8], descriptors: &mut Vec<OwnedFd>) -> Result<Self> {
        let descriptor = descriptors.first().ok_or_else(is_not::<Self>)?.try_clone();
        Self::from_parts(bytes, descriptor.map_err(|cause| Error::io("copy a descriptor", cause))?)
    }
}

impl Encode for GrowableHandle {
    const FORM: Form = Form::Long(2);
    const NAME: &'static str = "a growable buffer's handle";

    fn encode(&self) -> (Cow<'_, [u8]>, Vec<BorrowedFd<'_>>) {
        (self.to_bytes().into(), self.descriptors().iter().map(AsFd::as_fd).collect())
    }

    fn decode(bytes: &[u8], descriptors: &mut Vec<OwnedFd>) -> Result<Self> {
        Self::taking(bytes, descriptors)
    }
}
