use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use gpu_core::{Backend, Error, ErrorKind, Result};
use gpu_runtime::compiler::{DiskCache, Image};
use gpu_runtime::{Buffer, Bundle, Device, Grid, Kernel, Module, Source, Stream, View, ViewMut};
use parking_lot::Mutex;

use crate::{KernelFile, Profile, Suite};

pub(crate) const SUITE: KernelFile = KernelFile { name: "suite.cu", source: gpu_kernels::SUITE };
pub(crate) const GLOBALS: KernelFile =
    KernelFile { name: "globals.cu", source: gpu_kernels::GLOBALS };

/// The device under test, as a case sees it.
pub(crate) struct Subject {
    pub(crate) device: Device,
    /// Whether to run at full size.
    pub(crate) stress: bool,
    suite: Suite,
    module: OnceLock<Module>,
    images: Mutex<HashMap<&'static str, Image>>,
}

impl Subject {
    pub(crate) fn open(suite: &Suite) -> Result<Self> {
        let device = Device::from_backend(suite.backend.clone(), suite.device)?;
        Ok(Self {
            device,
            stress: suite.stress,
            suite: suite.clone(),
            module: OnceLock::new(),
            images: Mutex::default(),
        })
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.suite.backend
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.suite.profile
    }

    /// The same device, with no runtime above it.
    pub(crate) fn raw(&self) -> Result<Arc<dyn gpu_core::Device>> {
        self.backend().open(self.suite.device)
    }

    /// The same device, opened separately.
    pub(crate) fn reopen(&self) -> Result<Device> {
        Device::from_backend(self.backend().clone(), self.suite.device)
    }

    /// The next device, or where there is only one, that one opened separately.
    pub(crate) fn other_device(&self) -> Result<Device> {
        Device::from_backend(
            self.backend().clone(),
            (self.suite.device + 1) % self.backend().devices()?.len(),
        )
    }

    /// `quick`, or `full` under `--stress`.
    pub(crate) fn scale<T>(&self, quick: T, full: T) -> T {
        if self.stress { full } else { quick }
    }

    pub(crate) fn image(&self, file: KernelFile) -> Result<Image> {
        if let Some(image) = self.images.lock().get(file.name) {
            return Ok(image.clone());
        }
        let image = match &self.suite.kernels {
            Some(provide) => provide(&file)?,
            None => {
                let missing = || {
                    Error::new(
                        ErrorKind::CompilerUnavailable,
                        "give the suite its kernels with `Suite::kernels`",
                    )
                };
                let compiler =
                    self.backend().device_compiler(self.device.info())?.ok_or_else(missing)?;
                DiskCache::from_env()?
                    .compile(&*compiler, &Source::new(file.source).named(file.name))?
            }
        };
        self.images.lock().insert(file.name, image.clone());
        Ok(image)
    }

    pub(crate) fn load(&self, device: &Device, file: KernelFile) -> Result<Module> {
        // SAFETY: the backend's own compiler or author made the image.
        unsafe { device.load_bundle(&Bundle::new(vec![self.image(file)?])) }
    }

    /// A kernel of `suite.cu`. Get it before closing a latch: loading waits for the whole device.
    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        match self.module.get() {
            Some(module) => module.kernel(name),
            None => self
                .load(&self.device, SUITE)
                .and_then(|module| self.module.get_or_init(|| module).kernel(name)),
        }
    }

    pub(crate) fn streams<const N: usize>(&self) -> Result<[Stream; N]> {
        let streams = (0..N).map(|_| self.device.stream()).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|at| streams[at].clone()))
    }

    pub(crate) fn mixer(&self) -> Result<Mixer> {
        self.kernel("mix").map(Mixer)
    }
}

/// The kernel `mix`, which is safe to launch through this.
#[derive(Clone)]
pub(crate) struct Mixer(pub(crate) Kernel);

impl Mixer {
    /// Sets each `output` to `output * 31 + input + salt`.
    pub(crate) fn mix<'a>(
        &self,
        stream: &Stream,
        input: impl Into<View<'a, u32>>,
        output: impl Into<ViewMut<'a, u32>>,
        salt: u32,
    ) -> Result<()> {
        self.launch(stream, Some(input.into()), output.into(), salt)
    }

    /// [`mix`](Self::mix) with no input.
    pub(crate) fn stir<'a>(
        &self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, u32>>,
        salt: u32,
    ) -> Result<()> {
        self.launch(stream, None, output.into(), salt)
    }

    fn launch(
        &self,
        stream: &Stream,
        input: Option<View<'_, u32>>,
        output: ViewMut<'_, u32>,
        salt: u32,
    ) -> Result<()> {
        let n = input.map_or(output.len(), |input| input.len().min(output.len()));
        // SAFETY: both buffers have `n` elements.
        unsafe { stream.launch(&self.0, Grid::cover(n, 128), (input, output, salt, n as u32)) }
    }
}

/// What `mix` makes of one element.
pub(crate) fn mixed(output: u32, input: u32, salt: u32) -> u32 {
    output.wrapping_mul(31).wrapping_add(input).wrapping_add(salt)
}

/// A buffer's contents, once `stream` has got there.
pub(crate) fn contents<T: bytemuck::Pod + Send + Sync, K>(
    stream: &Stream,
    buffer: &Buffer<T, K>,
) -> Result<Vec<T>> {
    stream.download(buffer)?.wait()
}
