//! Automatic ordering across streams. A latch holds one stream, so a missing wait shows every time.

use gpu_runtime::{Buffer, Stream};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::{Latch, assert_stays_pending};
use crate::subject::{Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(read_waits_for_write),
    case!(write_waits_for_every_reader),
    case!(readers_do_not_wait_for_each_other),
    case!(kernel_waits_for_upload),
    case!(reuse_waits_for_every_stream),
    case!(earlier_work_is_not_stuck_behind_a_gate),
    case!(events_order_what_no_buffer_does),
    case!(arena_pieces_are_independent),
    case!(drops_never_block),
    case!(dropping_a_backed_up_stream_frees_its_cache),
    case!(host_functions_run_in_order),
    case!(host_function_cannot_use_the_device),
];

const LEN: usize = 1 << 18;

/// Asserts that `stream` is held up by `latch`, which is on another, and then opens it.
pub(super) fn release(latch: Latch, stream: &Stream) -> Outcome {
    let held = stream.completion()?;
    assert_stays_pending(|| held.is_complete());
    latch.open();
    Ok(())
}

fn zeroes(stream: &Stream) -> Outcome<Buffer<u32>> {
    Ok(stream.alloc_filled(LEN, 0)?)
}

fn read_waits_for_write(t: &Subject) -> Outcome {
    let [writer, reader] = t.streams()?;
    let (mut shared, mut copy) = (zeroes(&reader)?, zeroes(&reader)?);
    let latch = Latch::shut(&writer)?;
    writer.fill(&mut shared, 1)?;
    reader.copy(&shared, &mut copy)?;
    release(latch, &reader)?;
    assert_same(&contents(&reader, &copy)?, &vec![1; LEN]);
    Ok(())
}

fn write_waits_for_every_reader(t: &Subject) -> Outcome {
    let [writer, slow, quick] = t.streams()?;
    let (mut shared, mut first, mut second) =
        (writer.alloc_filled(LEN, 1)?, zeroes(&slow)?, zeroes(&quick)?);
    let latch = Latch::shut(&slow)?;
    slow.copy(&shared, &mut first)?;
    quick.copy(&shared, &mut second)?;
    writer.fill(&mut shared, 2)?;
    release(latch, &writer)?;
    assert_same(&contents(&quick, &first)?, &vec![1; LEN]);
    assert_same(&contents(&quick, &shared)?, &vec![2; LEN]);
    Ok(())
}

fn readers_do_not_wait_for_each_other(t: &Subject) -> Outcome {
    let [slow, quick] = t.streams()?;
    let (shared, mut copy) = (slow.alloc_filled(LEN, 1)?, zeroes(&slow)?);
    let latch = Latch::shut(&slow)?;
    slow.copy(&shared, &mut copy)?;
    assert_same(&contents(&quick, &shared)?, &vec![1; LEN]);
    latch.open();
    Ok(())
}

fn kernel_waits_for_upload(t: &Subject) -> Outcome {
    let ([uploader, worker], mixer, input) = (t.streams()?, t.mixer()?, words(1, 1 << 21));
    let mut buffer = worker.alloc_filled(input.len(), 0)?;
    let latch = Latch::shut(&uploader)?;
    uploader.write(&input, &mut buffer)?;
    mixer.stir(&worker, &mut buffer, 1)?;
    release(latch, &worker)?;
    assert_same(
        &contents(&worker, &buffer)?,
        &input.iter().map(|&it| mixed(it, 0, 1)).collect::<Vec<_>>(),
    );
    Ok(())
}

fn reuse_waits_for_every_stream(t: &Subject) -> Outcome {
    let [owner, reader] = t.streams()?;
    // With the cache, and then without it, so that the backend's pool does the reusing.
    for threshold in [u64::MAX, 0] {
        t.device.primary_pool()?.set_release_threshold(threshold)?;
        let mut copies = (0..10).map(|_| zeroes(&reader)).collect::<Outcome<Vec<_>>>()?;
        let latch = Latch::shut(&reader)?;
        for (value, copy) in (1..).zip(&mut copies) {
            reader.copy(&owner.alloc_filled(LEN, value)?, copy)?;
        }
        release(latch, &reader)?;
        for (value, copy) in (1..).zip(&copies) {
            assert_same(&contents(&reader, copy)?, &vec![value; LEN]);
        }
    }
    Ok(())
}

fn earlier_work_is_not_stuck_behind_a_gate(t: &Subject) -> Outcome {
    let [latched, waiting, free] = t.streams()?;
    let (early, other, mut late) =
        (latched.alloc_filled(LEN, 1u32)?, waiting.alloc_filled(LEN, 2u32)?, zeroes(&latched)?);
    let latch = Latch::shut(&latched)?;
    latched.fill(&mut late, 3)?;
    waiting.fill(&mut late, 4)?;
    assert_same(&contents(&free, &early)?, &vec![1; LEN]);
    assert_same(&contents(&free, &other)?, &vec![2; LEN]);
    latch.open();
    Ok(())
}

