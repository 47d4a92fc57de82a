use gpu_core::{Error, ErrorKind, KernelMemory, Result};

use crate::device::Device;

/// # A kernel's stack, heap and `printf` buffer
impl Device {
    /// The bytes of `memory` that this device's kernels have. `None` when it grows as they need.
    pub fn kernel_memory(&self, memory: KernelMemory) -> Result<Option<usize>> {
        self.context().run("query kernel memory", || self.context().raw.kernel_memory(memory))
    }

    /// Gives later kernels at least `bytes` of `memory`. It never shrinks, since other libraries'
    /// kernels share it. Call it before launching or capturing the kernels that need it.
    ///
    /// A GPU's stack starts at 1 KiB, so recursion that passes on the CPU can fault there without
    /// this. A stack is set aside for every thread that the GPU can hold at once.
    ///
    /// ```
    /// use gpu_runtime::KernelMemory;
    ///
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// device.reserve_kernel_memory(KernelMemory::Stack, 16 << 10)?;
    /// device.reserve_kernel_memory(KernelMemory::Heap, 64 << 20)?;
    /// assert!(device.kernel_memory(KernelMemory::Stack)? >= Some(16 << 10));
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidArgument`] for more than the device ever gives.
    /// - [`ErrorKind::OutOfMemory`] for more than it has room for.
    /// - [`ErrorKind::InvalidOperation`] on NVIDIA, for the heap or the `printf` buffer once a kernel
    ///   has used it.
    pub fn reserve_kernel_memory(&self, memory: KernelMemory, bytes: usize) -> Result<()> {
        let raw = &self.context().raw;
        self.context().run("reserve kernel memory", || {
            // No driver refuses a heap of this size before a kernel uses it.
            let total = self.info().total_memory;
            if bytes as u64 > total {
                let message = format!(
                    "a {memory} of {bytes} bytes is more than the device's memory, {total} bytes"
                );
                return Err(Error::new(ErrorKind::InvalidArgument, message));
            }
            let too_small = || Ok::<_, Error>(raw.kernel_memory(memory)?.filter(|&it| it < bytes));
            if too_small()?.is_none() {
                return Ok(());
            }
            self.prepare_for_a_stall()?;
            self.retry_when_out_of_memory(0, || raw.grow_kernel_memory(memory, bytes))?;
            too_small()?.map_or(Ok(()), |most| {
                let message = format!("the {memory} holds at most {most} bytes, not {bytes}");
                Err(Error::new(ErrorKind::InvalidArgument, message))
            })
        })
    }
}
