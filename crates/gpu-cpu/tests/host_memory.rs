//! This has a process to itself, since every device of a process shares the host's memory.

use gpu_core::{Backend, ErrorKind, Sharing};
use gpu_cpu::{CpuBackend, CpuConfig};

#[test]
fn free_memory_falls_once_for_a_device_and_follows_the_rest_of_the_host() {
    let backend = CpuBackend::with_config(CpuConfig::default());
    let [device, other] = [(); 2].map(|()| backend.open(0).unwrap());
    let free = || other.memory_info().unwrap().free as i64;
    let bytes = (free() / 8).min(512 << 20);
    // Other programs move the figure too, so one undisturbed round is enough.
    let falls_as_it_should = || {
        let start = free();
        let memory = device.allocate(bytes as usize, Sharing::Private).unwrap();
        let allocated = free();
        // SAFETY: it has that many bytes.
        unsafe { memory.address().as_ptr::<u8>().write_bytes(1, bytes as usize) };
        let touched = free();
        let _elsewhere = std::hint::black_box(vec![1_u8; bytes as usize]);
        let falls =
            [(start - allocated, bytes), (allocated - touched, 0), (touched - free(), bytes)];
        falls.iter().all(|(fall, expected)| (fall - expected).abs() < bytes / 2)
    };
    assert!((0..10).any(|_| falls_as_it_should()));

    let most = free() as usize / 4 * 3;
    let held = device.allocate(most, Sharing::Private).unwrap();
    let refusal = other.allocate(most, Sharing::Private).err().map(|error| error.kind());
    assert_eq!(refusal, Some(ErrorKind::OutOfMemory));
    drop(held);
    other.allocate(most, Sharing::Private).unwrap();
}
