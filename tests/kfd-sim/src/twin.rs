//! A code object's twin: the same source, built for the host by `gpu-cpu`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gpu_compiler::{DiskCache, Image, Program};
use gpu_core::Dim3;
use gpu_cpu::twin;
use parking_lot::Mutex;

use crate::code_object::{KernelLayout, Variable};
use crate::config;
use crate::packet::Dispatch;

pub(crate) struct Twin {
    /// By the code object's symbols.
    kernels: HashMap<String, twin::Kernel>,
    variables: Mutex<Vec<SharedVariable>>,
    _home: Option<(Image, twin::Module)>,
}

/// A variable has one copy where HIP loaded it and one in the twin. Before and after each launch,
/// the bytes that have changed in either are written to the other.
struct SharedVariable {
    addresses: [u64; 2],
    /// Each copy as it was last seen. They can differ, as pointers to other variables do.
    last_seen: [Vec<u8>; 2],
}

impl Twin {
    /// # Safety
    ///
    /// `code` is loaded at `base` for as long as the twin runs kernels.
    pub(crate) unsafe fn build(code: &[u8], base: u64, variables: &[Variable]) -> Result<Self> {
        let kept = std::env::var_os("GPU_KEEP_SOURCES").context("GPU_KEEP_SOURCES is not set")?;
        let (source, real) = gpu_compiler::kept(&PathBuf::from(kept), code)?
            .context("its source is unknown, because it was not compiled under the simulator")?;
        let target = if config::get().architecture.wave_size == 64 { "cpu-warp64" } else { "cpu" };
        let compiler = twin::compiler(target).context("gpu-cpu has no compiler")?;
        let cache = DiskCache::from_env()?;
        let mut program = Program::new(cache.clone(), &*compiler, &source)?;
        // The code may be one part of a large source, and then its twin needs only a few.
        if program.parts() > 1 && real.kernels().len() * 2 > program.listing().kernels().len() {
            program = cache.compile(&*compiler, &source)?.into();
        }
        let (mut kernels, mut modules) = (HashMap::new(), HashMap::new());
        for kernel in real.kernels() {
            // The two compilers can mangle a name differently, and a source can hide kernels from one.
            let find = |name| program.listing().kernel(name);
            let Ok(same) = find(&kernel.symbol).or_else(|_| find(&kernel.name)) else { continue };
            let index = program.part_of(&same.symbol);
            let (_, module) = match modules.entry(index) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let host = program.part(Some(&*compiler), index)?;
                    // SAFETY: it is the source that the program under test trusts.
                    let module = unsafe { twin::Module::load(host.code())? };
                    entry.insert((host, module))
                }
            };
            kernels.insert(kernel.symbol.clone(), module.kernel(&same.symbol)?);
        }
        let home = modules.remove(&Program::VARIABLES);
        let share = |variable: &Variable| {
            let (host, module) = home.as_ref()?;
            let named =
                real.mangled_globals().iter().find(|(_, symbol)| *symbol == variable.symbol);
            let name = named.map_or(&variable.symbol, |(name, _)| name);
            let same = module.global(host.global_symbol(name)).ok()?;
            let addresses = [base + variable.offset, same.address.0];
            // SAFETY: both variables are loaded, and have this many bytes.
            let read = |address| unsafe { snapshot(address, same.bytes.min(variable.bytes)) };
            Some(SharedVariable { addresses, last_seen: addresses.map(read) })
        };
        let variables = Mutex::new(variables.iter().filter_map(share).collect());
        Ok(Self { kernels, variables, _home: home })
    }

    /// # Safety
    ///
    /// The kernel is sound with these arguments.
    pub(crate) unsafe fn run(
        &self,
        layout: &KernelLayout,
        dispatch: &Dispatch,
        arguments: &[&[u8]],
        is_cooperative: bool,
    ) -> Result<()> {
        let name = &layout.symbol;
        let kernel = self.kernels.get(name).with_context(|| format!("`{name}` has no twin"))?;
        let sizes: Vec<_> = arguments.iter().map(|argument| argument.len()).collect();
        let expected = kernel.parameter_sizes();
        ensure!(sizes == expected, "`{name}` takes {sizes:?} bytes, but its twin {expected:?}");
        let &Dispatch { block, threads, shared_memory, .. } = dispatch;
        let grid = Dim3::new(threads.x / block.x, threads.y / block.y, threads.z / block.z);
        let dynamic = shared_memory.saturating_sub(layout.static_shared_memory);

        self.exchange_variables();
        // SAFETY: the caller vouches for the kernel, and device addresses are the host's too.
        let result = unsafe { kernel.run(grid, block, dynamic, is_cooperative, arguments) };
        self.exchange_variables();
        result.with_context(|| format!("in `{name}`"))
    }

    fn exchange_variables(&self) {
        for SharedVariable { addresses, last_seen } in self.variables.lock().iter_mut() {
            for (from, to) in [(0, 1), (1, 0)] {
                // SAFETY: both copies stay loaded while kernels run.
                let now = unsafe { snapshot(addresses[from], last_seen[from].len()) };
                if now == last_seen[from] {
                    continue;
                }
                for (at, &byte) in now.iter().enumerate() {
                    if std::mem::replace(&mut last_seen[from][at], byte) != byte {
                        last_seen[to][at] = byte;
                        // SAFETY: as above, and a variable that has changed is writable.
                        unsafe { (addresses[to] as *mut u8).add(at).write_volatile(byte) };
                    }
                }
            }
        }
    }
}

/// # Safety
///
/// The range is readable.
unsafe fn snapshot(address: u64, bytes: usize) -> Vec<u8> {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(address as *const u8, bytes) }.to_vec()
}
