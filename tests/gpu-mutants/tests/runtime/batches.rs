//! What a stream that batches asks of its backend. Where a run is cut depends on time, so these tests
//! repeat their work until what they look for has happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gpu_mutants::Plan;
use gpu_runtime::{
    Buffer, ByValue, ErrorKind, ForeignScope, Kernel, Result, Stream, StreamOptions,
};

use crate::rig::{DEADLINE, mix, mix_kernel, open};

const BUILD: &str = "Device::create_graph";
const REPLAY: &str = "Stream::launch_graph";

fn batching(plan: &Arc<Plan>) -> Stream {
    open(plan).stream_with(StreamOptions::new().batching()).unwrap()
}

fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < DEADLINE, "never happened: {what}");
    }
}

struct Counter {
    stream: Stream,
    kernel: Kernel,
    zero: Buffer<u32>,
    cell: Buffer<u32>,
    expected: u32,
}

impl Counter {
    fn new(stream: Stream) -> Result<Self> {
        let (zero, cell) = (stream.upload(&[0])?, stream.upload(&[0])?);
        Ok(Self { kernel: mix_kernel(stream.device())?, stream, zero, cell, expected: 0 })
    }

    fn enqueue(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| {
            mix(&self.stream, &self.kernel, &self.zero, &mut self.cell)?;
            self.expected = self.expected.wrapping_mul(31).wrapping_add(1);
            Ok(())
        })
    }

    fn step(&mut self) -> Result<()> {
        self.enqueue(100)?;
        assert_eq!(self.stream.download(&self.cell)?.wait()?, [self.expected]);
        Ok(())
    }
}

#[test]
fn a_step_that_repeats_exactly_needs_no_update_and_few_launches() -> Result<()> {
    let plan = Plan::lacking(&[]).with_graphs().strict();
    let mut counter = Counter::new(batching(&plan))?;
    until("a step went as graphs", || {
        let counts = || [BUILD, "Stream::launch"].map(|it| plan.calls_of(it));
        let (before, ()) = (counts(), counter.step().unwrap());
        counts()[0] == before[0] && counts()[1] - before[1] < 12
    });
    assert_eq!(plan.calls_of("Graph::update"), 0);
    drop(counter);
    until("everything was freed", || plan.alive().is_empty());
    assert_eq!(plan.misuses(), [""; 0]);
    Ok(())
}

#[test]
fn sparse_work_goes_straight_to_the_driver() -> Result<()> {
    let plan = Plan::lacking(&[]).with_graphs();
    let mut counter = Counter::new(batching(&plan))?;
    for count in 1..=40 {
        counter.enqueue(1)?;
        assert_eq!(plan.calls_of("Stream::launch"), count);
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// Launches of `kernels` in an order that `seed` decides.
fn shuffled(counter: &mut Counter, kernels: &[Kernel], seed: u64) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..200).try_for_each(|_| {
        mix(
            &counter.stream,
            &kernels[random.usize(..kernels.len())],
            &counter.zero,
            &mut counter.cell,
        )
    })?;
    counter.stream.synchronize()
}

fn with_many_kernels(plan: &Arc<Plan>) -> Result<(Counter, Vec<Kernel>)> {
    let counter = Counter::new(batching(plan))?;
    let kernels = (0..32).map(|_| mix_kernel(counter.stream.device())).collect::<Result<_>>()?;
    Ok((counter, kernels))
}

#[test]
fn work_that_never_repeats_builds_no_graph() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let (mut counter, kernels) = with_many_kernels(&plan)?;
    (0..10).try_for_each(|seed| shuffled(&mut counter, &kernels, seed))?;
    assert_eq!([plan.calls_of(BUILD), plan.calls_of("Stream::launch")], [0, 2000]);
    Ok(())
}

#[test]
fn old_graphs_make_room_for_new_ones() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let ((mut counter, kernels), mut seeds) = (with_many_kernels(&plan)?, 0..);
    until("a graph was destroyed", || {
        let seed = seeds.next().unwrap();
        (0..3).try_for_each(|_| shuffled(&mut counter, &kernels, seed)).unwrap();
        plan.alive().get("graph").is_some_and(|&alive| alive + 20 < plan.calls_of(BUILD))
    });
    assert!(plan.alive()["graph"] <= 8192 / 4);
    Ok(())
}

