//! While another library captures a graph.

use gpu_core::{Advice, Attachment, Launch, Location, Node, Operation, Result, Transfer2d};
use hip_runtime_sys::*;

use crate::other_library::TheirStream;
use crate::*;

/// Makes, uses and drops one kind of object.
type Use = fn(&dyn Device, &dyn Stream) -> Result<()>;

const USES: [(&str, Use); 9] = [
    ("streams and events", streams_and_events),
    ("memory", memory),
    ("managed memory", managed_memory),
    ("pools", pools),
    ("address ranges", address_ranges),
    ("modules and graphs", modules_and_graphs),
    ("a capture of our own", own_capture),
    ("sharing", sharing),
    ("peers", peers),
];

/// HIP 7 refuses new pools, new managed memory and advice during a capture, but leaves that whole.
fn unless_refused<T>(device: &dyn Device, made: Result<T>) -> Result<Option<T>> {
    match made {
        Err(error) if error.kind() == ErrorKind::NotCapturable && !is_hip_6(device) => Ok(None),
        made => made.map(Some),
    }
}

fn streams_and_events(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let other = device.create_stream(Priority::High)?;
    let start = device.create_event(EventKind::Timing)?;
    let end = device.create_event(EventKind::Timing)?;
    stream.record(&*start)?;
    stream.host_function(Box::new(|| ()))?;
    stream.record(&*end)?;
    other.wait(&*end)?;
    other.synchronize()?;
    end.synchronize()?;
    end.elapsed_since(&*start).map(drop)
}

