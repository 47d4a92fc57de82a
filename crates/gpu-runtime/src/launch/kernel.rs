use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpu_core::{
    Capability, Error, ErrorKind, KernelLimits, Launch, Operation, Parameter, RawHandle, Result,
};

use super::argument_type::check_all;
use super::grid::past_limit;
use super::module::Code;
use super::{Arguments, Bound, Grid};
use crate::memory::checked;
use crate::order::{Pace, Work};
use crate::process::{Mode, Raw};
use crate::{Device, Stream};

/// A function of a [`Module`](crate::Module) that streams can [launch](Stream::launch). It keeps
/// the module loaded. Clones are the same kernel, and compare equal.
#[derive(Clone)]
pub struct Kernel(Arc<Entry>);

struct Entry {
    /// Before `code`, so that it is dropped before its module can be.
    raw: Raw<Arc<dyn gpu_core::Kernel>>,
    name: String,
    parameters: Option<Vec<Parameter>>,
    limits: KernelLimits,
    /// Identifies the constant lists of argument types that last passed the check, newest first.
    /// Each place in a program that launches it may have its own.
    accepted: [AtomicUsize; 8],
    code: Arc<Code>,
}

impl Kernel {
    pub(super) fn new(
        code: Arc<Code>,
        raw: Arc<dyn gpu_core::Kernel>,
        name: &str,
        parameters: Option<Vec<Parameter>>,
    ) -> Self {
        let (name, limits) = (name.to_owned(), raw.limits());
        Self(Arc::new(Entry {
            raw: Raw::new(raw),
            name,
            parameters,
            limits,
            accepted: Default::default(),
            code,
        }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its device.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.code.device
    }

    /// What it takes. For a prebuilt image only the sizes may be known, or nothing.
    pub fn parameters(&self) -> Option<&[Parameter]> {
        self.0.parameters.as_deref()
    }

    /// The most that it can be launched with.
    pub fn limits(&self) -> KernelLimits {
        self.0.limits
    }

    /// How many blocks of `threads` threads and `shared_memory` dynamic bytes fit on one
    /// multiprocessor at once. Needs [`Capability::Occupancy`].
    pub fn resident_blocks(&self, threads: u32, shared_memory: usize) -> Result<u32> {
        let context = self.device().context();
        context.run("query occupancy", || {
            context.require(Capability::Occupancy)?;
            let grid = Grid::new(1, threads).shared_memory(shared_memory);
            grid.check(&context.info.limits, &self.0.limits)?;
            self.0.raw.resident_blocks(threads, grid.shared_memory)
        })
    }

    /// The vendor's handle, good while this kernel lives.
    pub fn raw(&self) -> RawHandle {
        self.0.raw.raw()
    }

    #[inline]
    pub(crate) fn backend(&self) -> &dyn gpu_core::Kernel {
        &**self.0.raw
    }

    #[inline(always)]
    fn has_accepted(&self, bound: &Bound<'_>) -> bool {
        bound
            .identity()
            .is_some_and(|identity| self.0.accepted.iter().any(|it| it.load(Relaxed) == identity))
    }

    fn check_arguments(&self, bound: &Bound<'_>) -> Result<()> {
        if self.has_accepted(bound) {
            return Ok(());
        }
        if let Some(parameters) = self.parameters() {
            check_all(self.name(), parameters, bound.types)?;
        }
        if let Some(identity) = bound.identity() {
            self.0.accepted.iter().fold(identity, |newer, slot| slot.swap(newer, Relaxed));
        }
        Ok(())
    }

    fn check_cooperative(&self, grid: &Grid) -> Result<()> {
        let context = self.device().context();
        context.require(Capability::CooperativeLaunch)?;
        let each = self.0.raw.resident_blocks(grid.threads.volume() as u32, grid.shared_memory)?;
        match (grid.blocks.volume(), u64::from(each) * u64::from(context.info.multiprocessors)) {
            (blocks, limit) if blocks > limit => {
                Err(past_limit("cooperative blocks", "", blocks, limit))
            }
            _ => Ok(()),
        }
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.raw, &other.0.raw)
    }
}

impl Eq for Kernel {}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.name(), self.device())
    }
}

