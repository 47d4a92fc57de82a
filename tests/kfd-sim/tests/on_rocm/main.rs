//! What the conformance suite cannot ask of every backend, on AMD's real libraries over the
//! simulated driver. `cargo xtask check-rocm` runs each module on the machine that it needs.

mod loading;
mod other_library;
mod pools;
mod unmapped;

use std::ptr::NonNull;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use gpu_core::{
    Backend, Device, DevicePtr, ErrorKind, EventKind, Fill, Library, MemPool, Pattern, Priority,
    Sharing, Stream, Transfer,
};
use gpu_rocm::hsa::{AgentCache, Grain};
use gpu_rocm::{IpcEvents, RocmBackend};

const MIB: usize = 1 << 20;

fn open(index: usize) -> (Arc<dyn Device>, Box<dyn Stream>) {
    let device = RocmBackend::new().open(index).unwrap();
    assert!(device.info().simulated);
    let stream = device.create_stream(Priority::Normal).unwrap();
    (device, stream)
}

fn is_hip_6(device: &dyn Device) -> bool {
    device.info().driver_version.starts_with("HIP 6.")
}

/// Holds `stream` until the result is dropped, or for 20 seconds.
fn latch(stream: &dyn Stream) -> mpsc::Sender<()> {
    let (key, closed) = mpsc::channel();
    let hold = move || _ = closed.recv_timeout(Duration::from_secs(20));
    stream.host_function(Box::new(hold)).unwrap();
    key
}

/// The simulated GPU's memory is readable by the host.
fn peek(address: DevicePtr) -> u32 {
    // SAFETY: the tests pass live memory that no work is using.
    unsafe { address.as_ptr::<u32>().read() }
}

/// Runs the current test again in a process of its own, and gives its output. In that process it
/// gives `None`.
fn run_alone() -> Option<std::process::Output> {
    std::env::var_os("IS_ALONE").is_none().then(|| {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        again.env("IS_ALONE", "1").output().unwrap()
    })
}

/// On 2 sockets with 2 GPUs.
mod two_sockets {
    mod borrowed;
    mod neighbour;

    use super::*;

    #[test]
    fn host_and_kernarg_memory_come_from_the_nearest_cpu_and_the_gpu_reaches_them() {
        let agents = AgentCache::global().unwrap();
        for index in 0..2 {
            let (device, gpu) = (open(index).0, agents.by_hip_device(index).unwrap());
            let nearest = gpu.nearest_cpu.as_ref().unwrap();
            assert_eq!((nearest.cpu.node_id, nearest.is_fallback), (index as u32, false));
            assert_eq!(device.info().numa_node, Some(index as u32));
            let grains =
                [gpu.cpu_pool(), gpu.kernarg_pool(), gpu.pool].map(|pool| pool.unwrap().grain);
            assert_eq!(grains, [Grain::Fine, Grain::Fine, Grain::Coarse]);

            for memory in [agents.allocate_host(gpu, 5000), agents.allocate_kernarg(gpu, 5000)] {
                let memory = memory.unwrap();
                // SAFETY: the memory has this many bytes.
                unsafe { memory.as_ptr().write_bytes(7, memory.size()) };
                let expected = (nearest.cpu.agent.handle, vec![gpu.agent.handle]);
                assert_eq!(owner_and_users(memory.as_ptr()), expected);
            }
            let pinned = device.allocate_pinned(MIB).unwrap();
            assert_eq!(owner_and_users(pinned.host_address().unwrap()).0, nearest.cpu.agent.handle);
        }
        let error = agents.by_hip_device(2).unwrap_err();
        assert!(error.kind() == ErrorKind::UnknownDevice && error.message().contains("rocm:2"));
    }

