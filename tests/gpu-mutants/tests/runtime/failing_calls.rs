//! Fails each backend call of a typical program in turn.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gpu_mutants::{Plan, Wrapper};
use gpu_runtime::{
    Capability, Device, ErrorKind, Location, ManagedOptions, PoolOptions, Result, StreamOptions,
};
use tracing_subscriber::prelude::*;

use crate::rig::{DEADLINE, in_own_process, mix, mix_kernel, open};

/// Enough words that a staged transfer takes several chunks.
const LARGE: usize = 3 << 19;
const SMALL: usize = 100;

/// Panics if a result that is reported as good is wrong.
fn program(device: &Device) -> Result<()> {
    let kernel = mix_kernel(device)?;
    // The primary pool maps its memory, and this one gets it in one of the other two ways.
    let pool = match device.has(Capability::MemoryPools) {
        true => device.create_pool(PoolOptions::new()).and_then(|it| it.raw().map(|_| it))?,
        false => device.create_pool(PoolOptions::plain())?,
    };
    let (first, second) = (device.stream()?, device.stream()?.with_pool(&pool)?);
    let start = first.record_timed()?;

    let large = first.upload(&vec![2u32; LARGE])?;
    let mut sums = second.alloc_filled(LARGE, 1u32)?;
    mix(&second, &kernel, &large, &mut sums)?;
    drop(large);
    let mut read = vec![0; LARGE];
    first.read(&sums, &mut read)?;
    assert!(read == vec![34; LARGE], "a large transfer is wrong");

    let mut small = first.upload(&[0u32; SMALL])?;
    let (graph, ()) = device.capture(|| mix(&first, &kernel, &sums, &mut small))?;
    second.replay(&graph)?;
    drop((graph, sums));
    let pending = first.download(&small)?;
    let mut pinned = device.alloc_pinned::<u32>(SMALL)?;
    second.copy(&small, &mut pinned)?;
    assert_eq!(second.host_function(|| 7)?.wait()?, 7);
    assert_eq!((pinned.read()?, &*pending.wait()?), (&[35; SMALL][..], &[35; SMALL][..]));

    let mut managed = device.alloc_managed::<u32>(SMALL, ManagedOptions::global())?;
    managed.write()?.fill(1);
    first.prefetch(&managed, Location::Device)?;
    mix(&first, &kernel, &small, &mut managed)?;
    assert_eq!(managed.read()?, [67; SMALL]);

    let mut growable = device.alloc_growable::<u32>(LARGE)?;
    for len in [SMALL, LARGE, SMALL] {
        growable.resize(len)?;
        second.copy(&small, growable.slice_mut(..SMALL)?)?;
    }
    assert_eq!(first.download(growable.slice(..SMALL)?)?.wait()?, [35; SMALL]);

    first.record_timed()?.elapsed_since(&start)?;
    pool.trim(0)?;
    assert_eq!(pool.stats()?.live, 0);
    device.synchronize()
}

/// Runs the program with one call failing, and again to show that the device is as good as before.
fn run_twice(plan: &Arc<Plan>) {
    let Ok(device) = Device::from_backend(Arc::new(Wrapper::new(plan.clone())), 0) else { return };
    if let Err(error) = program(&device) {
        assert!(error.to_string().contains("was made to fail"), "the cause is lost: {error:?}");
    }
    if plan.failed_call().is_some() {
        program(&device).unwrap();
    }
}

fn fail_each_call(kind: ErrorKind, hidden: &[Capability], expected_calls: &[&str]) {
    let (healthy, mut runs) = (Plan::lacking(hidden), Vec::new());
    program(&open(&healthy)).unwrap();
    // Counted for each method, since the number of queries between two calls varies.
    for method in healthy.methods() {
        for index in 0.. {
            let plan = Plan::failing((method, index), kind, hidden);
            let ((sender, ended), shared) = (mpsc::channel(), plan.clone());
            std::thread::spawn(move || {
                run_twice(&shared);
                sender.send(())
            });
            ended.recv_timeout(DEADLINE).unwrap_or_else(|how| {
                panic!("it hung or panicked after call {index} of {method}: {how}")
            });
            let was_reached = plan.failed_call().is_some();
            runs.push((index, plan));
            if !was_reached {
                break;
            }
        }
    }

    // Objects retire in the background, a little after their last handle is dropped.
    let start = Instant::now();
    for (index, plan) in &runs {
        // A second free of the same block might free another's, so a refused one is not tried again.
        while !(plan.alive().is_empty() || plan.failed_call() == Some("MemPool::free")) {
            let (call, alive) = (plan.failed_call(), plan.alive());
            assert!(start.elapsed() < DEADLINE, "call {index}, {call:?}, leaked {alive:?}");
            std::thread::sleep(Duration::from_millis(5));
        }
        assert_eq!(plan.misuses(), [""; 0], "after call {index}, {:?}", plan.failed_call());
    }
    let failed: BTreeSet<_> = runs.iter().filter_map(|(_, plan)| plan.failed_call()).collect();
    assert!(
        failed.len() >= 20 && expected_calls.iter().all(|call| failed.contains(call)),
        "{failed:?}"
    );
}

#[test]
fn any_call_may_fail() {
    fail_each_call(ErrorKind::Driver, &[], &["MemPool::free", "Stream::wait", "Stream::launch"]);
}

