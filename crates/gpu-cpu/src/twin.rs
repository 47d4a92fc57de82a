//! Runs CPU kernels with no device or stream, for a simulator that stands in for a GPU.
//!
//! This is not a stable interface.

use gpu_core::{Compiler, Dim3, Global, Launch, Module as _, Result};

use crate::compiler::CpuCompiler;
use crate::grid::Grid;
use crate::limits::Limits;
use crate::module::{CpuKernel, CpuModule};

/// The compiler for `cpu` or `cpu-warp64`, without NVIDIA's limits: the simulated GPU has its own.
pub fn compiler(architecture: &str) -> Option<Box<dyn Compiler>> {
    let mut compiler = CpuCompiler::new(architecture)?;
    compiler.limits = Limits::NONE;
    Some(Box::new(compiler))
}

/// A loaded `cpu` or `cpu-warp64` image, with its own variables.
pub struct Module(CpuModule);

impl Module {
    /// Loads an image's code.
    ///
    /// # Safety
    ///
    /// The code is trusted.
    pub unsafe fn load(code: &[u8]) -> Result<Self> {
        // SAFETY: the caller's rule.
        unsafe { CpuModule::load(code, None) }.map(Self)
    }

    /// Finds a kernel by its symbol. It keeps the code loaded.
    pub fn kernel(&self, symbol: &str) -> Result<Kernel> {
        self.0.find(symbol).map(Kernel)
    }

    /// Finds a variable by its symbol.
    pub fn global(&self, symbol: &str) -> Result<Global> {
        self.0.global(symbol)
    }
}

/// A kernel that any number of threads may run at once.
pub struct Kernel(CpuKernel);

impl Kernel {
    /// The size in bytes of each parameter.
    pub fn parameter_sizes(&self) -> &[usize] {
        &self.0.0.sizes
    }

    /// Runs it to the end. A cooperative launch gets a thread for each block.
    ///
    /// # Errors
    ///
    /// [`DeviceLost`](gpu_core::ErrorKind::DeviceLost) with the cause, after a trap or a failed
    /// assertion. The kernel can still be run again.
    ///
    /// # Safety
    ///
    /// The kernel is sound with these arguments, whose pointers are the host's.
    pub unsafe fn run(
        &self,
        grid: Dim3,
        block: Dim3,
        shared_memory: u32,
        cooperative: bool,
        arguments: &[&[u8]],
    ) -> Result<()> {
        let mut launch = Launch::new(&self.0, grid, block, arguments);
        launch.shared_memory = shared_memory;
        let mut grid = Grid::new(&self.0, &launch)?;
        // A simulated GPU may hold more blocks at once than the host has cores.
        grid.is_cooperative = cooperative;
        // SAFETY: the caller's rule.
        unsafe { grid.run() }
    }
}