/// # Kernels
impl Stream {
    /// Runs `kernel`, after the work on other streams that its buffers need.
    ///
    /// The [arguments](crate::Argument) are checked against the kernel's signature, and the grid
    /// against its limits.
    ///
    /// ```
    /// # use gpu_runtime::Grid;
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// # let stream = device.stream()?;
    /// let source = "__global__ void scale(float* x, float by, unsigned n) {
    ///     unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    ///     if (i < n) x[i] *= by;
    /// }";
    /// let scale = device.compile(source)?.kernel("scale")?;
    /// let mut x = stream.upload(&[1.0f32, 2.0])?;
    /// unsafe { stream.launch(&scale, Grid::cover(2, 256), (&mut x, 3.0f32, 2u32))? };
    /// assert_eq!(stream.download(&x)?.wait()?, [3.0, 6.0]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// - With this grid and these arguments, the kernel stays within the buffers that it is given,
    ///   writes only those given as `&mut`, and has no data race of its own.
    /// - Each pointer is aligned as the kernel needs: a slice of `f32` may not be, for `float4`.
    /// - Where [`Kernel::parameters`] is `None`, the arguments fit.
    /// - [In a capture](Self::is_capturing) this holds at every replay, however many there are and
    ///   whatever the buffers then contain. Memory reached by a bare address outlives the graph.
    #[inline]
    pub unsafe fn launch<'a>(
        &self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments<'a>,
    ) -> Result<()> {
        arguments.with_bound(|bound| {
            // The common case is inlined, since the driver evicts our code between launches.
            let (context, timeline) = (self.context(), self.timeline());
            if self.device().is_undisturbed()
                && kernel.device() == self.device()
                && kernel.has_accepted(&bound)
                && grid.is_simple(&context.info.limits, &kernel.0.limits)
                && timeline.is_sole_user(bound.accesses)
            {
                let mut launch =
                    Launch::new(kernel.backend(), grid.blocks, grid.threads, bound.values);
                launch.shared_memory = grid.shared_memory;
                // SAFETY: the caller vouches for the kernel, and the rest is checked.
                let launched =
                    timeline.submit_private(bound.accesses, |raw| unsafe { raw.launch(&launch) });
                return launched.map(drop).map_err(|error| context.report("launch", error));
            }
            // SAFETY: the caller says so.
            unsafe { self.launch_bound(kernel, &grid, &bound) }
        })
    }

    #[inline(never)]
    unsafe fn launch_bound(&self, kernel: &Kernel, grid: &Grid, bound: &Bound<'_>) -> Result<()> {
        let context = self.context();
        context.run("launch", || {
            self.device().check_owns("kernel", kernel.device())?;
            kernel.check_arguments(bound)?;
            grid.check(&context.info.limits, &kernel.0.limits)
                .and_then(
                    |()| if grid.cooperative { kernel.check_cooperative(grid) } else { Ok(()) },
                )
                .map_err(|error| match error.kind() {
                    ErrorKind::LaunchLimit => {
                        Error::new(error.kind(), format!("`{}`: {error}", kernel.name()))
                    }
                    _ => error,
                })?;
            if grid.blocks.volume() == 0 {
                return self.check_owns(bound.accesses);
            }
            let mut launch = Launch::new(kernel.backend(), grid.blocks, grid.threads, bound.values);
            (launch.shared_memory, launch.cooperative) = (grid.shared_memory, grid.cooperative);
            let work = Work::new(kernel.name(), Pace::Plain, bound.accesses);
            // SAFETY: the caller vouches for the kernel, and the rest is checked.
            unsafe { self.enqueue(work, &Operation::Launch(launch), Some(kernel)) }
        })?;
        if self.device().0.checked && Mode::current() == Mode::Normal {
            checked::inspect(self, kernel.name(), bound.accesses)?;
        }
        Ok(())
    }
}
