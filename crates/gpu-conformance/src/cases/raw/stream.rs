//! Streams, events and graphs.

use std::sync::mpsc;

use gpu_core::{Capability, Event, EventKind, Fill, Node, Operation, Pattern, RawHandle, Transfer};

use super::{BYTES, LEN, Rig};
use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::{Latch, assert_eventually, assert_stays_pending};
use crate::subject::{Subject, mixed};

pub(crate) const CASES: &[Case] = &[
    case!(work_is_asynchronous_and_in_order),
    case!(streams_are_independent),
    case!(wait_holds_later_work),
    case!(wait_keeps_the_recording_that_it_saw),
    case!(synchronize_blocks_until_done),
    case!(events_complete_by_themselves_and_keep_time),
    case!(dropped_stream_finishes_its_work),
    case!(copies_and_fills_touch_exactly_their_bytes),
    case!(inline_write_consumes_its_source),
    case!(another_backends_objects_are_refused),
    case!(graph_runs_nodes_in_order_and_updates, NativeGraphs),
    case!(a_hundred_operations_enqueue_without_waiting),
];

fn work_is_asynchronous_and_in_order(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (first, second, done) = (
        rig.memory(&[0; LEN])?,
        rig.memory(&[0; LEN])?,
        rig.device.create_event(EventKind::Ordering)?,
    );
    let latch = Latch::shut_raw(&*rig.stream)?;
    // SAFETY: both hold `BYTES`, and outlive the work.
    unsafe {
        rig.stream.fill(Fill::new(first.address(), Pattern::U32(5), LEN))?;
        rig.stir(&*rig.stream, first.address(), 1)?;
        rig.stream.copy(Transfer::new(first.address(), second.address(), BYTES))?;
    }
    rig.stir(&*rig.stream, second.address(), 2)?;
    rig.stream.record(&*done)?;
    assert_stays_pending(|| done.is_complete());
    latch.open();
    assert_same(&rig.load(second.address(), LEN)?, &[mixed(mixed(5, 0, 1), 0, 2); LEN]);
    Ok(())
}

fn streams_are_independent(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (latched, memory) = (rig.stream()?, rig.memory(&[1; LEN])?);
    assert_ne!(latched.raw(), rig.stream.raw());
    let latch = Latch::shut_raw(&*latched)?;
    rig.stir(&*rig.stream, memory.address(), 2)?;
    assert_same(&rig.load(memory.address(), LEN)?, &[mixed(1, 0, 2); LEN]);
    latch.open();
    Ok(latched.synchronize()?)
}

/// Has the rig's stream wait for a latched one, through an event that `meddle` then gets.
fn check_wait(
    t: &Subject,
    meddle: impl FnOnce(&Rig, Box<dyn Event>) -> Outcome<Option<Box<dyn Event>>>,
) -> Outcome {
    let rig = Rig::new(t)?;
    let (producer, memory) = (rig.stream()?, rig.memory(&[1; LEN])?);
    let (ready, done) = (
        rig.device.create_event(EventKind::Ordering)?,
        rig.device.create_event(EventKind::Ordering)?,
    );
    let latch = Latch::shut_raw(&*producer)?;
    rig.stir(&*producer, memory.address(), 2)?;
    producer.record(&*ready)?;
    rig.stream.wait(&*ready)?;
    rig.stir(&*rig.stream, memory.address(), 3)?;
    rig.stream.record(&*done)?;
    let _ready = meddle(&rig, ready)?;
    assert_stays_pending(|| done.is_complete());
    latch.open();
    assert_same(&rig.load(memory.address(), LEN)?, &[mixed(mixed(1, 0, 2), 0, 3); LEN]);
    Ok(())
}

fn wait_holds_later_work(t: &Subject) -> Outcome {
    check_wait(t, |_, event| Ok(Some(event)))
}

fn wait_keeps_the_recording_that_it_saw(t: &Subject) -> Outcome {
    check_wait(t, |rig, event| {
        rig.stream()?.record(&*event)?;
        assert_eventually("an event follows its latest recording", || event.is_complete());
        Ok(None)
    })
}

fn synchronize_blocks_until_done(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let event = rig.device.create_event(EventKind::Ordering)?;
    for through_event in [false, true] {
        let (sender, ran) = mpsc::channel();
        Latch::shut_raw(&*rig.stream)?.open_soon();
        rig.stream.host_function(Box::new(move || _ = sender.send(std::thread::current().id())))?;
        rig.stream.record(&*event)?;
        if through_event {
            event.synchronize()?
        } else {
            rig.stream.synchronize()?
        }
        assert_ne!(
            ran.try_recv().map_err(|_| "synchronising returned early")?,
            std::thread::current().id()
        );
    }
    Ok(())
}

fn events_complete_by_themselves_and_keep_time(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let [start, end, untimed] = [EventKind::Timing, EventKind::Timing, EventKind::Ordering]
        .map(|kind| rig.device.create_event(kind));
    let (start, end, untimed) = (start?, end?, untimed?);
    assert!(untimed.is_complete()?, "an event that was never recorded is complete");
    assert_ne!(start.raw(), end.raw());
    let (stream, clock) = (rig.stream()?, std::time::Instant::now());
    stream.record(&*start)?;
    start.synchronize()?;
    Latch::shut_raw(&*stream)?.open_soon();
    stream.record(&*untimed)?;
    stream.record(&*end)?;
    drop(stream);
    assert_eventually("an event completes with only queries being made", || end.is_complete());
    let elapsed = end.elapsed_since(&*start)?;
    assert!(elapsed.as_millis() >= 30 && elapsed <= clock.elapsed() * 2, "{elapsed:?}");
    assert!(start.elapsed_since(&*end)?.is_zero());
    assert_fails!(untimed.elapsed_since(&*start), InvalidArgument);
    Ok(())
}

