//! Small copies, fills and writes as a graph's kernel nodes. The driver runs and updates a chain of
//! kernels faster than one that has other nodes in it.

use std::ffi::c_void;

use gpu_core::{DevicePtr, ElementFill, Fill, Pattern, Result, Transfer};

use super::{BLOCK_BYTES, BuiltIn, BuiltIns, THREADS, fill};
use crate::api::KernelNode;
use crate::sys::CUstream;

/// The largest copy or fill that becomes a kernel.
pub(crate) const TRANSFER_BYTES: usize = 4 << 20;
/// What `write.ptx` has room for.
pub(crate) const WRITE_BYTES: usize = 256;

/// A launch of a kernel that takes two words and then some bytes.
pub(crate) struct SmallWork<'a> {
    kernel: &'a BuiltIn,
    blocks: u32,
    words: [u64; 2],
    rest: [u8; WRITE_BYTES],
}

impl<'a> SmallWork<'a> {
    fn new(
        kernel: Option<&'a BuiltIn>,
        blocks: usize,
        words: [u64; 2],
        bytes: &[u8],
    ) -> Option<Self> {
        let mut rest = [0; WRITE_BYTES];
        rest.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(Self { kernel: kernel?, blocks: blocks as u32, words, rest })
    }

    fn arguments(&self) -> [*const c_void; 3] {
        [
            (&raw const self.words[0]).cast(),
            (&raw const self.words[1]).cast(),
            self.rest.as_ptr().cast(),
        ]
    }

    /// Gives `apply` the node, whose pointers last only for that call.
    pub(crate) fn with_node<T>(&self, apply: impl FnOnce(KernelNode) -> T) -> T {
        let mut arguments = self.arguments();
        apply(KernelNode {
            function: self.kernel.function.0,
            grid: self.blocks.into(),
            block: THREADS.into(),
            shared_memory: 0,
            arguments: arguments.as_mut_ptr().cast(),
            rest: [0; 3],
        })
    }
}

impl BuiltIns {
    pub(crate) fn small_copy(&self, copy: Transfer) -> Option<SmallWork<'_>> {
        let (to, from, bytes) = (copy.destination.0, copy.source.0, copy.bytes as u64);
        let unit = if (to | from | bytes) % 16 == 0 { 16 } else { 4 };
        let kernel = self.copy.as_ref().filter(|_| copy.bytes <= TRANSFER_BYTES);
        SmallWork::new(
            kernel,
            copy.bytes.div_ceil(unit * THREADS as usize),
            [to, from],
            &bytes.to_ne_bytes(),
        )
    }

    pub(crate) fn small_fill(&self, fill: Fill) -> Option<SmallWork<'_>> {
        let element = match fill.pattern {
            Pattern::U8(value) => u32::from(value) * 0x0101_0101,
            Pattern::U16(value) => u32::from(value) * 0x0001_0001,
            Pattern::U32(value) => value,
        };
        let (start, bytes) = (fill.destination, fill.count * fill.pattern.size());
        let pattern = fill::pattern(&ElementFill::new(start, &element.to_ne_bytes(), 1))?;
        let kernel = self.fill.as_ref().filter(|_| bytes <= TRANSFER_BYTES);
        SmallWork::new(
            kernel,
            bytes.div_ceil(BLOCK_BYTES),
            [start.0, start.offset(bytes).0],
            &pattern,
        )
    }

    pub(crate) fn small_write(&self, to: DevicePtr, bytes: &[u8]) -> Option<SmallWork<'_>> {
        SmallWork::new(self.write.as_ref(), 1, [to.0, bytes.len() as u64], bytes)
    }

    /// Launches a kernel that does nothing, unless there is none.
    ///
    /// # Safety
    ///
    /// `stream` is live.
    pub(crate) unsafe fn launch_nothing(&self, stream: CUstream) -> Option<Result<()>> {
        let work = self.small_write(DevicePtr(0), &[])?;
        // SAFETY: these are the kernel's parameters, and it writes no byte.
        Some(unsafe { work.kernel.launch(stream, (1, 1), THREADS, &mut work.arguments()) })
    }
}
