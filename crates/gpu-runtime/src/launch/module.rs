use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use gpu_compiler::{Bundle, DiskCache, Image, KernelInfo, Source, Warning};
use gpu_core::{Capability, Error, ErrorKind, MemoryKind, Result};

use super::Kernel;
use crate::device::Device;
use crate::memory::{Allocation, Buffer, Owner, Region, View};
use crate::process;
use crate::progress::{Cost, get_or_try_init, poll_until};
use crate::sync::{Mutex, rank};

/// How long a load lets the work in flight drain. That work may be waiting for the caller.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// Kernels and variables, loaded on a device. It stays loaded while any of them is held or running.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let module = device.compile("__device__ int step = 3; __global__ void add(int* x) { *x += step; }")?;
/// assert_eq!(module.kernels()[0].to_string(), "add(*mut i32)");
/// assert_eq!(device.stream()?.download(&module.global::<i32>("step")?)?.wait()?, [3]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone)]
pub struct Module(Arc<Contents>);

struct Contents {
    code: Arc<Code>,
    /// Absent for a prebuilt image.
    image: Option<Image>,
    /// Kept, so that every handle to a variable is ordered with every other.
    globals: Mutex<rank::Directory, HashMap<String, Arc<Allocation>>>,
}

/// A backend's module, until the work that may use it has finished.
pub(super) struct Code {
    loaded: ManuallyDrop<Loaded>,
    pub(super) device: Device,
}

struct Loaded {
    /// Before `raw`, so that they are dropped first.
    kernels: Mutex<rank::Directory, HashMap<String, Arc<dyn gpu_core::Kernel>>>,
    raw: Box<dyn gpu_core::Module>,
}

impl Drop for Code {
    fn drop(&mut self) {
        if !process::stopped() {
            // SAFETY: taken once, here.
            let loaded = unsafe { ManuallyDrop::take(&mut self.loaded) };
            // Waiting for all work spares each launch from stamping its module.
            let context = self.device.context();
            context.retire(context.all_work(), Cost::Stalls(0), loaded);
        }
    }
}

impl Module {
    /// The kernels that it has, with their signatures. Empty for a prebuilt image.
    pub fn kernels(&self) -> &[KernelInfo] {
        self.0.image.as_ref().map_or(&[], Image::kernels)
    }

    /// What may be wrong with its source on this device. Each also went to `tracing`.
    pub fn warnings(&self) -> &[Warning] {
        self.0.image.as_ref().map_or(&[], Image::warnings)
    }

    /// Finds a kernel by its C++ name, such as `add` or `ops::scale<float>`, or by its symbol.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownSymbol`] lists the kernels present.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let code = &self.0.code;
        code.device.context().run("find a kernel", || {
            let info = self.0.image.as_ref().map(|image| image.kernel(name)).transpose()?;
            let symbol = info.map_or(name, |info| &info.symbol);
            // A driver may load a kernel's code only when it is first looked up.
            let find = || match code.loaded.kernels.lock().entry(symbol.to_owned()) {
                Entry::Occupied(entry) => Ok(entry.get().clone()),
                Entry::Vacant(entry) => {
                    Ok(entry.insert(code.loaded.raw.kernel(symbol)?.into()).clone())
                }
            };
            let raw = code.device.retry_when_out_of_memory(0, find)?;
            let parameters = info.map(|info| info.parameters.clone()).or_else(|| raw.parameters());
            Ok(Kernel::new(code.clone(), raw, info.map_or(name, |info| &info.name), parameters))
        })
    }

    /// A `__device__` or `__constant__` variable, as a buffer. Dropping the buffer frees nothing.
    ///
    /// A launch that uses the variable is ordered with other streams' use of it when it declares
    /// the buffer with [`Indirect`](crate::Indirect). Needs [`Capability::ModuleGlobals`].
    pub fn global<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let (code, context) = (&self.0.code, self.0.code.device.context());
        context.run("find a variable", || {
            context.require(Capability::ModuleGlobals)?;
            let symbol = self.0.image.as_ref().map_or(name, |image| image.global_symbol(name));
            let allocation = match self.0.globals.lock().entry(symbol.to_owned()) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => {
                    let global = code.loaded.raw.global(symbol)?;
                    let kind = MemoryKind::Unknown;
                    let allocation =
                        Allocation::new(&code.device, kind, global.address, global.bytes);
                    allocation.usage.add_alias(true);
                    entry.insert(allocation.backed_by(Owner(code.clone(), Cost::Free))).clone()
                }
            };
            let len = View::<T>::of(Region::whole(&allocation))?.len();
            Ok(Buffer::new(allocation, len))
        })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.kernels().iter().map(|kernel| &kernel.name).collect();
        write!(f, "Module({names:?} on {})", self.0.code.device)
    }
}