    /// What the runtime says of `address`: whose pool it is from, and which GPUs can access it.
    fn owner_and_users(address: NonNull<u8>) -> (u64, Vec<u64>) {
        type Malloc = unsafe extern "C" fn(usize) -> *mut std::ffi::c_void;
        type Query =
            extern "C" fn(NonNull<u8>, &mut [u64; 7], Malloc, &mut u32, &mut *mut u64) -> u32;
        const AGENT_OWNER: usize = 5;
        let (mut info, mut count, mut users) = ([56, 0, 0, 0, 0, 0, 0], 0, std::ptr::null_mut());
        // SAFETY: `info` is a `hsa_amd_pointer_info_t` with its size set, and the runtime gives a
        // list of `count` agents.
        unsafe {
            let name = "libhsa-runtime64.so.1".into();
            let library = Library::open("HSA", [name], ErrorKind::Driver, "").unwrap();
            let query: Query = library.required("hsa_amd_pointer_info").unwrap();
            assert_eq!(query(address, &mut info, libc::malloc, &mut count, &mut users), 0);
            (info[AGENT_OWNER], std::slice::from_raw_parts(users, count as usize).to_vec())
        }
    }

    #[test]
    fn another_librarys_current_device_is_left_as_found() {
        let hip = hip_runtime_sys::Hip::open().unwrap();
        // SAFETY: there is a second device.
        assert_eq!(unsafe { (hip.hipSetDevice)(1) }, hip_runtime_sys::hipSuccess);
        let assert_unchanged = |after: &str| {
            let mut current = -1;
            // SAFETY: the pointer is to a local.
            unsafe { (hip.hipGetDevice)(&mut current) };
            assert_eq!(current, 1, "after {after}");
        };
        let (device, stream) = open(0);
        assert_unchanged("opening");
        let memory = device.allocate(MIB, Sharing::Private).unwrap();
        // SAFETY: the memory outlives the work.
        unsafe { stream.fill(Fill::new(memory.address(), Pattern::U8(1), MIB)) }.unwrap();
        stream.synchronize().unwrap();
        assert_unchanged("work");
        assert!(device.allocate(usize::MAX / 4, Sharing::Private).is_err());
        assert_unchanged("a failure");
        drop((memory, stream, device));
        assert_unchanged("drops");
    }

    #[test]
    fn a_block_whose_free_is_pending_on_another_stream_is_not_handed_out() {
        let (device, first) = open(0);
        let second = device.create_stream(Priority::Normal).unwrap();
        let pool = device.create_pool(Sharing::Private).unwrap();
        let block = pool.allocate(&*first, MIB).unwrap();
        let key = latch(&*second);
        // SAFETY: nothing uses the blocks.
        unsafe {
            pool.free(&*second, block).unwrap();
            let other = pool.allocate(&*first, MIB).unwrap();
            drop(key);
            pool.free(&*first, other).unwrap();
            assert_ne!(other, block);
        }
        [first, second].iter().for_each(|stream| stream.synchronize().unwrap());
        pool.trim(0).unwrap();
        assert_eq!(pool.usage().unwrap().reserved, 0);
    }

    #[test]
    fn a_pool_can_be_dropped_while_another_thread_frees() {
        let churn = |pool: &dyn MemPool, stream: &dyn Stream, count| {
            let blocks: Vec<_> = (0..count).map(|_| pool.allocate(stream, 256).unwrap()).collect();
            // SAFETY: nothing uses the blocks.
            blocks.into_iter().for_each(|block| unsafe { pool.free(stream, block) }.unwrap());
            stream.synchronize().unwrap();
        };
        std::thread::scope(|scope| {
            let dropper = scope.spawn(|| {
                let (device, stream) = open(0);
                for _ in 0..1000 {
                    churn(&*device.create_pool(Sharing::Private).unwrap(), &*stream, 2);
                }
            });
            let device = open(0).0;
            while !dropper.is_finished() {
                // Each plain free makes HIP look through every pool.
                drop(device.allocate(256, Sharing::Private).unwrap());
            }
        });
    }

    #[test]
    fn an_event_can_be_queried_while_another_thread_waits_for_it() {
        let (device, stream) = open(1);
        let (event, key) = (device.create_event(EventKind::Ordering).unwrap(), latch(&*stream));
        stream.record(&*event).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| event.synchronize().unwrap());
            for _ in 0..50 {
                std::thread::sleep(Duration::from_millis(1));
                assert!(!event.is_complete().unwrap());
            }
            drop(key);
        });
        drop(stream);
        assert!(event.is_complete().unwrap());
    }

    #[test]
    fn sharing_leaves_no_file_even_while_the_objects_live() {
        let (device, stream) = open(0);
        let (event, pool) =
            (device.create_ipc_event().unwrap(), device.create_pool(Sharing::Exportable).unwrap());
        stream.record(&*event).unwrap();
        let _handles = (event.export().unwrap(), pool.export().unwrap());
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let shared: Vec<_> =
            maps.lines().filter(|l| l.contains("/dev/shm/") || l.contains("ipc-event")).collect();
        assert!(
            shared.len() == 2 && shared.iter().all(|line| line.ends_with("(deleted)")),
            "{shared:#?}"
        );
    }
}

