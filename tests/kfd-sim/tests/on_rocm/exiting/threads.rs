//! Any thread may open a device, use it or exit, and a thread-local's destructor may use it.

use std::cell::RefCell;
use std::thread::{sleep, spawn};

use gpu_core::Result;

use crate::*;

/// An exit status that nothing else would give.
const STATUS: i32 = 42;

/// Runs `body` in a process of its own, which must end with [`STATUS`].
fn assert_exits_cleanly(body: fn()) {
    if std::env::var_os("IS_EXITING").is_some() {
        return body();
    }
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.args([std::thread::current().name().unwrap(), "--exact"]).env("IS_EXITING", "1");
    // With these the C library overwrites what is freed, so a use after a free does not go unseen.
    again.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165");
    let output = again.output().unwrap();
    assert_eq!(output.status.code(), Some(STATUS), "{output:?}");
}

/// The thread that loads HIP is the only one that it treats well at the end.
fn open_on_a_worker() -> Arc<dyn Device> {
    spawn(|| open(0).0).join().unwrap()
}

fn work(device: &dyn Device) -> Result<()> {
    let stream = device.create_stream(Priority::Normal)?;
    let memory = device.allocate(MIB, Sharing::Private)?;
    // SAFETY: the memory outlives the work, and nothing else uses the stream.
    unsafe {
        stream.capture_foreign(&mut || ())?;
        stream.fill(Fill::new(memory.address(), Pattern::U8(1), MIB))?;
    }
    stream.synchronize()
}

#[test]
fn a_thread_that_used_a_device_but_did_not_open_it_can_exit() {
    assert_exits_cleanly(|| {
        work(&*open_on_a_worker()).unwrap();
        std::process::exit(STATUS);
    });
}

#[test]
fn destructors_of_thread_locals_can_use_a_device_on_workers_and_at_exit() {
    struct Kept(Arc<dyn Device>);
    impl Drop for Kept {
        fn drop(&mut self) {
            (0..20).for_each(|_| work(&*self.0).unwrap());
        }
    }
    fn keep(device: Arc<dyn Device>) {
        thread_local!(static KEPT: RefCell<Option<Kept>> = const { RefCell::new(None) });
        // It is made before HIP's thread-locals, so it is destroyed after them.
        KEPT.set(Some(Kept(device.clone())));
        work(&*device).unwrap();
    }
    assert_exits_cleanly(|| {
        let device = open_on_a_worker();
        let workers = [(); 4].map(|()| device.clone()).map(|device| spawn(|| keep(device)));
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        keep(device);
        std::process::exit(STATUS);
    });
}

/// Exits from a thread that has never called HIP, while three others go on repeating `body`.
fn exit_during(body: fn(&dyn Device) -> Result<()>) {
    let (device, (progress, rounds)) = (open_on_a_worker(), mpsc::channel());
    for (device, progress) in [(); 3].map(|()| (device.clone(), progress.clone())) {
        spawn(move || {
            while body(&*device).is_ok() {
                progress.send(()).unwrap();
            }
        });
    }
    drop(progress);
    assert_eq!(rounds.iter().take(3).count(), 3);
    sleep(Duration::from_millis(20));
    std::process::exit(STATUS);
}

#[test]
fn a_process_can_exit_while_workers_use_a_device() {
    assert_exits_cleanly(|| exit_during(work));
}

#[test]
fn a_process_can_exit_while_workers_compile() {
    assert_exits_cleanly(|| {
        exit_during(|device| {
            let compiler = RocmBackend::new().compiler(&device.info().architecture)?.unwrap();
            gpu_compiler::compile(&*compiler, &"__global__ void nothing() {}".into()).map(drop)
        });
    });
}

#[test]
fn a_process_can_exit_while_a_worker_waits_behind_a_slow_host_function() {
    assert_exits_cleanly(|| {
        let stream = open_on_a_worker().create_stream(Priority::Normal).unwrap();
        // It outlasts every wait of our exit handler.
        stream.host_function(Box::new(|| sleep(Duration::from_millis(2500)))).unwrap();
        spawn(move || stream.synchronize());
        sleep(Duration::from_millis(100));
        std::process::exit(STATUS);
    });
}

#[test]
fn a_host_function_can_exit() {
    assert_exits_cleanly(|| {
        let stream = open_on_a_worker().create_stream(Priority::Normal).unwrap();
        stream.host_function(Box::new(|| std::process::exit(STATUS))).unwrap();
        // A hang then ends with another status.
        sleep(Duration::from_secs(20));
        std::process::abort();
    });
}