/// # Modules
impl Device {
    /// Compiles CUDA C++ for this device, and loads it. The result is kept in the user's disk cache.
    ///
    /// Pass the text, or a [`Source`] for files, headers, defines and templates. On the CPU backend
    /// it becomes native code in this process, so compile only what you trust.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Compile`] holds the compiler's log. [`ErrorKind::CompilerUnavailable`] says
    /// what was tried and what to install.
    pub fn compile(&self, source: impl Into<Source>) -> Result<Module> {
        self.context().run("compile", || {
            let architecture = &self.info().architecture;
            let compiler = get_or_try_init(&self.0.compiler, || {
                self.0.backend.device_compiler(self.info())?.ok_or_else(|| {
                    let message = format!(
                        "the backend has no compiler for {architecture}. Load a prebuilt image"
                    );
                    Error::new(ErrorKind::CompilerUnavailable, message)
                })
            })?;
            let image = DiskCache::from_env()?.compile(&**compiler, &source.into())?;
            // SAFETY: the backend's own compiler made it.
            unsafe { self.load(image.code(), Some(image.clone())) }
        })
    }

    /// Loads the image in `bundle` that suits this device. It needs no compiler.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidImage`] lists the bundle's targets when none suits.
    ///
    /// # Safety
    ///
    /// The bundle is trusted: loading runs its code, and launches believe its signatures.
    pub unsafe fn load_bundle(&self, bundle: &Bundle) -> Result<Module> {
        self.context().run("load a bundle", || {
            let image = bundle.image_for(self.info())?;
            // SAFETY: the caller trusts it.
            unsafe { self.load(image.code(), Some(image.clone())) }
        })
    }

    /// Loads code in the vendor's own format: PTX, a cubin or a fatbin, or an AMD code object.
    /// Kernels are then found by their symbols.
    ///
    /// # Safety
    ///
    /// The image is trusted and whole: drivers do not check it, and loading may run its code.
    pub unsafe fn load_image(&self, image: &[u8]) -> Result<Module> {
        self.context().run("load an image", || {
            // SAFETY: the caller trusts it.
            unsafe { self.load(image, None) }
        })
    }

    /// # Safety
    ///
    /// `code` is trusted, and `image` describes it.
    unsafe fn load(&self, code: &[u8], image: Option<Image>) -> Result<Module> {
        let context = self.context();
        self.prepare_for_a_stall()?;
        // SAFETY: the caller trusts the code, and `Code` keeps the module for all that use it.
        let load = || unsafe { context.raw.load_module(code) };
        let raw = self.retry_when_out_of_memory(code.len(), load)?;
        let loaded = ManuallyDrop::new(Loaded { kernels: Mutex::default(), raw });
        let code = Arc::new(Code { loaded, device: self.clone() });
        Ok(Module(Arc::new(Contents { code, image, globals: Mutex::default() })))
    }

    /// Lets the work in flight finish, where the driver would hold up every thread to wait for it.
    pub(super) fn prepare_for_a_stall(&self) -> Result<()> {
        let context = self.context();
        context.peer_waits.outlast(context)?;
        if context.raw.loading_stalls() {
            // Waiting here holds up nobody else. After a time-out, the driver does the waiting.
            let work = context.all_work();
            let _ = poll_until(Some(LONGEST_DRAIN), || context.check().map(|()| work.poll()));
        }
        Ok(())
    }
}