/// Work that HIP by itself refuses, or blocks the host for.
mod transfers {
    use gpu_core::{Attachment, Location, MemoryKind, Node, Operation, Transfer2d};

    use super::*;

    #[test]
    fn fills_and_copies_cross_from_one_mapping_into_the_next() {
        let (device, stream) = open(0);
        let range = device.reserve_addresses(6 * MIB).unwrap();
        let at = |offset| range.address().offset(offset);
        let fill = |value| Fill::new(at(2 * MIB - 8), Pattern::U32(value), 4);
        let copy = Transfer::new(at(2 * MIB - 8), at(4 * MIB - 4), 16);
        let rows = Transfer2d::new(Transfer::new(at(2 * MIB - 4), at(0), 4), 2, 4, 4 * MIB + 16);
        let results = || [at(2 * MIB + 4), at(4 * MIB + 8), at(4 * MIB + 16)].map(peek);
        // SAFETY: the range is mapped whole, and outlives the work.
        unsafe {
            (0..3).for_each(|part| range.map(part * 2 * MIB, 2 * MIB).unwrap());
            stream.fill(fill(1)).and(stream.copy(copy)).and(stream.copy_2d(rows)).unwrap();
            stream.synchronize().unwrap();
            assert_eq!(results(), [1; 3]);
            let operations =
                [Operation::Fill(fill(2)), Operation::Copy(copy), Operation::Copy2d(rows)];
            let graph = device.create_graph(&operations.map(|each| Node::new(each, &[]))).unwrap();
            stream.launch_graph(&*graph).and(stream.synchronize()).unwrap();
        }
        assert_eq!(results(), [2; 3]);
    }

    #[test]
    fn stated_kinds_cross_mappings_and_keep_host_copies_from_blocking() {
        let (device, stream) = open(0);
        let range = device.reserve_addresses(4 * MIB).unwrap();
        let pinned = device.allocate_pinned(MIB).unwrap();
        let (mapped, host) = (range.address().offset(2 * MIB - 4), pinned.address());
        let in_place = MemoryKind::Pinned { to_host: 0 };
        let mut fill = Fill::new(mapped, Pattern::U32(9), 2);
        let (mut down, mut across) =
            (Transfer::new(mapped, host, 8), Transfer::new(host, host.offset(8), 8));
        (fill.kind, down.source_kind) = (MemoryKind::Mapped, MemoryKind::Mapped);
        [down.destination_kind, across.source_kind, across.destination_kind] = [in_place; 3];
        // SAFETY: the range is mapped whole, both outlive the work, and the latch holds that back
        // during the first read.
        let key = unsafe {
            (0..2).for_each(|part| range.map(part * 2 * MIB, 2 * MIB).unwrap());
            host.offset(12).as_ptr::<u32>().write(0);
            let key = latch(&*stream);
            stream.fill(fill).and(stream.copy(down)).and(stream.copy(across)).unwrap();
            key
        };
        assert_eq!(peek(host.offset(12)), 0);
        drop(key);
        stream.synchronize().unwrap();
        assert_eq!(peek(host.offset(12)), 9);
    }

    #[test]
    fn work_on_host_memory_alone_is_enqueued_behind_a_latch() {
        let (device, stream) = open(0);
        let pinned = device.allocate_pinned(MIB).unwrap();
        let managed = device.allocate_managed(MIB, Attachment::Global).unwrap();
        let (from, to, key) = (pinned.address(), managed.address(), latch(&*stream));
        // SAFETY: both outlive the work, and the latch keeps it from running during the first read.
        unsafe {
            to.as_ptr::<u32>().write(0);
            stream.fill(Fill::new(from, Pattern::U16(3), 8)).unwrap();
            stream.copy(Transfer::new(from, to, 4)).unwrap();
            stream
                .copy_2d(Transfer2d::new(Transfer::new(from, to.offset(8), 4), 2, 4, 64))
                .unwrap();
            managed.prefetch(&*stream, 0..MIB, Location::Device).unwrap();
        }
        assert_eq!(peek(to), 0);
        drop(key);
        stream.synchronize().unwrap();
        assert_eq!([to, to.offset(72)].map(peek), [0x0003_0003; 2]);
    }
}

