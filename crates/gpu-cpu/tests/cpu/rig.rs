//! A device with a stream, and short ways to use them.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use gpu_compiler::{Image, Source};
use gpu_core::{Backend, Device, DevicePtr, Dim3, Launch, Module, Priority, Result, Stream};
use gpu_cpu::{CpuBackend, CpuConfig};

pub(crate) struct Rig {
    pub(crate) device: Arc<dyn Device>,
    pub(crate) stream: Box<dyn Stream>,
}

impl Rig {
    pub(crate) fn new(configure: impl FnOnce(&mut CpuConfig)) -> Self {
        let mut config = CpuConfig::default();
        configure(&mut config);
        let device = CpuBackend::with_config(config).open(0).unwrap();
        Self { stream: device.create_stream(Priority::Normal).unwrap(), device }
    }

    pub(crate) fn compile(&self, source: impl Into<Source>) -> Image {
        let compiler = CpuBackend::new().compiler(&self.device.info().architecture);
        gpu_compiler::compile(&*compiler.unwrap().unwrap(), &source.into()).unwrap()
    }

    pub(crate) fn load(&self, image: &Image) -> Box<dyn Module> {
        // SAFETY: the tests compiled it.
        unsafe { self.device.load_module(image.code()) }.unwrap()
    }

    /// Enqueues a kernel whose one parameter is a pointer.
    pub(crate) fn launch(
        &self,
        module: &dyn Module,
        symbol: &str,
        shape: [Dim3; 2],
        data: DevicePtr,
    ) -> Result<()> {
        let (kernel, arguments) = (module.kernel(symbol)?, [&data.0.to_ne_bytes()[..]]);
        let mut launch = Launch::new(&*kernel, shape[0], shape[1], &arguments);
        launch.shared_memory = kernel.limits().dynamic_shared_memory;
        // SAFETY: each test sizes `data` for its kernel, and synchronises before freeing it.
        unsafe { self.stream.launch(&launch) }
    }

    /// Runs a kernel over one zeroed `u32` for each thread.
    pub(crate) fn run(
        &self,
        module: &dyn Module,
        symbol: &str,
        grid: impl Into<Dim3>,
        block: impl Into<Dim3>,
    ) -> Result<Vec<u32>> {
        let shape = [grid.into(), block.into()];
        let mut data = vec![0; (shape[0].volume() * shape[1].volume()) as usize];
        self.launch(module, symbol, shape, DevicePtr::from_ptr(data.as_mut_ptr()))?;
        self.stream.synchronize().map(|()| data)
    }
}

/// Holds `stream` until the result is dropped, or for 20 seconds.
pub(crate) fn hold(stream: &dyn Stream) -> mpsc::Sender<()> {
    let (latch, opened) = mpsc::channel();
    let wait = move || _ = opened.recv_timeout(Duration::from_secs(20));
    stream.host_function(Box::new(wait)).unwrap();
    latch
}
