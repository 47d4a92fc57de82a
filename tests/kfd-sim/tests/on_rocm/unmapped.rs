//! The simulator faults where a GPU would, on memory that is not mapped for it. On 2 GPUs.

use gpu_compiler::{DiskCache, Source};
use gpu_core::Launch;

use super::*;

/// Runs `work` on the first GPU, in a process of its own, where it must fault with `cause`. It gets
/// 2 MiB of that GPU's memory, and the address of 2 MiB that only the second GPU has.
fn assert_faults(cause: &str, work: impl Fn(&dyn Device, &dyn Stream, DevicePtr, DevicePtr)) {
    if let Some(output) = run_alone() {
        let said = String::from_utf8_lossy(&output.stderr);
        let parts = ["it works on its own memory", cause, "is not mapped for GPU 0"];
        return assert!(parts.iter().all(|part| said.contains(part)), "{output:?}");
    }
    let ((device, stream), peer) = (open(0), open(1).0);
    let [own, theirs] = [&device, &peer].map(|owner| {
        let range = owner.reserve_addresses(2 * MIB).unwrap();
        // SAFETY: the range is empty.
        unsafe { range.map(0, 2 * MIB) }.unwrap();
        range
    });
    work(&*device, &*stream, own.address(), own.address().offset(MIB));
    stream.synchronize().unwrap();
    eprintln!("it works on its own memory");
    work(&*device, &*stream, own.address(), theirs.address());
    // HIP 6 aborts, and HIP 7 gives an error.
    _ = stream.synchronize();
    std::process::exit(0);
}

#[test]
fn a_copy_from_it_faults() {
    assert_faults("copyBuffer", |_, stream, own, other| {
        // SAFETY: the simulator stops the copy if the GPU lacks either range.
        _ = unsafe { stream.copy(Transfer::new(other, own, MIB)) };
    });
}

#[test]
fn a_fill_of_it_faults() {
    assert_faults("fillBuffer", |_, stream, _, other| {
        // SAFETY: the simulator stops the fill if the GPU lacks the range.
        _ = unsafe { stream.fill(Fill::new(other, Pattern::U32(1), 1024)) };
    });
}

/// Launches a kernel that ignores `pointer`, and waits for it.
fn launch_with(device: &dyn Device, stream: &dyn Stream, output: DevicePtr, pointer: DevicePtr) {
    let source = Source::new(r#"extern "C" __global__ void mark(int *out, int *other) { *out = 1; }"#);
    let compiler = RocmBackend::new().compiler(&device.info().architecture).unwrap().unwrap();
    let image = DiskCache::from_env().unwrap().compile(&*compiler, &source).unwrap();
    // SAFETY: the code is that of the source above, whose parameters these are.
    unsafe {
        let module = device.load_module(image.code()).unwrap();
        let kernel = module.kernel("mark").unwrap();
        let arguments = [output, pointer].map(|address| address.0.to_ne_bytes());
        let arguments = arguments.each_ref().map(|bytes| &bytes[..]);
        let launch = Launch::new(&*kernel, 1.into(), 1.into(), &arguments);
        _ = stream.launch(&launch).and(stream.synchronize());
    }
}

#[test]
fn a_launch_that_points_to_it_faults() {
    assert_faults("argument 1 of `mark`", launch_with);
}

#[test]
fn a_launch_that_points_to_the_hosts_own_memory_faults() {
    let on_heap = vec![0_u8; 64];
    assert_faults("argument 1 of `mark`", |device, stream, own, other| {
        let is_first = other == own.offset(MIB);
        // Pointers with no memory behind them are those of empty buffers, and do no harm.
        let empty = device.reserve_addresses(2 * MIB).unwrap();
        let harmless = [DevicePtr(0), empty.address()];
        let pointers = if is_first { &harmless[..] } else { &[DevicePtr(on_heap.as_ptr() as u64)] };
        pointers.iter().for_each(|&pointer| launch_with(device, stream, own, pointer));
    });
}
