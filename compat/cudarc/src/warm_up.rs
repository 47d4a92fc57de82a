//! Fills an empty disk cache on the cores that would otherwise be idle.
//!
//! A program asks for its kernels one by one, and each takes about a second to compile. So while its
//! first module is being compiled, the package's others are too. The threads end before the load returns,
//! because a compiler that is still running when the process exits can crash it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use cudaforge::package::Package;
use gpu_runtime::compiler::{DiskCache, Program};
use gpu_runtime::{DeviceInfo, Result};
use parking_lot::Mutex;

use crate::{devices, source};

/// A module that takes longer than this to load was not in the cache.
const CACHED: Duration = Duration::from_millis(300);
/// With fewer, the others would delay the module that is wanted.
const FEWEST_CORES: usize = 8;
/// A compiler takes some hundred MiB.
const MOST_THREADS: usize = 16;
/// A module with more parts than this is a catalogue, of which a program uses little.
const MOST_PARTS: usize = 32;

/// Runs `load`, which compiles the module `name` of `package`.
pub(crate) fn beside<T>(
    package: &Package,
    name: &str,
    device: &DeviceInfo,
    load: impl FnOnce() -> T,
) -> T {
    static WARMED: Mutex<Vec<(String, Vec<String>)>> = Mutex::new(Vec::new());
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let key = (device.architecture.clone(), package.modules.clone());
    let mut warmed = WARMED.lock();
    let is_first = threads >= FEWEST_CORES && key.1.len() > 1 && !warmed.contains(&key);
    warmed.extend(is_first.then_some(key));
    drop(warmed);
    if !is_first {
        return load();
    }
    let (loading, loaded) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // Whatever fails here fails again when the program asks for it, and is reported then.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            if loaded.recv_timeout(CACHED) == Err(mpsc::RecvTimeoutError::Timeout) {
                let others = package.modules.iter().filter(|it| *it != name);
                Jobs::new(package, others.map(String::as_str), device).run(threads - 1);
            }
        });
        (load(), drop(loading)).0
    })
}

enum Job<'a> {
    Module(&'a str),
    Part(Arc<Program>, usize),
}

struct Jobs<'a> {
    package: &'a Package,
    device: &'a DeviceInfo,
    waiting: Mutex<VecDeque<Job<'a>>>,
    /// The modules that are not done. Parts are compiled only to pass the time until they are.
    modules: AtomicUsize,
}

impl<'a> Jobs<'a> {
    fn new(
        package: &'a Package,
        names: impl Iterator<Item = &'a str>,
        device: &'a DeviceInfo,
    ) -> Self {
        let waiting: VecDeque<_> = names.map(Job::Module).collect();
        Self { package, device, modules: waiting.len().into(), waiting: Mutex::new(waiting) }
    }

    fn run(&self, threads: usize) {
        let work = || {
            while self.modules.load(Relaxed) > 0 {
                let job = self.waiting.lock().pop_front();
                match job {
                    Some(job) => {
                        let is_module = matches!(job, Job::Module(_));
                        let _ = self.compile(job);
                        self.modules.fetch_sub(is_module.into(), Relaxed);
                    }
                    None => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        };
        std::thread::scope(|scope| {
            (0..threads).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work));
        });
    }

    fn compile(&self, job: Job<'_>) -> Result<()> {
        let compiler = devices::compiler(self.device)?;
        match job {
            Job::Part(program, index) => program.part(Some(&*compiler), index).map(drop),
            Job::Module(name) => {
                let source = source::file(self.package, name, self.device)?;
                let program = Arc::new(Program::new(DiskCache::from_env()?, &*compiler, &source)?);
                let parts = (1..program.parts()).filter(|_| program.parts() <= MOST_PARTS);
                self.waiting.lock().extend(parts.map(|index| Job::Part(program.clone(), index)));
                Ok(())
            }
        }
    }
}
