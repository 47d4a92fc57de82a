//! The host functions that candle-kernels would have nvcc compile.
//!
//! They launch the products with quantised weights, which GGUF models use. Each product is two calls:
//! one quantises the input into a workspace, and one multiplies. The kernels are candle's own, from
//! the sources that our `cudaforge` has embedded.
//!
//! The functions return nothing. So if either call fails, its error is kept in the product's output,
//! and whatever uses that gives it.

mod few_rows;
mod many_rows;

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use cudaforge::package::Package;
use gpu_runtime::{Device, Error, Grid, Module, Result, Source};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::driver::{CudaFunction, CudaStream, PushKernelArg};
use crate::error::{invalid, unsupported};
use crate::memory::Span;
use crate::source;

thread_local! {
    /// The stream that this thread's next product is for.
    static STREAM: RefCell<Option<Arc<CudaStream>>> = const { RefCell::new(None) };
    /// Why the input of that product was not quantised.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Whether a call to `cu_stream` is one of those whose result goes to these functions and nowhere
/// else. It then needs no real handle, which would end the stream's batching and fail a capture.
pub(crate) fn calls_only_our_launchers(caller: &Location<'_>) -> bool {
    let file = std::path::Path::new(caller.file());
    ["src/quantized/fast_mmvq.rs", "src/quantized/fast_mmq.rs"].iter().any(|it| file.ends_with(it))
}

/// What candle gets in place of the handle of `stream`.
pub(crate) fn stand_in_for(stream: &CudaStream) -> *mut c_void {
    let stream = stream.share();
    let token = Arc::as_ptr(&stream).cast_mut().cast();
    STREAM.set(Some(stream));
    token
}

/// One call of a launcher.
struct Call<'a> {
    stream: &'a CudaStream,
    sources: &'static str,
}

impl Call<'_> {
    fn device(&self) -> &Device {
        self.stream.context().device()
    }

    /// Each argument is cut to the size of its parameter.
    ///
    /// # Safety
    ///
    /// The arguments are sound for the kernel.
    unsafe fn launch(&self, kernel: &CudaFunction, grid: Grid, arguments: &[i64]) -> Result<()> {
        let mut launch = self.stream.launch_builder(kernel);
        arguments.iter().for_each(|it| _ = launch.arg(it));
        // SAFETY: the caller says so.
        unsafe { launch.launch_on(grid) }
    }

    /// The kernel `name`, from the module that `source` gives and that `module` stands for.
    fn kernel(
        &self,
        module: &str,
        name: &str,
        source: impl FnOnce(&Package) -> Result<Source>,
    ) -> Result<CudaFunction> {
        #[derive(Default)]
        struct Loaded {
            modules: FxHashMap<String, Module>,
            kernels: FxHashMap<String, CudaFunction>,
        }
        /// Each device has its own lock, which is held while a kernel is compiled.
        static ALL: Mutex<Vec<(Device, Arc<Mutex<Loaded>>)>> = Mutex::new(Vec::new());
        static PACKAGE: OnceLock<Result<Package>> = OnceLock::new();
        let (mut all, device) = (ALL.lock(), self.device());
        let at = all.iter().position(|it| it.0 == *device).unwrap_or(all.len());
        if at == all.len() {
            all.push((device.clone(), Arc::default()));
        }
        let loaded = all[at].1.clone();
        drop(all);
        let mut loaded = loaded.lock();
        if let Some(kernel) = loaded.kernels.get(name) {
            return Ok(kernel.clone());
        }
        if !loaded.modules.contains_key(module) {
            let unpack = || Ok(source::unpack(self.sources)?.unwrap_or_default().1);
            let package = PACKAGE.get_or_init(unpack).as_ref().map_err(Error::clone)?;
            loaded.modules.insert(module.to_owned(), device.compile(source(package)?)?);
        }
        let kernel = CudaFunction(loaded.modules[module].kernel(name)?);
        loaded.kernels.insert(name.to_owned(), kernel.clone());
        Ok(kernel)
    }
}

/// The arguments before the stream.
fn before_stream<const N: usize>(arguments: &[i64]) -> Result<[i64; N]> {
    let given = arguments.split_last().and_then(|(_, rest)| rest.try_into().ok());
    given.ok_or_else(|| invalid("our cudaforge and our cudarc are from different commits"))
}

/// A size or a stride that a kernel takes as an `int`.
fn int(value: i64) -> Result<u32> {
    let fits = u32::try_from(value).ok().filter(|&it| it <= i32::MAX as u32);
    fits.ok_or_else(|| {
        invalid(format!("a quantised product has a size of {value}, and must be under 2^31"))
    })
}

/// What every function that `compat/cudaforge/src/launchers.in.rs` adds to candle-kernels calls.
///
/// # Safety
///
/// The arguments are what the function `symbol` takes, and are sound for its kernels.
#[unsafe(no_mangle)]
unsafe fn gpu_runtime_candle_launcher(
    symbol: &'static str,
    sources: &'static str,
    arguments: &[i64],
) {
    type Launcher = unsafe fn(&Call<'_>, &str, &[i64]) -> Result<()>;
    // With where the output is among the arguments, for a product.
    const LAUNCHERS: [(&str, Launcher, Option<usize>); 4] = [
        ("launch_mmvq_gguf_quantize_q8_1_", few_rows::quantise, None),
        ("launch_mmvq_gguf_", few_rows::multiply, Some(2)),
        ("launch_mmq_quantize_q8_1_", many_rows::quantise, None),
        ("launch_mmq_gguf_", many_rows::multiply, Some(3)),
    ];
    let fail = |output: usize, error: Error| {
        if let Some(span) = arguments.get(output).and_then(|&it| Span::at(it as u64)) {
            span.memory.fail(error);
        }
    };
    let Some((prefix, launcher, output)) =
        LAUNCHERS.into_iter().find(|it| symbol.starts_with(it.0))
    else {
        let message =
            format!("candle's mixture-of-experts kernel `{symbol}` does not run on gpu-runtime");
        return fail(5, unsupported(message));
    };
    let stream = if output.is_some() { STREAM.take() } else { STREAM.with_borrow(Clone::clone) };
    let stream = stream.filter(|it| arguments.last() == Some(&(Arc::as_ptr(it) as i64)));
    let result = match (FAILURE.take(), stream) {
        (Some(error), _) if output.is_some() => Err(error),
        // SAFETY: the caller says so.
        (_, Some(stream)) => unsafe {
            launcher(&Call { stream: &stream, sources }, &symbol[prefix.len()..], arguments)
        },
        (_, None) => {
            Err(unsupported(format!("only candle-core can call `{symbol}` on gpu-runtime")))
        }
    };
    match (result, output) {
        (Ok(()), _) => {}
        (Err(error), Some(output)) => fail(output, error),
        (Err(error), None) => FAILURE.set(Some(error)),
    }
}