fn memory(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let mut host = vec![0_u8; MIB];
    let (memory, pinned) = (device.allocate(MIB, Sharing::Private)?, device.allocate_pinned(MIB)?);
    // SAFETY: all three outlive the work, and the vector outlives its registration.
    unsafe {
        let registered = device.register_host(NonNull::from(&mut host[..]).cast(), MIB)?;
        let download = Transfer::new(memory.address(), pinned.address(), 8);
        stream.fill(Fill::new(memory.address(), Pattern::U8(1), MIB))?;
        stream.copy_2d(Transfer2d::new(download, 2, 8, 8))?;
        stream.copy(Transfer::new(
            pinned.address().offset(4),
            registered.address().offset(16),
            8,
        ))?;
        stream.synchronize()?;
    }
    assert_eq!(host[15..25], [0, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
    device.memory_info().map(drop)
}

fn managed_memory(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let managed = unless_refused(device, device.allocate_managed(MIB, Attachment::Global))?;
    let Some(managed) = managed else { return Ok(()) };
    managed.advise(0..MIB, Advice::ReadMostly)?;
    // SAFETY: it outlives the work.
    unsafe {
        managed.attach(stream, Attachment::Stream(stream))?;
        managed.prefetch(stream, 0..MIB, Location::Device)?;
    }
    stream.synchronize()
}

fn pools(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let other = device.create_stream(Priority::Normal)?;
    let own = unless_refused(device, device.create_pool(Sharing::Private))?;
    for pool in own.into_iter().chain([device.default_pool()?]) {
        for freer in [stream, &*other] {
            // SAFETY: nothing uses the block.
            unsafe { pool.free(freer, pool.allocate(stream, MIB)?)? };
            freer.synchronize()?;
        }
        pool.trim(0)?;
        pool.usage()?;
    }
    Ok(())
}

fn address_ranges(device: &dyn Device, _: &dyn Stream) -> Result<()> {
    let range = device.reserve_addresses(2 * MIB)?;
    // SAFETY: it is the whole range, which is empty.
    unsafe { range.map(0, 2 * MIB) }
}

fn modules_and_graphs(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let compiler = RocmBackend::new().compiler(&device.info().architecture)?.unwrap();
    let source = r#"__device__ int count; extern "C" __global__ void add() { count += 1; }"#;
    let image = gpu_compiler::compile(&*compiler, &source.into())?;
    // SAFETY: the kernel takes nothing, and the module outlives the work.
    unsafe {
        let module = device.load_module(image.code())?;
        let kernel = module.kernel("add")?;
        let launch = Launch::new(&*kernel, 1.into(), 1.into(), &[]);
        let clear = Fill::new(module.global("count")?.address, Pattern::U32(0), 1);
        let operations = [Operation::Fill(clear), Operation::Launch(launch)];
        let graph = device.create_graph(&operations.map(|each| Node::new(each, &[])))?;
        kernel.resident_blocks(64, 0)?;
        graph.update(1, &operations[1])?;
        stream.launch_graph(&*graph)?;
        stream.launch(&launch)?;
        stream.synchronize()
    }
}

fn own_capture(_: &dyn Device, stream: &dyn Stream) -> Result<()> {
    // SAFETY: nothing else uses the stream.
    unsafe { stream.capture_foreign(&mut || ()) }.map(drop)
}

fn sharing(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    device.allocate(MIB, Sharing::Exportable)?.export()?;
    if let Some(pool) = unless_refused(device, device.create_pool(Sharing::Exportable))? {
        pool.export()?;
    }
    let with_hips_events = RocmBackend::new().ipc_events(IpcEvents::Hip).open(0)?;
    for event in [device.create_ipc_event()?, with_hips_events.create_ipc_event()?] {
        stream.record(&*event)?;
        event.synchronize()?;
    }
    Ok(())
}

fn peers(device: &dyn Device, stream: &dyn Stream) -> Result<()> {
    let peer = RocmBackend::new().open(1)?;
    let (from, to) =
        (peer.allocate(MIB, Sharing::Private)?, device.allocate(MIB, Sharing::Private)?);
    assert!(device.connect_peer(&*peer)?);
    // SAFETY: both outlive the work.
    unsafe { stream.copy_from_peer(&*peer, Transfer::new(from.address(), to.address(), MIB))? };
    stream.synchronize()
}

#[test]
fn no_call_or_drop_on_any_thread_breaks_the_capture_or_fails() {
    let (device, stream) = open(0);
    for (name, body) in USES {
        let here = || body(&*device, &*stream).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(TheirStream::new().capture(here), "{name}, on the capturing thread");
        let elsewhere = || std::thread::scope(|scope| _ = scope.spawn(here));
        assert!(TheirStream::new().capture(elsewhere), "{name}, on another thread");
    }
}

#[test]
fn pools_and_managed_memory_from_before_the_capture_work_and_are_dropped_in_it() {
    let (device, stream) = open(0);
    let pool = device.create_pool(Sharing::Exportable).unwrap();
    let managed = device.allocate_managed(MIB, Attachment::Global).unwrap();
    // SAFETY: nothing uses the block, and the managed memory outlives the work.
    let work = || unsafe {
        pool.free(&*stream, pool.allocate(&*stream, MIB)?).and(pool.export())?;
        unless_refused(&*device, managed.advise(0..MIB, Advice::ReadMostly))?;
        managed.attach(&*stream, Attachment::Stream(&*stream))?;
        managed.prefetch(&*stream, 0..MIB, Location::Device).and(stream.synchronize())
    };
    assert!(TheirStream::new().capture(|| work().unwrap()));
    assert!(TheirStream::new().capture(|| drop((pool, managed))));
    // The pool has gone by the time of the next, and its exported page with it.
    drop(device.create_pool(Sharing::Private).unwrap());
    assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("/dev/shm/0x"));
}

#[test]
fn the_threads_capture_mode_is_left_as_found() {
    let hip = Hip::open().unwrap();
    let exchange = |mut mode| {
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { (hip.hipThreadExchangeStreamCaptureMode)(&mut mode) }, hipSuccess);
        mode
    };
    exchange(hipStreamCaptureModeThreadLocal);
    let (device, stream) = open(1);
    memory(&*device, &*stream).unwrap();
    assert!(device.allocate(1 << 46, Sharing::Private).is_err());
    assert_eq!(exchange(hipStreamCaptureModeGlobal), hipStreamCaptureModeThreadLocal);
}
