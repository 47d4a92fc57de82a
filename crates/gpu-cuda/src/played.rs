//! Tests of what only other drivers and cards do, against a function table that plays the driver.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};

use crate::sys::*;
use gpu_core::{Attachment, Device, DeviceInfo, ErrorKind, KernelMemory, RawHandle};

use crate::api::Driver;
use crate::built_in::BuiltIns;
use crate::context::Context;
use crate::device::CudaDevice;
use crate::error::Status;

thread_local! {
    /// What the call under test answers.
    static ANSWER: Cell<Status> = const { Cell::new(Status::SUCCESS) };
    /// What it was given.
    static GIVEN: Cell<usize> = const { Cell::new(0) };
}

/// A driver whose calls succeed and do nothing, but for those that `change` replaces.
fn driver(change: impl FnOnce(&mut Driver)) -> &'static Driver {
    extern "C" fn succeed() -> Status {
        Status::SUCCESS
    }
    // SAFETY: every function gives a status, and a C function may ignore its arguments.
    let mut driver = unsafe { Driver::__all_as(succeed as *const ()) };
    change(&mut driver);
    Box::leak(Box::new(driver))
}

fn device(driver: &'static Driver, index: usize) -> CudaDevice {
    let mut info = DeviceInfo::new("cuda", index);
    info.total_memory = 1 << 30;
    let context = Context::retain(driver, index as CUdevice, info).unwrap();
    CudaDevice { built_ins: BuiltIns::of(&context), context }
}

#[test]
fn a_peer_beyond_the_hardwares_limit_is_still_connected() {
    unsafe extern "C" fn can_access(can: *mut c_int, _: CUdevice, _: CUdevice) -> Status {
        // SAFETY: the caller passes an integer.
        unsafe { can.write(1) };
        Status::SUCCESS
    }
    extern "C" fn enable(_: CUcontext, _: c_uint) -> Status {
        ANSWER.get()
    }
    let driver =
        driver(|cu| (cu.cuDeviceCanAccessPeer, cu.cuCtxEnablePeerAccess) = (can_access, enable));
    for (status, expected) in [(711, Ok(true)), (217, Ok(true)), (700, Err(ErrorKind::DeviceLost))]
    {
        ANSWER.set(Status(status));
        let connected = device(driver, 0).connect_peer(&device(driver, 1));
        assert_eq!(connected.map_err(|error| error.kind()), expected, "{status}");
    }
}

#[test]
fn managed_memory_is_attached_to_the_legacy_stream_globally() {
    extern "C" fn attach(_: CUstream, _: CUdeviceptr, _: usize, flags: c_uint) -> Status {
        GIVEN.set(flags as usize);
        Status::SUCCESS
    }
    let device = device(driver(|cu| cu.cuStreamAttachMemAsync = attach), 0);
    let managed = device.allocate_managed(8, Attachment::Host).unwrap();
    let (global, single) = (1, 4);
    for (handle, expected) in [(0, global), (0x100, single), (1, global)] {
        let handle = RawHandle::from_ptr(std::ptr::without_provenance_mut::<c_void>(handle));
        // SAFETY: this driver takes any handle.
        unsafe {
            let stream = device.borrow_stream(handle).unwrap();
            managed.attach(&*stream, Attachment::Stream(&*stream)).unwrap();
        }
        assert_eq!(GIVEN.get(), expected);
    }
}

#[test]
fn only_lasting_errors_lose_the_device() {
    // Those of which CUDA 13.0's `cuda.h` says that the process or the context cannot go on.
    let documented = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];
    let (uncorrectable, gone) = ([214, 220], [4, 709]);
    let driver = driver(|_| ());
    for code in 1..1000 {
        let error = Status(code).check(driver).unwrap_err();
        let lasts = [&documented[..], &uncorrectable, &gone].concat().contains(&code);
        assert_eq!(error.kind() == ErrorKind::DeviceLost, lasts, "{code}");
        assert_eq!(error.message().contains("stack"), [700, 714].contains(&code), "{code}");
    }
}

#[test]
fn kernel_memory_only_grows_and_a_refusal_says_why() {
    unsafe extern "C" fn get(bytes: *mut usize, _: CUlimit) -> Status {
        // SAFETY: the caller passes an integer.
        unsafe { bytes.write(GIVEN.get()) };
        Status::SUCCESS
    }
    extern "C" fn set(_: CUlimit, bytes: usize) -> Status {
        if ANSWER.get() == Status::SUCCESS {
            GIVEN.set(bytes);
        }
        ANSWER.get()
    }
    let device = device(driver(|cu| (cu.cuCtxGetLimit, cu.cuCtxSetLimit) = (get, set)), 0);
    for bytes in [4096, 1024] {
        device.grow_kernel_memory(KernelMemory::Heap, bytes).unwrap();
        assert_eq!(device.kernel_memory(KernelMemory::Heap).unwrap(), Some(4096));
    }
    for (status, memory, bytes, kind) in [
        (1, KernelMemory::Heap, 8192, ErrorKind::InvalidOperation),
        (1, KernelMemory::Stack, 1 << 20, ErrorKind::InvalidArgument),
        (2, KernelMemory::Stack, 1 << 18, ErrorKind::OutOfMemory),
    ] {
        ANSWER.set(Status(status));
        assert_eq!(device.grow_kernel_memory(memory, bytes).unwrap_err().kind(), kind, "{memory}");
    }
}

#[test]
fn an_image_from_a_later_major_release_names_both_versions() {
    unsafe extern "C" fn version(number: *mut c_int) -> Status {
        // SAFETY: the caller passes an integer.
        unsafe { number.write(12_040) };
        Status::SUCCESS
    }
    extern "C" fn load(
        _: *mut CUmodule,
        _: *const c_void,
        _: c_uint,
        _: *mut CUjit_option,
        _: *mut *mut c_void,
    ) -> Status {
        Status(200)
    }
    let device =
        device(driver(|cu| (cu.cuDriverGetVersion, cu.cuModuleLoadDataEx) = (version, load)), 0);
    for (release, is_blamed) in [("13.0", true), ("12.9", false)] {
        let image = format!("\x7fELF\0Cuda compilation tools, release {release}, V{release}.1\0");
        // SAFETY: this driver reads no image.
        let error = unsafe { device.load_module(image.as_bytes()) }.err().unwrap();
        let names_both = [release, "12.4"].iter().all(|part| error.message().contains(part));
        assert_eq!((error.kind(), names_both), (ErrorKind::InvalidImage, is_blamed), "{error}");
    }
}