/// Address ranges that follow one another, on 2 GPUs.
mod ranges {
    use std::collections::HashSet;
    use std::os::fd::AsFd;

    use gpu_core::Protection;

    use super::*;

    #[test]
    fn a_command_that_outlives_its_range_does_not_harm_the_next_range() {
        let (device, stream) = open(0);
        let done = device.create_event(EventKind::Ordering).unwrap();
        let filled = |value| {
            let range = device.reserve_addresses(2 * MIB).unwrap();
            // SAFETY: the range is empty at first, and outlives the work.
            unsafe {
                range.map(0, 2 * MIB).unwrap();
                stream.fill(Fill::new(range.address(), Pattern::U32(value), 4)).unwrap();
            }
            // HIP keeps a command that only an event's queries have seen finish.
            stream.record(&*done).and(done.synchronize()).unwrap();
            assert_eq!(peek(range.address()), value);
            range
        };
        drop(filled(1));
        let next = filled(2);
        // Once later host functions have run, HIP has let both commands go.
        for _ in 0..2 {
            drop(latch(&*stream));
            stream.synchronize().unwrap();
        }
        drop((done, next));
    }

    #[test]
    fn pieces_of_unequal_sizes_are_mapped_and_imported() {
        const SIZES: [usize; 8] = [1, 3, 2, 7, 5, 1, 11, 4];
        let (device, stream) = open(0);
        let [own, imported] = [(); 2].map(|()| device.reserve_shared_addresses(128 * MIB).unwrap());
        let mut offset = 0;
        for (value, bytes) in (1..).zip(SIZES.map(|granules| granules * 2 * MIB)) {
            // SAFETY: the part is free in both ranges, which outlive the work.
            unsafe {
                own.map(offset, bytes).unwrap();
                let descriptor = own.export(offset).unwrap();
                imported.import(offset, bytes, descriptor.as_fd(), Protection::ReadWrite).unwrap();
                offset += bytes;
                let last = imported.address().offset(offset - 4);
                stream.fill(Fill::new(last, Pattern::U32(value), 1)).unwrap();
            }
            stream.synchronize().unwrap();
            assert_eq!(peek(own.address().offset(offset - 4)), value);
        }
    }

    #[test]
    fn a_dropped_range_frees_its_memory_and_its_addresses_serve_any_device() {
        let mut addresses = HashSet::new();
        for index in 0..2 {
            let (device, stream) = open(index);
            let free = || device.memory_info().unwrap().free;
            for bytes in [34, 48, 64].map(|count| count * MIB) {
                let range = device.reserve_addresses(bytes).unwrap();
                let last = range.address().offset(bytes - 4);
                // SAFETY: the range is empty at first, and outlives the work.
                unsafe {
                    range.map(0, bytes).unwrap();
                    stream.fill(Fill::new(last, Pattern::U32(7), 1)).unwrap();
                }
                stream.synchronize().unwrap();
                assert_eq!(peek(last), 7);
                addresses.insert(range.address());
                let before = free();
                drop(range);
                assert_eq!(free() - before, bytes as u64);
            }
        }
        assert_eq!(addresses.len(), 1);
        let device = open(0).0;
        let [one, other] = [(); 2].map(|()| device.reserve_addresses(64 * MIB).unwrap());
        assert_ne!(one.address(), other.address());
    }
}

/// HIP's own events, between this process and a copy of it.
mod hip_events {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    const NAME: &str =
        "hip_events::an_importer_sees_each_of_many_recordings_pending_and_no_file_is_left";
    const HANDLE: &str = "ON_ROCM_EVENT";

