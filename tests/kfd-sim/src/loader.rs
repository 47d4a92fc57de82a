//! Watches HIP load code objects, so that a dispatch's address leads back to its kernel.
//!
//! The four functions here call the HSA runtime's own, and change nothing that they do.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use gpu_core::{ErrorKind, Library};
use parking_lot::Mutex;

use crate::code_object::{CodeObject, KernelLayout};
use crate::packet::Dispatch;
use crate::page_table::Gpu;
use crate::twin::Twin;
use crate::{blit, config};

const SUCCESS: u32 = 0;

gpu_core::function_table! {
    /// The runtime's own functions. Its handles are all 64-bit numbers.
    struct Real {
        required {
            fn hsa_code_object_reader_create_from_memory(code: *const u8, bytes: usize, reader: *mut u64) -> u32;
            fn hsa_executable_load_agent_code_object(
                executable: u64, agent: u64, reader: u64, options: *const c_char, loaded: *mut u64,
            ) -> u32;
            fn hsa_executable_freeze(executable: u64, options: *const c_char) -> u32;
            fn hsa_executable_destroy(executable: u64) -> u32;
            fn hsa_executable_get_symbol_by_name(
                executable: u64, name: *const c_char, agent: *const u64, symbol: *mut u64,
            ) -> u32;
            fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: *mut c_void) -> u32;
        }
        optional {}
    }
}

fn real() -> &'static Real {
    static REAL: OnceLock<Real> = OnceLock::new();
    REAL.get_or_init(|| {
        let (name, missing) = ("libhsa-runtime64.so.1".into(), ErrorKind::BackendUnavailable);
        // SAFETY: the name is that of the runtime that is already loaded.
        unsafe {
            Library::open("HSA", [name], missing, "").and_then(|library| Real::load(&library))
        }
        .unwrap_or_else(|error| config::exit(&error.into()))
    })
}

struct Kernel {
    executable: u64,
    layout: KernelLayout,
    /// A failure to build the twin matters only if the kernel is launched.
    twin: Arc<Result<Twin>>,
}

/// Code by reader, until it is loaded.
static READ: Mutex<BTreeMap<u64, Vec<u8>>> = Mutex::new(BTreeMap::new());
/// The agent and the code by executable, until it is frozen.
static LOADED: Mutex<BTreeMap<u64, (u64, Vec<u8>)>> = Mutex::new(BTreeMap::new());
/// Kernels by the address of their descriptor.
static KERNELS: Mutex<BTreeMap<u64, Arc<Kernel>>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_code_object_reader_create_from_memory(
    code: *const u8,
    bytes: usize,
    reader: *mut u64,
) -> u32 {
    // SAFETY: the caller passes what the real function takes, and it checks for null.
    unsafe {
        let status = (real().hsa_code_object_reader_create_from_memory)(code, bytes, reader);
        if status == SUCCESS {
            READ.lock().insert(*reader, std::slice::from_raw_parts(code, bytes).to_vec());
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_executable_load_agent_code_object(
    executable: u64,
    agent: u64,
    reader: u64,
    options: *const c_char,
    loaded: *mut u64,
) -> u32 {
    // SAFETY: the caller passes what the real function takes.
    let status = unsafe {
        (real().hsa_executable_load_agent_code_object)(executable, agent, reader, options, loaded)
    };
    if let (SUCCESS, Some(code)) = (status, READ.lock().remove(&reader)) {
        LOADED.lock().insert(executable, (agent, code));
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_executable_freeze(executable: u64, options: *const c_char) -> u32 {
    // SAFETY: the caller passes what the real function takes.
    let status = unsafe { (real().hsa_executable_freeze)(executable, options) };
    let loaded = LOADED.lock().remove(&executable);
    if let (SUCCESS, Some((agent, code))) = (status, loaded)
        && let Err(error) = register(executable, agent, &code)
    {
        eprintln!("kfd-sim: cannot read a code object: {error:#}");
    }
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_executable_destroy(executable: u64) -> u32 {
    LOADED.lock().remove(&executable);
    KERNELS.lock().retain(|_, kernel| kernel.executable != executable);
    // SAFETY: the caller passes what the real function takes.
    unsafe { (real().hsa_executable_destroy)(executable) }
}

fn register(executable: u64, agent: u64, code: &[u8]) -> Result<()> {
    let CodeObject { kernels, variables } = CodeObject::parse(code)?;
    let Some(first) = kernels.first() else { return Ok(()) };
    let base = descriptor_address(executable, agent, &first.symbol)? - first.descriptor;
    // SAFETY: the code is loaded at `base` until the executable is destroyed.
    let twin = Arc::new(unsafe { Twin::build(code, base, &variables) });
    KERNELS.lock().extend(kernels.into_iter().map(|layout| {
        (base + layout.descriptor, Arc::new(Kernel { executable, layout, twin: twin.clone() }))
    }));
    Ok(())
}

fn descriptor_address(executable: u64, agent: u64, kernel: &str) -> Result<u64> {
    const KERNEL_OBJECT: u32 = 22;
    let (name, mut symbol, mut address) = (CString::new(format!("{kernel}.kd"))?, 0, 0_u64);
    // SAFETY: the executable is alive, and the pointers are to locals.
    let found = unsafe {
        (real().hsa_executable_get_symbol_by_name)(executable, name.as_ptr(), &agent, &mut symbol)
            == SUCCESS
            && (real().hsa_executable_symbol_get_info)(
                symbol,
                KERNEL_OBJECT,
                (&raw mut address).cast(),
            ) == SUCCESS
    };
    ensure!(found, "the runtime does not know the kernel `{kernel}`");
    Ok(address)
}

/// Runs a dispatch to its end.
///
/// # Safety
///
/// The runtime made it, and its kernel is sound.
pub(crate) unsafe fn run(gpu: Gpu, dispatch: &Dispatch, is_cooperative: bool) -> Result<()> {
    let Some(kernel) = KERNELS.lock().get(&dispatch.kernel).cloned() else {
        // SAFETY: only the runtime's own kernels bypass the loader.
        return unsafe { blit::run_hsa(gpu, dispatch) };
    };
    let layout = &kernel.layout;
    if layout.is_empty {
        return Ok(());
    }
    let arguments: Vec<_> = (layout.arguments.iter())
        // SAFETY: HIP packed the buffer by the same metadata.
        .map(|place| unsafe {
            std::slice::from_raw_parts(dispatch.arguments.add(place.start), place.len())
        })
        .collect();
    if let Some(name) = layout.symbol.strip_prefix(blit::HIP_PREFIX) {
        // SAFETY: the arguments are HIP's for its own kernel.
        return unsafe { blit::run_hip(gpu, name, &arguments) }
            .with_context(|| format!("in HIP's `{name}`"));
    }
    for &index in &layout.pointers {
        gpu.check_pointer(u64::from_ne_bytes(arguments[index].try_into()?))
            .with_context(|| format!("in argument {index} of `{}`", layout.symbol))?;
    }
    let twin = (*kernel.twin).as_ref();
    let twin = twin.map_err(|error| anyhow!("`{}` has no twin: {error:#}", layout.symbol))?;
    // SAFETY: the caller vouches for the kernel.
    unsafe { twin.run(layout, dispatch, &arguments, is_cooperative) }
}
