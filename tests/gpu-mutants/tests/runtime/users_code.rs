//! Destructors, deleters and subscribers run where they cannot harm the runtime.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, mpsc};

use gpu_core::support::poll;
use gpu_mutants::Plan;
use gpu_runtime::{DevicePtr, DlpackTensor, ErrorKind, Stream};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::rig::{DEADLINE, hold, in_own_process, open};

/// Memory whose destructor takes a lock, as a Python object's takes the interpreter's.
struct Guarded(Vec<u8>, Arc<Mutex<mpsc::Sender<()>>>);

impl AsMut<[u8]> for Guarded {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.1.lock().unwrap().send(()).unwrap();
    }
}

#[test]
fn synchronising_never_waits_for_an_owners_destructor() {
    in_own_process(|| {
        let (device, (sender, dropped)) = (open(&Plan::lacking(&[])), mpsc::channel());
        let (stream, lock) = (device.stream().unwrap(), Arc::new(Mutex::new(sender)));
        let [registered, adopted] = [(); 2].map(|()| Guarded(vec![0; 4], lock.clone()));
        let held = lock.lock().unwrap();
        drop(device.register_host(registered).unwrap());
        let address = DevicePtr::from_ptr(adopted.0.as_ptr());
        // SAFETY: the CPU addresses the owner's vector.
        drop(unsafe { stream.adopt::<u8, _>(address, 4, adopted) }.unwrap());
        device.synchronize().unwrap();
        device.primary_pool().unwrap().trim(0).unwrap();
        drop(held);
        assert_eq!(dropped.iter().take(2).count(), 2);
    });
}

#[test]
fn a_refused_adoption_gives_the_owner_back() {
    let stream = open(&Plan::lacking(&[])).stream().unwrap();
    // SAFETY: it is refused.
    let refused = unsafe { stream.adopt::<u64, _>(DevicePtr(256), usize::MAX, "owner") };
    let refused = refused.unwrap_err();
    assert_eq!((refused.error.kind(), refused.value), (ErrorKind::Overflow, "owner"));
}

#[test]
fn a_tensor_dropped_in_a_capture_or_a_host_function_is_freed() {
    let device = open(&Plan::lacking(&[]));
    let stream = device.stream().unwrap();
    let [first, second] =
        [(); 2].map(|()| stream.export_dlpack(stream.alloc::<u8>(4).unwrap(), &[4]).unwrap());
    device.capture(|| stream.record().map(|_| drop(first))).unwrap();
    stream.host_function(|| drop(second)).unwrap();
    device.synchronize().unwrap();
    assert_eq!(device.primary_pool().unwrap().stats().unwrap().live, 0);
}

#[test]
fn another_librarys_tensor_is_imported_in_place_and_deleted_after_its_last_use() {
    let (theirs, ours) = (open(&Plan::lacking(&[])), open(&Plan::lacking(&[])));
    let (producer, stream) = (theirs.stream().unwrap(), ours.stream().unwrap());
    let original = producer.upload(&[1u32, 2, 3, 4]).unwrap();
    let address = original.address();
    let raw = producer.export_dlpack(original, &[2, 2]).unwrap().into_raw();
    // SAFETY: it is a valid tensor, ready on the host, whose deleter nothing else calls.
    let tensor = unsafe { DlpackTensor::from_raw(raw) };
    let (buffer, shape) = stream.import_dlpack::<u32>(tensor).unwrap();
    assert_eq!((buffer.address(), shape), (address, vec![2, 2]));

    let is_deleted = || theirs.primary_pool().unwrap().stats().unwrap().live == 0;
    let held = hold(&stream, DEADLINE);
    let download = stream.download(&buffer).unwrap();
    drop(buffer);
    std::thread::sleep(DEADLINE / 400);
    assert!(!is_deleted());
    drop(held);
    assert_eq!(download.wait().unwrap(), [1, 2, 3, 4]);
    assert!(poll::within(DEADLINE, || Ok(is_deleted())).unwrap());
}

struct Panicking;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Panicking {
    fn on_event(&self, _: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        panic!("the pipe is closed");
    }
}

#[test]
fn work_stays_ordered_when_a_subscriber_panics() {
    in_own_process(|| {
        let timeline = Targets::new().with_target("gpu_runtime::timeline", tracing::Level::TRACE);
        tracing_subscriber::registry().with(timeline).with(Panicking).init();
        let device = open(&Plan::lacking(&[]));
        let [writer, reader] = [(); 2].map(|()| device.stream().unwrap());
        let mut scratch = reader.alloc::<u8>(1).unwrap();
        // With the hold, one short of the backlog at which enqueueing reports.
        (0..1022).for_each(|_| reader.fill(&mut scratch, 0).unwrap());
        reader.completion().unwrap().wait().unwrap();
        let mut pinned = device.alloc_pinned::<u8>(1).unwrap();
        pinned.write().unwrap()[0] = 0;
        let _held = hold(&writer, DEADLINE / 100);
        assert!(catch_unwind(AssertUnwindSafe(|| writer.fill(&mut pinned, 7))).is_err());
        assert_eq!(pinned.read().unwrap(), [7]);
    });
}

/// A panic whose payload panics again when it is dropped, and so does that one's.
struct Bomb(u32);

impl Drop for Bomb {
    fn drop(&mut self) {
        if self.0 > 0 {
            resume_unwind(Box::new(Self(self.0 - 1)));
        }
    }
}

#[test]
fn a_panic_in_a_payload_or_in_an_unclaimed_result_harms_nothing() {
    in_own_process(|| {
        let stream = open(&Plan::lacking(&[]).strict()).stream().unwrap();
        let panicked = stream.host_function::<()>(|| resume_unwind(Box::new(Bomb(3)))).unwrap();
        assert_eq!(panicked.wait().unwrap_err().kind(), ErrorKind::HostFunctionPanicked);
        let held = hold(&stream, DEADLINE);
        drop((stream.host_function(|| Bomb(3)).unwrap(), held));
        assert_eq!(stream.host_function(|| 7).unwrap().wait().unwrap(), 7);
    });
}

#[test]
fn a_thread_locals_destructor_can_capture_and_replay() {
    struct Flush(Stream, mpsc::Sender<Vec<u8>>);
    impl Drop for Flush {
        fn drop(&mut self) {
            let Self(stream, result) = self;
            let (graph, ones) = stream.device().capture(|| stream.alloc_filled(2, 1)).unwrap();
            stream.replay(&graph).unwrap();
            result.send(stream.download(&ones).unwrap().wait().unwrap()).unwrap();
        }
    }
    thread_local!(static FLUSH: Cell<Option<Flush>> = const { Cell::new(None) });
    in_own_process(|| {
        let (device, (sender, result)) = (open(&Plan::lacking(&[])), mpsc::channel());
        std::thread::spawn(move || {
            // Thread-locals are destroyed newest first, so any that a capture has will be gone.
            FLUSH.set(Some(Flush(device.stream().unwrap(), sender)));
            device.capture(|| Ok::<_, gpu_runtime::Error>(())).unwrap();
        });
        assert_eq!(result.recv().unwrap(), [1, 1]);
    });
}
