use std::fmt;

use smallvec::SmallVec;

use super::argument::{BindAll, Bound};
use super::{Argument, ArgumentType};
use crate::memory::Access;

/// A launch's arguments, put together at run time.
///
/// ```
/// # use gpu_runtime::{ArgumentList, Grid};
/// # let device = gpu_runtime::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let set = device.compile("__global__ void set(int* x, int to) { *x = to; }")?.kernel("set")?;
/// let mut x = stream.alloc::<i32>(1)?;
/// let mut arguments = ArgumentList::new();
/// arguments.push(&mut x).push(5);
/// unsafe { stream.launch(&set, Grid::new(1, 1), arguments)? };
/// assert_eq!(stream.download(&x)?.wait()?, [5]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Default)]
pub struct ArgumentList<'a> {
    types: SmallVec<[ArgumentType; 12]>,
    bytes: SmallVec<[u8; 128]>,
    /// Where each passed value ends in `bytes`.
    ends: SmallVec<[usize; 12]>,
    accesses: SmallVec<[Access<'a>; 8]>,
}

impl<'a> ArgumentList<'a> {
    /// An empty list.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next argument.
    #[inline]
    pub fn push<A: Argument<'a>>(&mut self, argument: A) -> &mut Self {
        let (value, access) = argument.bind();
        if let Some(access) = access.0 {
            self.accesses.push(access);
        }
        if A::argument_type().is_passed() {
            self.types.push(A::argument_type());
            self.bytes.extend_from_slice(bytemuck::bytes_of(&value));
            self.ends.push(self.bytes.len());
        }
        self
    }
}

impl<'a> BindAll<'a> for ArgumentList<'a> {
    #[inline]
    fn with_bound<R>(mut self, body: impl FnOnce(Bound<'_>) -> R) -> R {
        (&mut self).with_bound(body)
    }
}

/// For launching one list many times.
impl<'a> BindAll<'a> for &mut ArgumentList<'a> {
    #[inline]
    fn with_bound<R>(self, body: impl FnOnce(Bound<'_>) -> R) -> R {
        let mut start = 0;
        let values =
            self.ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]);
        let values: SmallVec<[_; 16]> = values.collect();
        body(Bound { types: &self.types, values: &values, accesses: &self.accesses })
    }
}

impl fmt::Debug for ArgumentList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.types.iter().map(ToString::to_string)).finish()
    }
}
