use gpu_core::{
    Dim3, Error, ErrorKind, Kernel, KernelLimits, Limits, Module, Parameter, RawHandle, Result,
};

/// The one image that the device loads. A real device's would hold code.
pub const IMAGE: &[u8] = b"toy kernels";

/// A kernel.
pub struct RustKernel {
    /// Its symbol.
    pub name: &'static str,
    /// What it takes.
    pub parameters: &'static [Parameter],
    /// Does the work of the whole grid. An error is a fault.
    pub run: unsafe fn(&Call) -> Result<(), &'static str>,
}

/// One launch, as a kernel sees it.
pub struct Call {
    /// Blocks on each axis.
    pub grid: Dim3,
    /// Threads in a block on each axis.
    pub block: Dim3,
    pub(crate) arguments: Vec<Vec<u8>>,
}

impl Call {
    /// The argument at `index`.
    ///
    /// # Safety
    ///
    /// That parameter is a `T`.
    pub unsafe fn argument<T>(&self, index: usize) -> T {
        // SAFETY: the caller's rule.
        unsafe { self.arguments[index].as_ptr().cast::<T>().read_unaligned() }
    }
}

pub(crate) struct ToyModule(pub(crate) &'static [RustKernel]);

// SAFETY: it has no variables.
unsafe impl Module for ToyModule {
    fn kernel(&self, symbol: &str) -> Result<Box<dyn Kernel>> {
        match self.0.iter().find(|kernel| kernel.name == symbol) {
            Some(kernel) => Ok(Box::new(ToyKernel(kernel))),
            None => {
                Err(Error::new(ErrorKind::UnknownSymbol, format!("there is no kernel {symbol:?}")))
            }
        }
    }
}

pub(crate) struct ToyKernel(pub(crate) &'static RustKernel);

// SAFETY: a function that does the whole grid's work has no limits of its own.
unsafe impl Kernel for ToyKernel {
    fn limits(&self) -> KernelLimits {
        let device = Limits::default();
        KernelLimits::new(device.threads_per_block, device.shared_memory_per_block)
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self.0)
    }

    fn parameters(&self) -> Option<Vec<Parameter>> {
        Some(self.0.parameters.into())
    }
}
