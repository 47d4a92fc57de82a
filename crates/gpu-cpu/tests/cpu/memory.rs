use std::io::Write;
use std::os::fd::AsFd;

use gpu_core::{Attachment, DevicePtr, ErrorKind, Memory, Priority, Sharing};

use crate::rig::{Rig, hold};

#[test]
fn a_pool_reuses_pending_frees_only_on_their_own_stream() {
    let rig = Rig::new(|config| config.memory_limit = Some(8 << 20));
    let (pool, stream) = (rig.device.create_pool(Sharing::Private).unwrap(), &*rig.stream);
    let other = rig.device.create_stream(Priority::Normal).unwrap();
    let latch = hold(stream);
    let first = pool.allocate(stream, 6 << 20).unwrap();
    // SAFETY: nothing uses the memory.
    let free = |address| unsafe { pool.free(stream, address) }.unwrap();
    free(first);
    assert_eq!(pool.allocate(&*other, 6 << 20).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(pool.allocate(stream, 3 << 20).unwrap(), first);
    free(first);
    pool.trim(0).unwrap();
    assert_eq!(pool.usage().unwrap().reserved, 6 << 20);
    drop(latch);
    stream.synchronize().unwrap();
    pool.trim(1 << 20).unwrap();
    assert_eq!(rig.device.memory_info().unwrap().free, 7 << 20);
    drop(pool);
    assert_eq!(rig.device.memory_info().unwrap().free, 8 << 20);
}

#[test]
fn requests_that_only_the_address_space_allows_are_out_of_memory() {
    let rig = Rig::new(|_| {});
    let (device, pool) = (&rig.device, rig.device.default_pool().unwrap());
    for bytes in [1 << 45, usize::MAX - 100, usize::MAX] {
        let errors = [
            device.allocate(bytes, Sharing::Exportable).err(),
            device.allocate_pinned(bytes).err(),
            device.allocate_managed(bytes, Attachment::Global).err(),
            pool.allocate(&*rig.stream, bytes).err(),
        ];
        assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::OutOfMemory; 4]);
    }
}

#[test]
fn an_imported_allocation_shows_the_exporters_bytes() {
    let rig = Rig::new(|_| {});
    let (pool, stream) = (rig.device.create_pool(Sharing::Exportable).unwrap(), &*rig.stream);
    let addresses = [300, 4].map(|bytes| pool.allocate(stream, bytes).unwrap());
    // SAFETY: the allocations are live and idle, and the handles are this backend's.
    unsafe {
        addresses[1].as_ptr::<u32>().write(77);
        let imported = rig.device.import_pool(pool.export().unwrap().as_fd()).unwrap();
        let handle = pool.export_allocation(addresses[1]).unwrap();
        let memory = imported.import_allocation(&handle, 4).unwrap();
        assert_ne!(memory.address(), addresses[1]);
        assert_eq!(memory.address().as_ptr::<u32>().read(), 77);
        addresses.iter().for_each(|&address| pool.free(stream, address).unwrap());
    }
}

/// Asks the kernel, for which a closed page is an error and not a signal.
fn host_can_read(memory: &dyn Memory) -> bool {
    let (_reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: only the system call reads the byte.
    writer.write(unsafe { std::slice::from_raw_parts(memory.address().as_ptr(), 1) }).is_ok()
}

#[test]
fn exclusive_managed_memory_is_closed_to_the_host_while_its_holder_is_busy() {
    let rig = Rig::new(|config| config.concurrent_managed_access = false);
    let module =
        rig.load(&rig.compile(r#"extern "C" __global__ void add(int* x) { x[-1] += 2; }"#));
    let idle = rig.device.create_stream(Priority::Normal).unwrap();
    let buffers = [Attachment::Global, Attachment::Host, Attachment::Host, Attachment::Host]
        .map(|attachment| rig.device.allocate_managed(4096, attachment).unwrap());
    for (buffer, stream) in [(&buffers[2], &*rig.stream), (&buffers[3], &*idle)] {
        // SAFETY: the buffer outlives the synchronisation.
        unsafe { buffer.attach(stream, Attachment::Stream(stream)) }.unwrap();
        stream.synchronize().unwrap();
    }
    let readable = || buffers.each_ref().map(|buffer| host_can_read(&**buffer));
    let (latch, end): (_, DevicePtr) = (hold(&*rig.stream), buffers[2].address().offset(4096));
    rig.launch(&*module, "add", [1.into(); 2], end).unwrap();
    assert_eq!(readable(), [false, true, false, true]);
    drop(latch);
    rig.stream.synchronize().unwrap();
    assert_eq!(readable(), [true; 4]);
    // SAFETY: the device is idle.
    assert_eq!(unsafe { end.as_ptr::<i32>().sub(1).read() }, 2);
}