#[test]
fn any_call_may_fail_on_a_device_that_needs_staging_and_has_no_pools() {
    let hidden =
        [Capability::HostAddressable, Capability::MemoryPools, Capability::ConcurrentManagedAccess];
    fail_each_call(ErrorKind::Driver, &hidden, &["Device::allocate", "ManagedBuffer::attach"]);
}

#[test]
fn any_call_may_run_out_of_memory() {
    fail_each_call(ErrorKind::OutOfMemory, &[Capability::HostAddressable], &["MemPool::allocate"]);
}

/// A failure in a batch leaks what its stream had touched, so this looks only at results and at misuse.
#[test]
fn any_call_may_fail_under_batching() {
    let program = |device: &Device| {
        let (stream, kernel) =
            (device.stream_with(StreamOptions::new().batching())?, mix_kernel(device)?);
        for round in 0..5 {
            let (zero, mut cell) =
                (stream.alloc_filled(1 + round, 0)?, stream.alloc_filled(1 + round, 0)?);
            (0..30).try_for_each(|_| mix(&stream, &kernel, &zero, &mut cell))?;
            let expected = (0..30).fold(0u32, |it, _| it.wrapping_mul(31).wrapping_add(1));
            assert_eq!(device.stream()?.download(&cell)?.wait()?, vec![expected; 1 + round]);
        }
        Result::<()>::Ok(())
    };
    let healthy = Plan::lacking(&[]).with_graphs();
    program(&open(&healthy)).unwrap();
    for method in healthy.methods() {
        for index in (0..healthy.calls_of(method).min(40)).filter(|it| *it < 4 || it % 4 == 0) {
            let plan = Plan::failing((method, index), ErrorKind::Driver, &[]).with_graphs();
            let Ok(device) = Device::from_backend(Arc::new(Wrapper::new(plan.clone())), 0) else {
                continue;
            };
            if let Err(error) = program(&device) {
                assert!(
                    error.to_string().contains("was made to fail"),
                    "the cause is lost: {error:?}"
                );
                program(&device).unwrap();
            }
            assert_eq!(plan.misuses(), [""; 0], "after call {index} of {method}");
        }
    }
}

/// Counts the warnings that name a refused call.
#[derive(Clone, Default)]
struct Warnings(Arc<AtomicUsize>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Warnings {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        let is_warning = *event.metadata().level() == tracing::Level::WARN;
        if is_warning && format!("{event:?}").contains("MemPool::free was made to fail") {
            self.0.fetch_add(1, Relaxed);
        }
    }
}

#[test]
fn a_failure_in_a_drop_goes_to_tracing_and_to_no_other_call() {
    in_own_process(|| {
        let (warnings, plan) = (Warnings::default(), Plan::lacking(&[Capability::VirtualMemory]));
        tracing_subscriber::registry().with(warnings.clone()).init();
        let device = open(&plan);
        let buffer = device.stream().unwrap().alloc::<u8>(1).unwrap();
        plan.refuse(&["MemPool::free"]);
        drop(buffer);
        device.synchronize().unwrap();
        assert_eq!(warnings.0.load(Relaxed), 1);
        let stream = device.stream().unwrap();
        assert_eq!(stream.download(&stream.upload(&[3]).unwrap()).unwrap().wait().unwrap(), [3]);
    });
}

#[test]
fn checked_mode_names_the_kernel_of_a_fault() {
    in_own_process(|| {
        // SAFETY: no other thread of this process is at work.
        unsafe { std::env::set_var("GPU_CHECK", "1") };
        let plan = Plan::lacking(&[]);
        let device = open(&plan);
        let (stream, kernel) = (device.stream().unwrap(), mix_kernel(&device).unwrap());
        let [input, mut output] = [(); 2].map(|()| stream.alloc(1).unwrap());
        plan.refuse(&["Stream::synchronize"]);
        let error = mix(&stream, &kernel, &input, &mut output).unwrap_err();
        assert!(error.message().contains("`mix`"), "{error}");
    });
}

#[test]
fn whatever_takes_device_memory_is_tried_again_after_the_caches_are_emptied() {
    type Use = fn(&Device) -> Result<()>;
    let launch: Use = |device| {
        let stream = device.stream()?;
        mix(&stream, &mix_kernel(device)?, &stream.alloc(1)?, &mut stream.alloc(1)?)
    };
    let uses: [(_, Use); 8] = [
        ("Device::load_module", launch),
        ("Module::kernel", launch),
        ("Stream::launch", launch),
        ("Device::create_stream", launch),
        ("Device::create_event", |it| it.stream()?.record_timed().map(drop)),
        ("Device::allocate_pinned", |it| it.alloc_pinned::<u8>(1).map(drop)),
        ("Device::create_ipc_event", |it| it.create_ipc_event().map(drop)),
        ("Device::create_graph", |device| {
            let stream = device.stream()?;
            device.capture(|| stream.alloc_filled(1, 0)).map(drop)
        }),
    ];
    for (method, take_memory) in uses {
        let plan = Plan::failing((method, 0), ErrorKind::OutOfMemory, &[]).with_graphs();
        take_memory(&open(&plan)).unwrap();
        assert_eq!(plan.failed_call(), Some(method));
    }
}