    /// Answers each `query` and `wait` on its input with whether the event is complete.
    fn importer(name: &str) {
        let (device, stream) = open(0);
        let mut handle = [0; 64];
        handle[..name.len()].copy_from_slice(name.as_bytes());
        // SAFETY: the handle is the parent's, which up to HIP 7.2 is a name and then zeros.
        let import = || unsafe { device.import_event(&handle) }.unwrap();
        // An import that comes and goes leaves the event to later ones.
        drop(import());
        let event = import();
        for request in std::io::stdin().lines() {
            if request.unwrap() == "wait" {
                stream.wait(&*event).unwrap();
            }
            eprintln!("{}", event.is_complete().unwrap());
        }
    }

    #[test]
    fn an_importer_sees_each_of_many_recordings_pending_and_no_file_is_left() {
        if let Ok(name) = std::env::var(HANDLE) {
            return importer(&name);
        }
        let device = RocmBackend::new().ipc_events(IpcEvents::Hip).open(0).unwrap();
        let stream = device.create_stream(Priority::Normal).unwrap();
        let event = device.create_ipc_event().unwrap();
        let name = String::from_utf8(event.export().unwrap()).unwrap().replace('\0', "");
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([NAME, "--exact", "--nocapture"]).env(HANDLE, &name).stdout(Stdio::null());
        let mut child = child.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut answers = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut ask = |request| {
            writeln!(child.stdin.as_ref().unwrap(), "{request}").unwrap();
            answers.next().unwrap().unwrap()
        };
        for round in 0..70 {
            let key = latch(&*stream);
            stream.record(&*event).unwrap();
            assert_eq!(ask("query"), "false", "round {round}");
            drop(key);
            assert_eq!(ask("wait"), "true", "round {round}");
        }
        assert!(child.wait().unwrap().success());
        let files = || {
            [format!("/dev/shm{name}"), name.replace("/hip_", "/tmp/")]
                .map(|file| std::fs::exists(file).unwrap())
        };
        assert_eq!(files(), [true, false]);
        drop(event);
        assert_eq!(files(), [false, false]);
    }

    #[test]
    fn an_event_that_is_alive_at_exit_leaves_no_file() {
        if let Some(output) = run_alone() {
            let said = String::from_utf8_lossy(&output.stderr);
            let file = said.lines().find(|line| line.starts_with("/dev/shm/hip_")).expect(&said);
            return assert!(output.status.success() && !std::fs::exists(file).unwrap(), "{said}");
        }
        let device = RocmBackend::new().ipc_events(IpcEvents::Hip).open(0).unwrap();
        let event = device.create_ipc_event().unwrap();
        let name = String::from_utf8(event.export().unwrap()).unwrap().replace('\0', "");
        let file = format!("/dev/shm{name}");
        assert!(std::fs::exists(&file).unwrap());
        eprintln!("{file}");
        std::process::exit(0);
    }
}

/// On a GPU of 256 MiB whose driver refuses every allocation of 96 MiB or more.
mod short_of_memory {
    use super::*;

    fn assert_usable(device: &dyn Device, stream: &dyn Stream) {
        let (memory, host) = (
            device.allocate(32 * MIB, Sharing::Private).unwrap(),
            device.allocate_pinned(4).unwrap(),
        );
        // SAFETY: both outlive the work.
        let value = unsafe {
            stream.fill(Fill::new(memory.address(), Pattern::U32(42), 8 * MIB)).unwrap();
            stream
                .copy(Transfer::new(memory.address().offset(32 * MIB - 4), host.address(), 4))
                .unwrap();
            stream.synchronize().unwrap();
            host.host_address().unwrap().cast::<u32>().read()
        };
        assert_eq!(value, 42);
    }

    #[test]
    fn a_refused_allocation_is_out_of_memory_on_every_path() {
        let (device, stream) = open(0);
        let (pool, bytes) = (device.create_pool(Sharing::Private).unwrap(), 96 * MIB);
        let range = device.reserve_addresses(bytes).unwrap();
        assert!(device.memory_info().unwrap().free > bytes as u64);
        for result in [
            device.allocate(bytes, Sharing::Private).map(drop),
            pool.allocate(&*stream, bytes).map(drop),
            // SAFETY: it is the whole range, which is empty.
            unsafe { range.map(0, bytes) },
        ] {
            let error = result.unwrap_err();
            assert_eq!(
                (error.kind(), error.vendor_code().unwrap().code),
                (ErrorKind::OutOfMemory, 2)
            );
        }
        assert_usable(&*device, &*stream);
    }