fn events_order_what_no_buffer_does(t: &Subject) -> Outcome {
    let [first, second] = t.streams()?;
    let before = first.record_timed()?;
    let latch = Latch::shut(&first)?;
    let (event, after) = (first.record()?, first.record_timed()?);
    before.synchronize()?;
    second.wait_event(&event)?;
    assert!(!event.is_complete()?);
    release(latch, &second)?;
    second.synchronize()?;
    assert!(event.is_complete()?);
    assert!(after.elapsed_since(&before)?.as_millis() >= 30, "the latch was shut for longer");
    assert!(before.elapsed_since(&after)?.is_zero());
    assert_fails!(event.elapsed_since(&before), InvalidArgument, "record_timed");
    Ok(())
}

fn arena_pieces_are_independent(t: &Subject) -> Outcome {
    let [slow, quick] = t.streams()?;
    let mut front = quick.alloc_filled(2 * LEN, 1u32)?;
    let (address, mut back) = (front.address(), front.split_off(LEN)?);
    assert_eq!((front.len(), back.len(), back.address()), (LEN, LEN, address.offset(4 * LEN)));
    assert_fails!(front.split_off(LEN + 1), OutOfBounds);
    let latch = Latch::shut(&slow)?;
    let ones = slow.download(&front)?;
    quick.fill(&mut back, 2)?;
    assert_same(&contents(&quick, &back)?, &vec![2; LEN]);
    // The arena's memory is reused only after the work on every piece.
    drop((front, back));
    let reuses =
        (0..8).map(|_| quick.alloc_filled(2 * LEN, 3u32)).collect::<Result<Vec<_>, _>>()?;
    latch.open_soon();
    assert_same(&ones.wait()?, &vec![1; LEN]);
    drop(reuses);
    Ok(())
}

fn drops_never_block(t: &Subject) -> Outcome {
    let device = t.reopen()?;
    let (stream, module) = (device.stream()?, t.load(&device, crate::subject::SUITE)?);
    let (mut buffer, mut pinned) = (zeroes(&stream)?, device.alloc_pinned::<u32>(1 << 25)?);
    let latch = Latch::shut(&stream)?;
    stream.fill(&mut buffer, 1)?;
    stream.copy(&buffer, pinned.slice_mut(..LEN)?)?;
    let (event, result) = (stream.record()?, stream.download(&buffer)?);
    drop((buffer, pinned, module, event, stream, device));
    assert_stays_pending(|| result.is_complete());
    latch.open();
    assert_same(&result.wait()?, &vec![1; LEN]);
    Ok(())
}

fn host_functions_run_in_order(t: &Subject) -> Outcome {
    let (stream, (sender, calls)) = (t.device.stream()?, std::sync::mpsc::channel());
    let latch = Latch::shut(&stream)?;
    for (number, sender) in std::iter::repeat_n(sender, 50).enumerate() {
        stream.host_function(move || sender.send(number))?;
    }
    let (panicking, last) = (
        stream.host_function(|| std::panic::resume_unwind(Box::new("on purpose")))?,
        stream.host_function(|| 42)?,
    );
    assert_stays_pending(|| Ok(calls.try_recv().is_ok()));
    latch.open();
    assert_eq!(last.wait()?, 42);
    assert_same(&calls.try_iter().collect::<Vec<_>>(), &(0..50).collect::<Vec<_>>());
    assert_fails!(panicking.wait(), HostFunctionPanicked, "on purpose");
    Ok(())
}

fn host_function_cannot_use_the_device(t: &Subject) -> Outcome {
    let [stream, other] = t.streams()?;
    let (handles, inner) = ((zeroes(&other)?, other.record()?, other), stream.clone());
    let answers = stream.host_function(move || {
        drop(handles);
        (inner.synchronize(), inner.alloc::<u8>(1))
    })?;
    let (synchronized, allocated) = answers.wait()?;
    assert_fails!(synchronized, InvalidOperation, "host function");
    assert_fails!(allocated, InvalidOperation, "host function");
    t.device.synchronize()?;
    assert_eq!(t.device.primary_pool()?.stats()?.live, 0);
    Ok(())
}

fn dropping_a_backed_up_stream_frees_its_cache(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    // More frees than a driver's queue would take behind a latch.
    drop((0..3000).map(|_| stream.alloc::<u8>(1)).collect::<Result<Vec<_>, _>>()?);
    let latch = Latch::shut(&stream)?;
    drop(stream);
    latch.open();
    t.device.synchronize()?;
    let stats = t.device.primary_pool()?.stats()?;
    assert_eq!((stats.live, stats.cached), (0, 0));
    Ok(())
}