#[test]
fn a_graph_that_the_driver_refuses_changes_no_result() -> Result<()> {
    for method in [BUILD, REPLAY, "Graph::update"] {
        let plan = Plan::lacking(&[]).with_graphs().strict();
        let mut counter = Counter::new(batching(&plan))?;
        let mut other = counter.stream.upload(&[0])?;
        plan.refuse(&[method]);
        until(method, || {
            std::mem::swap(&mut counter.zero, &mut other);
            counter.step().unwrap();
            plan.calls_of(method) > 3
        });
        assert_eq!(plan.misuses(), [""; 0]);
    }
    Ok(())
}

#[test]
fn a_collected_operation_that_fails_is_named_to_all_who_need_it() -> Result<()> {
    until("the failing launch was a collected one", || {
        let plan = Plan::failing(("Stream::launch", 30), ErrorKind::Driver, &[]).with_graphs();
        let mut counter = Counter::new(batching(&plan)).unwrap();
        let error = counter.step().unwrap_err().to_string();
        assert!(error.contains("was made to fail"), "{error}");
        if !error.contains("`mix` was accepted for a batch") {
            return false;
        }
        let Counter { stream, cell, kernel, .. } = counter;
        let other = stream.device().stream().unwrap();
        let (read, mut written) = (other.upload(&[1]).unwrap(), other.upload(&[7]).unwrap());
        mix(&stream, &kernel, &read, &mut written).unwrap_err();
        assert_eq!(
            other.download(&written).unwrap().wait().unwrap(),
            [7],
            "a refusal has no effect"
        );
        assert!(stream.synchronize().unwrap_err().to_string().contains("`mix`"));
        drop(stream);
        assert!(other.device().synchronize().unwrap_err().to_string().contains("`mix`"));
        other.device().synchronize().unwrap();
        assert!(other.download(&cell).unwrap_err().to_string().contains("`mix`"));
        Counter::new(other).unwrap().step().unwrap();
        true
    });
    Ok(())
}

#[test]
fn a_librarys_call_is_recorded_once_for_each_set_of_arguments() -> Result<()> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn library(_: &ForeignScope<'_>, (_, size): (*mut u32, u32)) -> Result<()> {
        assert!(size < 100, "too large");
        CALLS.fetch_add(1, Relaxed);
        Ok(())
    }
    let stream = batching(&Plan::hollow_graphs());
    let mut cell = stream.upload(&[0u32])?;
    // SAFETY: it enqueues nothing.
    let mut call =
        |size| unsafe { stream.call_foreign("library", (&mut cell, ByValue(size)), library) };
    let (mut graph, ()) = stream.device().capture(|| (0..6).try_for_each(|at| call(at % 2)))?;
    graph.update(|| (0..6).try_for_each(|at| call(at % 3)))?;
    assert_eq!(CALLS.load(Relaxed), 3);
    assert_eq!(call(100).unwrap_err().kind(), ErrorKind::HostFunctionPanicked);
    until("a step made few calls", || {
        let before = CALLS.load(Relaxed);
        (0..60).try_for_each(&mut call).and_then(|()| stream.synchronize()).unwrap();
        CALLS.load(Relaxed) - before < 12
    });
    Ok(())
}

#[test]
fn a_dropped_buffer_is_freed_while_a_run_goes_on() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let mut counter = Counter::new(batching(&plan))?;
    counter.enqueue(50)?;
    let (alive, freed) = std::sync::mpsc::channel::<()>();
    // SAFETY: the counter's own buffer outlives it, and nothing writes that.
    let adopted = unsafe { counter.stream.adopt::<u32, _>(counter.zero.address(), 1, alive)? };
    counter.enqueue(50)?;
    mix(&counter.stream, &counter.kernel, &adopted, &mut counter.cell)?;
    drop(adopted);
    until("its owner was dropped", || {
        counter.enqueue(50).unwrap();
        freed.try_recv() == Err(std::sync::mpsc::TryRecvError::Disconnected)
    });
    Ok(())
}

#[test]
fn a_handle_that_is_taken_in_a_callback_comes_after_the_batch() -> Result<()> {
    let plan = Plan::lacking(&[]).with_graphs();
    let mut counter = Counter::new(batching(&plan))?;
    let pinned = counter.stream.device().alloc_pinned::<u8>(1)?;
    // Too few for a chunk, so none is sent unless it has to be.
    counter.enqueue(14)?;
    pinned.with_read(|_| counter.stream.raw())?;
    assert_eq!(plan.calls_of("Stream::launch"), 14);
    counter.enqueue(14)?;
    assert_eq!(plan.calls_of("Stream::launch"), 28);
    Ok(())
}