    #[test]
    fn a_full_device_recovers_when_memory_is_freed() {
        let (device, stream) = open(0);
        let attempts: Vec<_> =
            (0..9).map(|_| device.allocate(32 * MIB, Sharing::Private)).collect();
        let granted = attempts.iter().take_while(|attempt| attempt.is_ok()).count();
        assert!((5..8).contains(&granted), "{granted}");
        assert_eq!(attempts[granted].as_ref().err().unwrap().kind(), ErrorKind::OutOfMemory);
        drop(attempts);
        assert_usable(&*device, &*stream);
    }
}

/// HIP frees its devices at exit, and crashes if HSA's thread is then handling its last commands.
/// That race cannot be forced, so these check that nothing is left to race.
mod exiting {
    mod threads;

    use std::ffi::c_void;
    use std::sync::OnceLock;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use hsa_sys::{HSA_SIGNAL_CONDITION_EQ, HSA_STATUS_SUCCESS, HsaSignals};

    use super::*;

    type Question = Box<dyn Fn() -> bool + Send + Sync>;

    /// Runs `body` in a process that then exits, and gives the answer to its question as of the
    /// moment before HIP's destructors.
    fn answer_at_exit(body: fn(&dyn Device, &dyn Stream) -> Question) -> bool {
        static QUESTION: OnceLock<Question> = OnceLock::new();
        extern "C" fn answer() {
            // SAFETY: it takes any status.
            unsafe { libc::_exit(40 + i32::from(QUESTION.get().unwrap()())) }
        }
        if std::env::var_os("IS_EXITING").is_some() {
            // Exit handlers run newest first: the backend's, this one, and then HIP's.
            hip_runtime_sys::Hip::open().unwrap();
            // SAFETY: the handler only asks a question.
            unsafe { libc::atexit(answer) };
            let (device, stream) = open(0);
            QUESTION.get_or_init(|| body(&*device, &*stream));
            std::process::exit(0);
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args([std::thread::current().name().unwrap(), "--exact"]).env("IS_EXITING", "1");
        let output = again.output().unwrap();
        assert!(matches!(output.status.code(), Some(40 | 41)), "{output:?}");
        output.status.code() == Some(41)
    }

    #[test]
    fn work_in_flight_finishes() {
        assert!(answer_at_exit(|device, stream| {
            let memory = device.allocate(16 * MIB, Sharing::Private).unwrap();
            let event = device.create_event(EventKind::Ordering).unwrap();
            // SAFETY: the memory is large enough, and is never freed.
            unsafe { stream.fill(Fill::new(memory.address(), Pattern::U32(1), 4 * MIB)) }.unwrap();
            stream.record(&*event).unwrap();
            std::mem::forget(memory);
            Box::new(move || event.is_complete().unwrap())
        }));
    }

    #[test]
    fn handlers_that_are_due_return() {
        static HAS_RETURNED: AtomicBool = AtomicBool::new(false);
        extern "C" fn dawdle(_: i64, _: *mut c_void) -> bool {
            std::thread::sleep(Duration::from_millis(50));
            HAS_RETURNED.store(true, SeqCst);
            false
        }
        assert!(answer_at_exit(|_, _| {
            let (hsa, mut signal) = (HsaSignals::open().unwrap(), Default::default());
            let (equal, none) = (HSA_SIGNAL_CONDITION_EQ, std::ptr::null_mut());
            // SAFETY: the pointer is to a local, and the handler takes no data.
            let status = unsafe {
                (hsa.hsa_signal_create)(0, 0, std::ptr::null(), &mut signal);
                (hsa.hsa_amd_signal_async_handler)(signal, equal, 0, dawdle, none)
            };
            assert_eq!(status, HSA_STATUS_SUCCESS);
            Box::new(|| HAS_RETURNED.load(SeqCst))
        }));
    }

    #[test]
    fn a_stream_that_is_held_does_not_hold_the_process() {
        assert!(!answer_at_exit(|device, stream| {
            let event = device.create_event(EventKind::Ordering).unwrap();
            std::mem::forget(latch(stream));
            stream.record(&*event).unwrap();
            Box::new(move || event.is_complete().unwrap())
        }));
    }
}
