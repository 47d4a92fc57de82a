use std::process::Command;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use gpu_mutants::{Plan, Wrapper};
use gpu_runtime::{Backend, Bundle, Device, Grid, Kernel, Result, Stream, View, ViewMut};

pub const DEADLINE: Duration = Duration::from_secs(20);

pub fn open(plan: &Arc<Plan>) -> Device {
    Device::from_backend(Arc::new(Wrapper::new(plan.clone())), 0).unwrap()
}

/// Holds `stream` until the result is dropped, or for `longest`.
pub fn hold(stream: &Stream, longest: Duration) -> mpsc::Sender<()> {
    let (key, lock) = mpsc::channel();
    stream.host_function(move || _ = lock.recv_timeout(longest)).unwrap();
    key
}

/// Runs `body` in a process that runs the calling test alone, and must end well by the deadline.
pub fn in_own_process(body: impl FnOnce()) {
    const INSIDE: &str = "GPU_MUTANTS_OWN_PROCESS";
    if std::env::var_os(INSIDE).is_some() {
        // SAFETY: it only sets a timer, whose signal ends the process.
        unsafe { libc::alarm(DEADLINE.as_secs() as u32) };
        body();
        println!("{INSIDE}");
        std::process::exit(0);
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    let output = again.env(INSIDE, "1").output().unwrap();
    let ran = String::from_utf8_lossy(&output.stdout).contains(INSIDE);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && ran, "{}\n{said}", output.status);
}

static KERNELS: LazyLock<Bundle> = LazyLock::new(|| {
    let compiler = gpu_cpu::CpuBackend::new().compiler("cpu").unwrap().unwrap();
    Bundle::new(vec![
        gpu_runtime::compiler::compile(&*compiler, &gpu_kernels::SUITE.into()).unwrap(),
    ])
});

pub fn mix_kernel(device: &Device) -> Result<Kernel> {
    // SAFETY: the test compiled it.
    unsafe { device.load_bundle(&KERNELS) }?.kernel("mix")
}

/// Sets each `output` to `output * 31 + input + 1`.
pub fn mix<'a>(
    stream: &Stream,
    kernel: &Kernel,
    input: impl Into<View<'a, u32>>,
    output: impl Into<ViewMut<'a, u32>>,
) -> Result<()> {
    let (input, output) = (input.into(), output.into());
    let n = input.len().min(output.len());
    // SAFETY: both have `n` elements.
    unsafe { stream.launch(kernel, Grid::cover(n, 256), (input, output, 1u32, n as u32)) }
}
