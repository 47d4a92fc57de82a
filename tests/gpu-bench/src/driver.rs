//! The baselines' side: bare driver calls, with the context already current and a warm pool at the
//! maximum threshold, and cudarc's safe API as it comes. Both run the cubins that we do.
//!
//! Nothing here checks what it is given, and most raw objects last until the process ends.

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::sys::*;
use cudarc::driver::{CudaContext, CudaModule, CudaStream};
use gpu_runtime::compiler::DiskCache;
use gpu_runtime::{Device, Source};

/// Calls the driver. The benchmarks pass only live handles and ranges within their allocations.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        #[allow(clippy::macro_metavars_in_unsafe, reason = "only this benchmark's baselines use it")]
        // SAFETY: see above.
        unsafe { cudarc::driver::sys::$function($($argument),*) }.result()?
    }};
}
pub(crate) use cu;

/// [`cu`], for a function that gives a value through its first argument.
macro_rules! make {
    ($function:ident(_ $(, $argument:expr)*)) => {{
        let mut value = MaybeUninit::uninit();
        cu!($function(value.as_mut_ptr() $(, $argument)*));
        // SAFETY: the call succeeded.
        unsafe { value.assume_init() }
    }};
}

/// A raw handle, which any thread may use.
#[derive(Clone, Copy)]
pub struct Shared<T>(pub T);

// SAFETY: the driver is thread-safe.
unsafe impl<T> Send for Shared<*mut T> {}
// SAFETY: the driver is thread-safe.
unsafe impl<T> Sync for Shared<*mut T> {}

pub type RawKernel = Shared<CUfunction>;

pub struct Driver {
    pub context: Arc<CudaContext>,
    pub lane: Lane,
    pub safe_stream: Arc<CudaStream>,
    pub kernels: Kernels,
    architecture: String,
}

/// A raw stream, and the pool that it allocates from.
#[derive(Clone, Copy)]
pub struct Lane {
    stream: Shared<CUstream>,
    pool: Shared<CUmemoryPool>,
}

/// One cubin, loaded both ways.
pub struct Kernels {
    raw: Shared<CUmodule>,
    pub safe: Arc<CudaModule>,
}

impl Kernels {
    fn load(context: &Arc<CudaContext>, architecture: &str, source: &str) -> Result<Self> {
        let image = DiskCache::from_env()?
            .compile(&*gpu_runtime::compiler_for(architecture)?, &Source::new(source))?;
        let safe = context.load_module(cudarc::nvrtc::Ptx::from_binary(image.code().to_vec()))?;
        Ok(Self { raw: Shared(make!(cuModuleLoadData(_, image.code().as_ptr().cast()))), safe })
    }

    pub fn raw(&self, name: &str) -> Result<RawKernel> {
        Ok(Shared(make!(cuModuleGetFunction(_, self.raw.0, CString::new(name)?.as_ptr()))))
    }
}

impl Driver {
    pub fn new(device: &Device) -> Result<Self> {
        let (context, architecture) =
            (CudaContext::new(device.info().index)?, device.info().architecture.clone());
        let kernels = Kernels::load(&context, &architecture, gpu_kernels::BENCH)?;
        Ok(Self {
            lane: Lane::new(&context)?,
            safe_stream: context.new_stream()?,
            kernels,
            context,
            architecture,
        })
    }

    pub fn load(&self, source: &str) -> Result<Kernels> {
        Kernels::load(&self.context, &self.architecture, source)
    }
}

