//! Our runtime as a guest in PyTorch's process. `capture.py` loads this library with ctypes.
//!
//! While PyTorch captures a graph in its default, global mode, CUDA forbids many calls on every
//! thread of the process, and one such call ruins the capture. Each scenario has the
//! runtime do one thing around a capture, in a process of its own, so that a failure names its cause.
//!
//! The script calls the exported functions in the order that they appear here. All but the first
//! give null, or the text of an error.

mod calls;
mod objects;
mod rig;
mod scenarios;
mod tensors;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow};
use gpu_runtime::{DevicePtr, RawHandle};
use rig::{Host, Rig};
use scenarios::Scenario;

thread_local! {
    static CURRENT: RefCell<Option<(Scenario, Rig)>> = const { RefCell::new(None) };
}

/// The text is leaked, since the process ends with its scenario.
fn to_c(text: String) -> *const c_char {
    CString::new(text.replace('\0', "")).unwrap_or_default().into_raw()
}

fn answer(body: impl FnOnce() -> Result<()>) -> *const c_char {
    let result =
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| Err(anyhow!("it panicked")));
    result.map_or_else(|error| to_c(format!("{error:#}")), |()| std::ptr::null())
}

fn step(step: impl FnOnce(Scenario, &mut Rig) -> Result<()>) -> *const c_char {
    answer(|| {
        CURRENT.with_borrow_mut(|current| {
            let (scenario, rig) = current.as_mut().context("no scenario is open")?;
            step(*scenario, rig)
        })
    })
}

/// The scenarios' names, with spaces between them. It does not touch the driver.
#[unsafe(no_mangle)]
pub extern "C" fn guest_scenarios() -> *const c_char {
    to_c(Vec::from_iter(scenarios::all().map(|(name, _)| name)).join(" "))
}

/// Opens the device for the scenario `name`.
///
/// # Safety
///
/// `name` is a C string. `stream` is the stream that PyTorch will capture, and `tensor` is `len`
/// words of its memory. Both are on the first device, and last as long as the process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn guest_open(
    name: *const c_char,
    stream: *mut c_void,
    tensor: u64,
    len: usize,
) -> *const c_char {
    answer(|| {
        // SAFETY: the caller says so.
        let name = unsafe { CStr::from_ptr(name) }.to_str()?;
        let (_, scenario) = scenarios::all().find(|it| it.0 == name).context("no such scenario")?;
        let host = Host { stream: RawHandle::from_ptr(stream), tensor: DevicePtr(tensor), len };
        CURRENT.set(Some((scenario, Rig::open(host)?)));
        Ok(())
    })
}

/// Runs after PyTorch has synchronised the device, and just before its capture begins.
#[unsafe(no_mangle)]
pub extern "C" fn guest_before() -> *const c_char {
    step(Scenario::before)
}

/// Runs on the capturing thread, between PyTorch's multiplying the tensor by 3 and its adding 1.
#[unsafe(no_mangle)]
pub extern "C" fn guest_during() -> *const c_char {
    step(Scenario::during)
}

/// Runs once `replays` replays have finished, and have turned a tensor of ones into `found`.
#[unsafe(no_mangle)]
pub extern "C" fn guest_after(replays: u32, found: u32) -> *const c_char {
    step(|scenario, rig| scenario.after(rig, replays, found))
}
