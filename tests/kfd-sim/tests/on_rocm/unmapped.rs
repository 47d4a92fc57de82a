//! The simulator faults where a GPU would, on memory that is not mapped for it. On 2 GPUs.

use std::ffi::c_int;
use std::ptr::null_mut;

use gpu_core::{Launch, Result};
use hip_runtime_sys::*;

use super::*;

/// Memory of `owner` that has addresses, and is granted to that GPU only if `is_granted`.
fn mapping(owner: c_int, is_granted: bool) -> DevicePtr {
    let (hip, mut address, mut memory) = (Hip::open().unwrap(), null_mut(), Default::default());
    let location = hipMemLocation { r#type: hipMemLocationTypeDevice, id: owner };
    let kind =
        hipMemAllocationProp { r#type: hipMemAllocationTypePinned, location, ..Default::default() };
    let access = hipMemAccessDesc { location, flags: hipMemAccessFlagsProtReadWrite };
    // SAFETY: the pointers are to locals, and each call takes what the earlier ones made.
    unsafe {
        assert_eq!((hip.hipSetDevice)(owner), hipSuccess);
        assert_eq!((hip.hipMemAddressReserve)(&mut address, 2 * MIB, 0, null_mut(), 0), hipSuccess);
        assert_eq!((hip.hipMemCreate)(&mut memory, 2 * MIB, &kind, 0), hipSuccess);
        assert_eq!((hip.hipMemMap)(address, 2 * MIB, 0, memory, 0), hipSuccess);
        assert!(!is_granted || (hip.hipMemSetAccess)(address, 2 * MIB, &access, 1) == hipSuccess);
    }
    DevicePtr::from_ptr(address)
}

/// In a process of its own, has the first GPU do `work` on memory of its own and each of two more
/// addresses. It must work with the first, and fault with the second, in `place`.
fn assert_faults(
    place: &str,
    addresses: impl FnOnce(&dyn Device) -> [DevicePtr; 2],
    work: fn(&dyn Device, &dyn Stream, DevicePtr, DevicePtr) -> Result<()>,
) {
    if let Some(output) = run_alone() {
        let said = String::from_utf8_lossy(&output.stderr);
        let bad = said.lines().find_map(|line| line.strip_prefix("now with "));
        let fault = format!("{place}: {} is not mapped for GPU 0", bad.expect(&said));
        // HIP 6 aborts, and HIP 7 gives an error.
        return assert!(said.contains(&fault) && !said.contains("Ok(())"), "{output:?}");
    }
    let (device, stream) = open(0);
    let (own, [good, bad]) = (mapping(0, true), addresses(&*device));
    let run = |address| work(&*device, &*stream, own, address).and_then(|()| stream.synchronize());
    run(good).unwrap();
    eprintln!("now with {:#x}", bad.0);
    eprintln!("{:?}", run(bad));
    std::process::exit(0);
}

fn granted_and_not(_: &dyn Device) -> [DevicePtr; 2] {
    [mapping(0, true), mapping(0, false)]
}

#[test]
fn a_copy_from_memory_that_was_never_granted_faults() {
    assert_faults("in HIP's `copyBuffer`", granted_and_not, |_, stream, own, other| {
        // SAFETY: the simulator stops the copy if the GPU lacks either range.
        unsafe { stream.copy(Transfer::new(other, own, MIB)) }
    });
}

#[test]
fn a_fill_of_memory_that_was_never_granted_faults() {
    assert_faults("in HIP's `fillBufferAligned`", granted_and_not, |_, stream, _, other| {
        // SAFETY: the simulator stops the fill if the GPU lacks the range.
        unsafe { stream.fill(Fill::new(other, Pattern::U32(1), 1024)) }
    });
}

/// Launches a kernel that writes to `output` and ignores `other`, and waits for it.
fn launch(
    device: &dyn Device,
    stream: &dyn Stream,
    output: DevicePtr,
    other: DevicePtr,
) -> Result<()> {
    let source = r#"extern "C" __global__ void mark(int *output, int *other) { *output = 1; }"#;
    let compiler = RocmBackend::new().compiler(&device.info().architecture)?.unwrap();
    let image = gpu_compiler::compile(&*compiler, &source.into())?;
    let arguments = [&output.0.to_ne_bytes()[..], &other.0.to_ne_bytes()];
    // SAFETY: the code is that of the source above, and its module outlives the work.
    unsafe {
        let module = device.load_module(image.code())?;
        stream.launch(&Launch::new(&*module.kernel("mark")?, 1.into(), 1.into(), &arguments))?;
        stream.synchronize()
    }
}

#[test]
fn a_launch_that_points_to_another_gpus_memory_faults() {
    assert_faults("in argument 1 of `mark`", |_| [mapping(0, true), mapping(1, true)], launch);
}

#[test]
fn a_launch_may_point_to_no_memory_but_not_to_the_hosts_own() {
    let on_heap = Box::new(7_u64);
    let addresses = |device: &dyn Device| {
        let empty = Box::leak(device.reserve_addresses(2 * MIB).unwrap());
        [empty.address(), DevicePtr((&raw const *on_heap) as u64)]
    };
    assert_faults("in argument 1 of `mark`", addresses, launch);
}
