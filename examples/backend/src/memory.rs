use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpu_core::{DevicePtr, Error, ErrorKind, Memory, Result};

pub(crate) struct ToyMemory {
    address: DevicePtr,
    layout: Layout,
    is_pinned: bool,
    free: Arc<AtomicU64>,
}

impl ToyMemory {
    /// Takes `bytes` out of `free` until it is dropped.
    pub(crate) fn new(free: &Arc<AtomicU64>, bytes: usize, is_pinned: bool) -> Result<Self> {
        let exhausted =
            || Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {bytes} bytes"));
        let layout = Layout::from_size_align(bytes.max(1), 256).map_err(|_| exhausted())?;
        let size = layout.size() as u64;
        free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(size))
            .map_err(|_| exhausted())?;
        // SAFETY: the size is not 0.
        let start = unsafe { alloc_zeroed(layout) };
        if start.is_null() {
            free.fetch_add(size, Relaxed);
            return Err(exhausted());
        }
        Ok(Self { address: DevicePtr::from_ptr(start), layout, is_pinned, free: free.clone() })
    }
}

impl Drop for ToyMemory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.address.as_ptr(), self.layout) };
        self.free.fetch_add(self.layout.size() as u64, Relaxed);
    }
}

// SAFETY: the heap's blocks are zeroed, aligned as asked, apart, and never move.
unsafe impl Memory for ToyMemory {
    fn address(&self) -> DevicePtr {
        self.address
    }

    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.address.as_ptr()).filter(|_| self.is_pinned)
    }
}