impl Lane {
    /// A stream with a new pool.
    pub fn new(context: &CudaContext) -> Result<Self> {
        // SAFETY: zero is a value of each of its enums, and a location is its type and an id.
        let properties = unsafe {
            CUmemPoolProps {
                allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location: std::mem::transmute::<[i32; 2], CUmemLocation>([1, context.cu_device()]),
                ..std::mem::zeroed()
            }
        };
        let (pool, mut threshold) = (make!(cuMemPoolCreate(_, &properties)), u64::MAX);
        let attribute = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        cu!(cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast()));
        Self { stream: Shared(std::ptr::null_mut()), pool: Shared(pool) }.sibling()
    }

    /// Another stream on the same pool.
    pub fn sibling(self) -> Result<Self> {
        Ok(Self {
            stream: Shared(make!(cuStreamCreate(_, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))),
            ..self
        })
    }

    /// Destroys the stream, which no copy of this lane may then use.
    pub fn destroy(self) -> Result<()> {
        cu!(cuStreamDestroy_v2(self.stream.0));
        Ok(())
    }

    pub fn stream(self) -> CUstream {
        self.stream.0
    }

    #[inline]
    pub fn alloc(self, bytes: usize) -> Result<u64> {
        Ok(make!(cuMemAllocFromPoolAsync(_, bytes, self.pool.0, self.stream.0)))
    }

    #[inline]
    pub fn free(self, address: u64) -> Result<()> {
        cu!(cuMemFreeAsync(address, self.stream.0));
        Ok(())
    }

    /// The pool's peak, after which its memory goes back.
    pub fn retire_pool(self) -> Result<u64> {
        let mut peak = 0u64;
        cu!(cuMemPoolGetAttribute(
            self.pool.0,
            CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
            (&raw mut peak).cast()
        ));
        cu!(cuMemPoolTrimTo(self.pool.0, 0));
        Ok(peak)
    }

    pub fn write<T>(self, source: &[T], destination: u64) -> Result<()> {
        cu!(cuMemcpyHtoDAsync_v2(
            destination,
            source.as_ptr().cast(),
            size_of_val(source),
            self.stream.0
        ));
        Ok(())
    }

    pub fn upload<T>(self, source: &[T]) -> Result<u64> {
        let address = self.alloc(size_of_val(source))?;
        self.write(source, address).map(|()| address)
    }

    /// Enqueues the copy: `destination` must be left alone until the stream is synchronised.
    pub fn read<T>(self, source: u64, destination: &mut [T]) -> Result<()> {
        cu!(cuMemcpyDtoHAsync_v2(
            destination.as_mut_ptr().cast(),
            source,
            size_of_val(destination),
            self.stream.0
        ));
        Ok(())
    }

    pub fn download<T: Clone + Default>(self, source: u64, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::default(); len];
        self.read(source, &mut values)?;
        self.synchronize().map(|()| values)
    }

    /// Each argument is a word, of which the kernel takes as many low bytes as it needs.
    #[inline]
    pub fn launch<const N: usize>(
        self,
        function: RawKernel,
        blocks: usize,
        threads: usize,
        mut arguments: [u64; N],
    ) -> Result<()> {
        let mut pointers =
            arguments.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
        let (blocks, threads) = (blocks as u32, threads as u32);
        cu!(cuLaunchKernel(
            function.0,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            self.stream.0,
            pointers.as_mut_ptr(),
            std::ptr::null_mut()
        ));
        Ok(())
    }

    /// [`launch`](Self::launch) with programmatic stream serialisation.
    pub fn launch_dependent<const N: usize>(
        self,
        function: RawKernel,
        blocks: usize,
        threads: usize,
        mut arguments: [u64; N],
    ) -> Result<()> {
        let mut pointers =
            arguments.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
        // SAFETY: zeroes are a value of both.
        let (mut attribute, mut config): (CUlaunchAttribute, CUlaunchConfig) =
            unsafe { std::mem::zeroed() };
        attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attribute.value.programmaticStreamSerializationAllowed = 1;
        (config.gridDimX, config.gridDimY, config.gridDimZ) = (blocks as u32, 1, 1);
        (config.blockDimX, config.blockDimY, config.blockDimZ) = (threads as u32, 1, 1);
        (config.hStream, config.attrs, config.numAttrs) = (self.stream.0, &raw mut attribute, 1);
        cu!(cuLaunchKernelEx(&config, function.0, pointers.as_mut_ptr(), std::ptr::null_mut()));
        Ok(())
    }

    pub fn record(self, event: CUevent) -> Result<()> {
        cu!(cuEventRecord(event, self.stream.0));
        Ok(())
    }

    pub fn wait(self, event: CUevent) -> Result<()> {
        cu!(cuStreamWaitEvent(self.stream.0, event, 0));
        Ok(())
    }

    pub fn synchronize(self) -> Result<()> {
        cu!(cuStreamSynchronize(self.stream.0));
        Ok(())
    }

    pub fn capture(self, work: impl FnOnce() -> Result<()>) -> Result<CUgraphExec> {
        let mut graph = std::ptr::null_mut();
        cu!(cuStreamBeginCapture_v2(
            self.stream.0,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        ));
        work()?;
        cu!(cuStreamEndCapture(self.stream.0, &mut graph));
        Ok(make!(cuGraphInstantiateWithFlags(_, graph, 0)))
    }

    pub fn replay(self, graph: CUgraphExec) -> Result<()> {
        cu!(cuGraphLaunch(graph, self.stream.0));
        Ok(())
    }
}

pub fn event() -> Result<CUevent> {
    Ok(make!(cuEventCreate(_, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)))
}

/// Pinned memory that holds a copy of `values`.
pub fn pinned<T: Copy>(values: &[T]) -> Result<&'static mut [T]> {
    let start = make!(cuMemHostAlloc(_, size_of_val(values), 0)).cast::<T>();
    // SAFETY: it is large enough, and is never freed.
    unsafe {
        start.copy_from_nonoverlapping(values.as_ptr(), values.len());
        Ok(std::slice::from_raw_parts_mut(start, values.len()))
    }
}
