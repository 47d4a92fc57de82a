//! The backend's own kernels, for work that the driver's calls do slowly.
//!
//! They are PTX, which the driver itself translates, so they need no compiler. Loading waits for
//! every kernel that is running, so it is done when a device is first opened and never later. If it
//! fails, streams use the driver's calls.
//!
//! A launch carries all that it needs in its parameters, so it can join another library's graph
//! capture. Outside a capture, a long table of copies is in pinned memory, which is faster.

mod fill;
mod gather;
mod nodes;
mod slates;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use crate::sys::{CUdevice, CUfunction, CUstream};
use gpu_core::{Module, Result};
use parking_lot::Mutex;

pub(crate) use self::nodes::{SmallWork, TRANSFER_BYTES, WRITE_BYTES};
use self::slates::Slates;
use crate::context::{Context, Handle};
use crate::module::CudaModule;

/// Every CUDA 12 driver takes this, for every device that it supports.
const ANY_DEVICE: &str = ".version 6.0\n.target sm_50\n.address_size 64\n";

/// The threads of a usual block.
const THREADS: u32 = 256;
/// What a block moves when each of its threads takes four units of 16 bytes.
const BLOCK_BYTES: usize = 64 * THREADS as usize;

/// One device's kernels. Each is absent if the driver refused it.
pub(crate) struct BuiltIns {
    fill: Option<BuiltIn>,
    copy: Option<BuiltIn>,
    write: Option<BuiltIn>,
    short_gather: Option<BuiltIn>,
    long_gather: Option<(BuiltIn, Slates)>,
}

impl BuiltIns {
    /// The kernels of `context`'s device, which all who have it open share.
    pub(crate) fn of(context: &Arc<Context>) -> Arc<Self> {
        static LOADED: Mutex<Vec<(CUdevice, Weak<BuiltIns>)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock();
        let known = loaded.iter().find(|(device, _)| *device == context.device);
        if let Some(kernels) = known.and_then(|(_, kernels)| kernels.upgrade()) {
            return kernels;
        }
        let [fill, copy, write, short_gather, long_gather] = sources().map(|(name, source)| {
            BuiltIn::load(context, name, &source)
                .inspect_err(|error| tracing::info!(%error, name, "cannot load a built-in kernel"))
                .ok()
        });
        let slates = Slates::new(context)
            .inspect_err(|error| tracing::info!(%error, "cannot pin memory for batched copies"));
        let long_gather = long_gather.zip(slates.ok());
        let kernels = Arc::new(Self { fill, copy, write, short_gather, long_gather });
        loaded.retain(|(device, _)| *device != context.device);
        loaded.push((context.device, Arc::downgrade(&kernels)));
        kernels
    }
}

/// The name and the module of each field of [`BuiltIns`].
fn sources() -> [(&'static str, String); 5] {
    let [short, long] = gather::sources();
    [
        ("fill", include_str!("fill.ptx")),
        ("copy", include_str!("copy.ptx")),
        ("write", include_str!("write.ptx")),
        ("gather", &short),
        ("gather", &long),
    ]
    .map(|(name, source)| (name, format!("{ANY_DEVICE}{source}")))
}

struct BuiltIn {
    context: Arc<Context>,
    function: Handle<CUfunction>,
    _module: CudaModule,
}

impl BuiltIn {
    fn load(context: &Arc<Context>, name: &str, source: &str) -> Result<Self> {
        // SAFETY: the source is ours.
        let module = unsafe { CudaModule::load(context, source.as_bytes())? };
        // Looking it up also loads its code, which the driver would otherwise put off.
        let function = Handle(module.kernel(name)?.raw().as_ptr().cast());
        Ok(Self { context: context.clone(), function, _module: module })
    }

    /// Launches `rows` rows of `columns` blocks of `threads`.
    ///
    /// # Safety
    ///
    /// `stream` is live, and `arguments` point to values with which the kernel is sound.
    unsafe fn launch(
        &self,
        stream: CUstream,
        (columns, rows): (u32, u32),
        threads: u32,
        arguments: &mut [*const c_void],
    ) -> Result<()> {
        let (kernel, values) = (self.function.0, arguments.as_mut_ptr().cast());
        // SAFETY: the caller says so, and the driver only reads the arguments.
        self.context.enqueue(|cu| unsafe {
            (cu.cuLaunchKernel)(
                kernel,
                columns,
                rows,
                1,
                threads,
                1,
                1,
                0,
                stream,
                values,
                null_mut(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    #[ignore = "needs NVIDIA's assembler in PTXAS, which `cargo xtask check-kernels` gives it"]
    fn every_kernel_assembles_and_needs_no_stack() {
        let ptxas = std::env::var_os("PTXAS").expect("PTXAS is not set");
        for (name, source) in super::sources() {
            for target in ["sm_50", "sm_90", "sm_120"] {
                let output = Command::new(&ptxas)
                    .args(["-v", "-o", "/dev/null", "-arch", target, "--input-as-string", &source])
                    .output()
                    .unwrap();
                let log = String::from_utf8_lossy(&output.stderr);
                // A stack would mean that every thread copies the table.
                let is_good = output.status.success() && log.contains(" 0 bytes stack frame");
                assert!(is_good, "{name} for {target}: {log}");
            }
        }
    }
}