fn dropped_stream_finishes_its_work(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (stream, memory, (sender, ran)) = (rig.stream()?, rig.memory(&[1; LEN])?, mpsc::channel());
    Latch::shut_raw(&*stream)?.open_soon();
    rig.stir(&*stream, memory.address(), 2)?;
    stream.host_function(Box::new(move || _ = sender.send(())))?;
    drop(stream);
    ran.recv_timeout(crate::latch::DEADLINE)?;
    assert_same(&rig.load(memory.address(), LEN)?, &[mixed(1, 0, 2); LEN]);
    Ok(())
}

fn copies_and_fills_touch_exactly_their_bytes(t: &Subject) -> Outcome {
    let (rig, mut expected) = (Rig::new(t)?, words(1, LEN));
    let memory = rig.memory(&expected)?;
    let (bytes, at) = (bytemuck::cast_slice_mut::<_, u8>(&mut expected), |offset| {
        memory.address().offset(offset)
    });
    for (from, to, len) in [(1, 500_003, 1), (7, 600_001, 4099), (0, 700_000, 300_001)] {
        // SAFETY: the ranges are within the memory, and apart.
        unsafe { rig.stream.copy(Transfer::new(at(from), at(to), len))? };
        bytes.copy_within(from..from + len, to);
    }
    let batch = [(11, 400_000, 5), (64, 410_000, 20_001)];
    // SAFETY: the ranges are within the memory, and apart.
    unsafe {
        rig.stream.copy_batch(&batch.map(|(from, to, len)| Transfer::new(at(from), at(to), len)))?
    };
    batch.into_iter().for_each(|(from, to, len)| bytes.copy_within(from..from + len, to));
    for (to, pattern, unit) in [
        (1001, Pattern::U8(1), &[1][..]),
        (3002, Pattern::U16(0x0203), &0x0203u16.to_ne_bytes()),
        (9004, Pattern::U32(0x0405_0607), &0x0405_0607u32.to_ne_bytes()),
    ] {
        // SAFETY: the range is within the memory, and aligned.
        unsafe { rig.stream.fill(Fill::new(at(to), pattern, 777))? };
        bytes[to..][..777 * unit.len()].copy_from_slice(&unit.repeat(777));
    }
    assert_same(&rig.load(memory.address(), LEN)?, &expected);
    Ok(())
}

fn inline_write_consumes_its_source(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (memory, len) =
        (rig.memory(&[0; LEN])?, (rig.device.info().limits.inline_write_bytes / 4).min(LEN));
    // SAFETY: the memory is large enough, and outlives the work.
    let write =
        |words: &[u32]| unsafe { rig.stream.write(memory.address(), bytemuck::cast_slice(words)) };
    if len == 0 {
        assert_fails!(write(&[1]), Unsupported);
        return Ok(());
    }
    let (mut source, latch) = (words(2, len), Latch::shut_raw(&*rig.stream)?);
    write(&source)?;
    source.fill(0);
    latch.open();
    assert_same(&rig.load(memory.address(), len)?, &words(2, len));
    Ok(())
}

struct Stranger;

// SAFETY: it is never reported complete.
unsafe impl Event for Stranger {
    fn is_complete(&self) -> gpu_core::Result<bool> {
        Ok(false)
    }

    fn synchronize(&self) -> gpu_core::Result<()> {
        Err(gpu_core::Error::unsupported(Capability::IpcEvents))
    }

    fn elapsed_since(&self, _: &dyn Event) -> gpu_core::Result<std::time::Duration> {
        self.synchronize().map(|()| Default::default())
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

fn another_backends_objects_are_refused(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    assert_fails!(rig.stream.record(&Stranger), WrongDevice);
    assert_fails!(rig.stream.wait(&Stranger), WrongDevice);
    Ok(rig.stream.synchronize()?)
}

fn graph_runs_nodes_in_order_and_updates(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (first, second) = (rig.memory(&[0; LEN])?, rig.memory(&[0; LEN])?);
    let graph = rig.with_launch(first.address(), 1, |launch| {
        let copy = Operation::Copy(Transfer::new(first.address(), second.address(), BYTES));
        let clear = Operation::Fill(Fill::new(second.address(), Pattern::U8(9), BYTES));
        // SAFETY: both hold `BYTES`, and they and the kernel outlive the graph.
        unsafe {
            rig.device.create_graph(&[
                Node::new(Operation::Launch(launch), &[]),
                Node::new(clear, &[]),
                Node::new(copy, &[0, 1]),
            ])
        }
    })?;
    // SAFETY: as above.
    let launch = || unsafe { rig.stream.launch_graph(&*graph) };
    launch()?;
    assert_same(&rig.load(second.address(), LEN)?, &[1; LEN]);

    Latch::shut_raw(&*rig.stream)?.open_soon();
    launch()?;
    // SAFETY: as above.
    rig.with_launch(first.address(), 7, |launch| unsafe {
        graph.update(0, &Operation::Launch(launch))
    })?;
    launch()?;
    assert_same(&rig.load(second.address(), LEN)?, &[mixed(mixed(1, 0, 1), 0, 7); LEN]);
    Ok(())
}

fn a_hundred_operations_enqueue_without_waiting(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let memory = rig.memory(&[0; 100])?;
    let latch = Latch::shut_raw(&*rig.stream)?;
    for at in 0..100 {
        let word = memory.address().offset(4 * at);
        // SAFETY: the word is within the memory, which outlives the work.
        unsafe { rig.stream.fill(Fill::new(word, Pattern::U32(at as u32), 1))? };
    }
    latch.open();
    assert_same(&rig.load(memory.address(), 100)?, &(0..100).collect::<Vec<_>>());
    Ok(())
}
