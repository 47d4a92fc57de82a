//! Exit and fork, where a driver must be left alone.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use gpu_mutants::Plan;
use gpu_runtime::{ErrorKind, ManagedOptions, Result, Stream};

use crate::rig::{DEADLINE, hold, in_own_process, mix_kernel, open};

/// Long enough for any thread of ours that still polls to do so.
const A_WHILE: Duration = Duration::from_millis(100);

fn on_exit(handler: extern "C" fn()) {
    // SAFETY: a panic in the handler aborts.
    assert_eq!(unsafe { libc::atexit(handler) }, 0);
}

/// A thread that awaits `stream`, which is held for longer than the test takes.
fn await_in_vain(stream: &Stream) -> JoinHandle<Result<()>> {
    std::mem::forget(hold(stream, 2 * DEADLINE));
    let completion = stream.completion().unwrap();
    let thread = std::thread::spawn(|| pollster::block_on(completion));
    std::thread::sleep(A_WHILE);
    thread
}

#[test]
fn our_threads_are_quiet_before_an_exit_handler_that_the_driver_added_late() {
    static PLAN: OnceLock<Arc<Plan>> = OnceLock::new();
    extern "C" fn tear_the_driver_down() {
        let calls = || PLAN.get().unwrap().calls();
        let before = calls();
        std::thread::sleep(A_WHILE);
        assert_eq!(calls(), before);
    }
    in_own_process(|| {
        let stream = open(PLAN.get_or_init(|| Plan::lacking(&[]))).stream().unwrap();
        await_in_vain(&stream);
        drop(stream);
        on_exit(tear_the_driver_down);
    });
}

#[test]
fn a_thread_locals_destructor_can_await() {
    struct Flush(Stream);
    impl Drop for Flush {
        fn drop(&mut self) {
            let held = hold(&self.0, DEADLINE);
            let flushed = self.0.host_function(|| 7).unwrap();
            let mut task = std::task::Context::from_waker(std::task::Waker::noop());
            let mut flushed = std::pin::pin!(flushed);
            assert!(flushed.as_mut().poll(&mut task).is_pending());
            std::thread::spawn(|| {
                std::thread::sleep(A_WHILE);
                drop(held);
            });
            assert_eq!(pollster::block_on(flushed).unwrap(), 7);
        }
    }
    thread_local!(static FLUSH: RefCell<Option<Flush>> = const { RefCell::new(None) });
    in_own_process(|| {
        // Made before the device is opened, so destroyed after anything of ours.
        FLUSH.with(|slot| slot.replace(Some(Flush(open(&Plan::lacking(&[])).stream().unwrap()))));
    });
}

#[test]
fn an_exit_handler_can_join_a_thread_that_awaits() {
    static THREAD: Mutex<Option<JoinHandle<Result<()>>>> = Mutex::new(None);
    extern "C" fn join() {
        let error = THREAD.lock().unwrap().take().unwrap().join().unwrap().unwrap_err();
        assert_eq!(error.message(), "the process is exiting");
    }
    in_own_process(|| {
        let stream = open(&Plan::lacking(&[])).stream().unwrap();
        *THREAD.lock().unwrap() = Some(await_in_vain(&stream));
        on_exit(join);
    });
}

#[test]
fn a_forked_child_makes_no_backend_call_and_destroys_nothing() {
    in_own_process(|| {
        let plan = Plan::lacking(&[]);
        let device = open(&plan);
        let stream = device.stream().unwrap();
        let mut buffer = stream.alloc::<u8>(1).unwrap();
        let mut growable = device.alloc_growable::<u8>(1).unwrap();
        growable.resize(1).unwrap();
        let handles = (
            device.capture(|| stream.fill(&mut buffer, 1)).unwrap(),
            device.alloc_pinned::<u8>(1).unwrap(),
            device.alloc_managed::<u8>(1, ManagedOptions::global()).unwrap(),
            device.alloc_exportable::<u8>(1).unwrap().export().unwrap(),
            device.create_ipc_event().unwrap(),
            mix_kernel(&device).unwrap(),
            stream.record().unwrap(),
            stream.download(&buffer).unwrap(),
            (growable, buffer),
        );
        device.synchronize().unwrap();
        let before = (plan.calls(), plan.alive());
        // SAFETY: no other thread is at work, and the child leaves through `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let refused = stream.synchronize().is_err_and(|it| it.kind() == ErrorKind::Forked);
            drop((handles, stream, device));
            let untouched = (plan.calls(), plan.alive()) == before;
            // SAFETY: it ends the process.
            unsafe { libc::_exit(if refused && untouched { 0 } else { 3 }) };
        }
        let mut status = -1;
        // SAFETY: `status` is writable.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(status, 0, "the child's wait status");
    });
}
