use std::fmt;
use std::sync::{Arc, OnceLock};

use gpu_core::support::Setting;
use gpu_core::{Backend, Capability, DeviceInfo, Error, ErrorKind, MemoryInfo, Priority, Result};

use crate::context::Context;
use crate::ipc::Imports;
use crate::pool::Pools;
use crate::process::Mode;
use crate::transfer::Engine;
use crate::{Stream, process, registry};

/// A GPU, or the host's cores. Clones are the same device, and compare equal.
///
/// ```
/// let device = gpu_runtime::Device::open("auto")?;
/// println!("{device} is {}", device.info().name);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    context: Arc<Context>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) compiler: OnceLock<Box<dyn gpu_core::Compiler>>,
    pub(crate) pools: Pools,
    pub(crate) engine: Engine,
    pub(crate) imports: Imports,
    /// Whether checked mode is on.
    pub(crate) checked: bool,
}

impl Device {
    /// Opens `cuda:0`, `rocm:1`, `cpu` or the like. Case and surrounding spaces do not matter, and
    /// the index defaults to 0. Opening a device again gives the same one.
    ///
    /// `auto` is the device named by the environment variable `GPU_DEVICE`, else the first GPU,
    /// else the CPU.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownDevice`] lists the devices present.
    /// [`ErrorKind::BackendUnavailable`] says what was tried and what to install.
    pub fn open(selector: &str) -> Result<Self> {
        registry::open(selector)
    }

    /// Opens a device of a backend that need not be [registered](crate::register), such as one
    /// with settings of its own. Each call gives a separate device, which closes when its last
    /// handle, buffer and piece of work are gone.
    pub fn from_backend(backend: Arc<dyn Backend>, index: usize) -> Result<Self> {
        process::check()?;
        process::watch_for_fork();
        let checked = Setting::read("GPU_CHECK").switch()?.unwrap_or(false);
        let context = Context::new(backend.open(index)?);
        process::watch_for_exit(backend.name());
        tracing::debug!(device = %context.info, name = context.info.name, checked, "opened");
        Ok(Self(Arc::new(Shared {
            backend,
            compiler: OnceLock::new(),
            pools: Pools::default(),
            engine: Engine::new(&context)?,
            imports: Imports::default(),
            checked,
            context,
        })))
    }

    /// What it is, and its limits.
    #[inline]
    pub fn info(&self) -> &DeviceInfo {
        &self.0.context.info
    }

    /// Whether it has an optional feature.
    pub fn has(&self, capability: Capability) -> bool {
        self.0.context.has(capability)
    }

    /// Its free and total memory now. What pools keep for reuse is not free.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.context().run("query memory", || self.context().raw.memory_info())
    }

    /// Makes a stream that allocates from the [primary pool](Self::primary_pool).
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(Priority::Normal)
    }

    /// Makes a stream whose work is scheduled before, or after, other streams'.
    pub fn stream_with_priority(&self, priority: Priority) -> Result<Stream> {
        let context = self.context();
        context.run("create a stream", || {
            Stream::new(self, context.raw.create_stream(priority)?, false)
        })
    }

    /// Blocks until the work on all its streams has finished, and frees what was waiting for that.
    pub fn synchronize(&self) -> Result<()> {
        let context = self.context();
        context.run_now("synchronize", || {
            self.0.pools.at_synchronization(|| {
                context.timelines().iter().try_for_each(|timeline| timeline.synchronize())?;
                context.sweep();
                Ok(())
            })?;
            context.profiler.report(context);
            Ok(())
        })
    }

    #[inline]
    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    /// Whether an operation may take a short cut: the device is well, this thread is in no special
    /// mode, and neither checked mode nor tracing wants to see it.
    #[inline(always)]
    pub(crate) fn is_undisturbed(&self) -> bool {
        !(process::stopped() || self.0.context.is_lost() || self.0.checked)
            && Mode::current() == Mode::Normal
            && !tracing::level_enabled!(tracing::Level::TRACE)
    }

    /// Fails unless a `thing` that belongs to `owner` can be used here.
    #[inline]
    pub(crate) fn check_owns(&self, thing: &str, owner: &Self) -> Result<()> {
        if self == owner { Ok(()) } else { Err(self.wrong_device(thing, owner)) }
    }

    #[cold]
    fn wrong_device(&self, thing: &str, owner: &Self) -> Error {
        let twin = if owner.to_string() == self.to_string() { "a separately opened " } else { "" };
        Error::new(ErrorKind::WrongDevice, format!("the {thing} belongs to {twin}{owner}"))
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

/// Its selector, such as `cuda:0`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
