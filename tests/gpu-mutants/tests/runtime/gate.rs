//! Which calls the gate makes for the sake of order, and which it saves.

use std::time::Duration;

use gpu_core::support::poll;
use gpu_mutants::Plan;
use gpu_runtime::{Device, ErrorKind, Grid, Priority, Result, Stream};

use crate::rig::{DEADLINE, hold, mix, mix_kernel, open};

fn streams<const N: usize>(device: &Device) -> [Stream; N] {
    std::array::from_fn(|_| device.stream().unwrap())
}

#[test]
fn weights_are_waited_for_once_after_each_write() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let ([loader, worker], kernel) = (streams(&device), mix_kernel(&device)?);
    let (mut weights, mut sum) = (loader.alloc::<u32>(1)?, worker.alloc_filled(1, 0u32)?);
    let mut expected = 0u32;
    for round in 1..=3 {
        let held = hold(&loader, DEADLINE);
        loader.fill(&mut weights, round)?;
        let before = plan.calls_of("Stream::wait");
        for _ in 0..50 {
            mix(&worker, &kernel, &weights, &mut sum)?;
            expected = expected.wrapping_mul(31).wrapping_add(round + 1);
        }
        assert_eq!(plan.calls_of("Stream::wait") - before, 1);
        drop(held);
    }
    assert_eq!(worker.download(&sum)?.wait()?, [expected]);
    Ok(())
}

#[test]
fn a_finished_result_is_read_beside_a_later_kernel_that_does_not_touch_it() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let [producer, consumer] = streams(&device);
    let source = "__global__ void until(const volatile int* go, long long most) {
        for (long long start = clock64(); !*go && clock64() - start < most;) {}
    }";
    let until = device.compile(source)?.kernel("until")?;
    let mut go = device.alloc_pinned::<i32>(1)?;
    let word = go.write()?.as_mut_ptr();
    // SAFETY: the word outlives the kernel, which only reads it.
    let set = |value| unsafe { word.write_volatile(value) };
    set(0);

    // A dense burst uses up the stream's marks, and a pause earns one again.
    let results: Vec<_> = (0..100).map(|at| producer.alloc_filled(1, at)).collect::<Result<_>>()?;
    std::thread::sleep(Duration::from_millis(1));
    // SAFETY: as above.
    unsafe { producer.launch(&until, Grid::new(1, 1), (&go, DEADLINE.as_nanos() as i64))? };
    let read = consumer.download(&results[99])?.wait_timeout(DEADLINE / 4);
    set(1);
    assert_eq!(read?, [99]);
    producer.synchronize()
}

#[test]
fn a_librarys_calls_record_an_event_only_when_another_stream_needs_one() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let [stream, other] = streams(&open(&plan));
    let (mut state, held) = (stream.alloc::<u8>(1)?, hold(&stream, DEADLINE));
    stream.fill(&mut state, 0)?;
    let before = plan.calls_of("Stream::record");
    for _ in 0..1000 {
        // SAFETY: it enqueues nothing.
        unsafe { stream.with_foreign("nothing", (&mut state,), |_, _| ())? };
    }
    assert_eq!(plan.calls_of("Stream::record"), before);
    other.fill(&mut state, 1)?;
    assert!(plan.calls_of("Stream::record") > before);
    drop(held);
    Ok(())
}

#[test]
fn work_that_overwrites_its_last_result_records_next_to_no_events() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let stream = open(&plan).stream()?;
    let mut state = stream.alloc::<u8>(1)?;
    for _ in 0..50 {
        stream.fill(&mut state, 0)?;
        std::thread::sleep(Duration::from_micros(200));
    }
    assert!(plan.calls_of("Stream::record") <= 1);
    Ok(())
}

#[test]
fn a_stream_for_each_request_reuses_one_of_the_drivers() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let mut ids = std::collections::BTreeSet::new();
    for request in 0..100 {
        let stream = device.stream()?;
        assert_eq!(stream.download(&stream.alloc_filled(1, request)?)?.wait()?, [request]);
        assert!(ids.insert(stream.id()));
    }
    // The device has a stream of its own, and a drop may find the janitor at the gate.
    assert!(plan.calls_of("Device::create_stream") <= 5);
    Ok(())
}

#[test]
fn a_new_stream_inherits_no_work_no_priority_and_no_handle() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let [busy, shown, lent] = streams(&device);
    // SAFETY: it enqueues nothing.
    unsafe { lent.foreign((), |_| Device::open("cpu").map(drop))?? };
    lent.synchronize()?;
    let (_held, _handle) = (hold(&busy, DEADLINE), shown.raw());
    drop((busy, shown, lent, device.stream_with_priority(Priority::Low)?));
    let created = plan.calls_of("Device::create_stream");
    device.stream()?.completion()?.wait_timeout(DEADLINE / 4)?;
    assert!(plan.calls_of("Device::create_stream") > created);
    Ok(())
}

#[test]
fn a_stream_that_has_failed_for_good_is_destroyed_when_it_is_dropped() -> Result<()> {
    let plan = Plan::failing(("Event::is_complete", 0), ErrorKind::PeerLost, &[]);
    let stream = open(&plan).stream()?;
    let _held = hold(&stream, DEADLINE);
    drop(stream);
    assert!(poll::within(DEADLINE / 2, || Ok(!plan.alive().contains_key("stream")))?);
    Ok(())
}

#[test]
fn streams_that_are_dropped_at_work_do_not_pile_up() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let (slow, mut most) = (device.stream()?, 0);
    for _ in 0..1000 {
        slow.host_function(|| std::thread::sleep(Duration::from_millis(1)))?;
        device.stream()?.wait_event(&slow.record()?)?;
        most = most.max(plan.alive()["stream"]);
    }
    assert!(most < 500, "{most}");
    Ok(())
}

#[test]
fn a_borrowed_stream_that_its_owner_captures_gets_work_but_no_event_and_no_wait() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let (owners, kernel) = (device.stream()?, mix_kernel(&device)?);
    // SAFETY: the owner outlives the borrower.
    let stream = unsafe { device.borrow_stream(owners.raw())? };
    let (input, mut output) = (stream.alloc_filled(1, 1)?, stream.alloc_filled(1, 0)?);
    device.synchronize()?;

    plan.set_capturing(true);
    let disturbing = ["Stream::record", "Stream::wait", "Stream::synchronize", "MemPool::free"];
    let before = disturbing.map(|method| plan.calls_of(method));
    mix(&stream, &kernel, &input, &mut output)?;
    stream.synchronize()?;
    assert_eq!(stream.record().unwrap_err().kind(), ErrorKind::NotCapturable);
    assert_eq!(stream.host_function(|| ()).unwrap_err().kind(), ErrorKind::NotCapturable);
    assert_eq!(disturbing.map(|method| plan.calls_of(method)), before);

    // The wrapper only says that it captures, so the kernel has run.
    plan.set_capturing(false);
    assert_eq!(stream.download(&output)?.wait()?, [2]);
    Ok(())
}
