//! Using one buffer as a paged cache does: in parts, unordered, shared, and copied within itself.

use gpu_runtime::{BlockCopy, Buffer, Grid, Kernel, Stream, Unordered};

use super::order::release;
use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::Latch;
use crate::subject::{Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(parts_are_independent_until_they_join),
    case!(parts_follow_earlier_work),
    case!(parts_of_growable_and_pinned_buffers_join, VirtualMemory),
    case!(bad_parts_give_the_buffer_back),
    case!(unordered_launches_wait_for_nothing),
    case!(unordered_launches_follow_earlier_work),
    case!(unordered_launches_follow_the_replay_that_made_their_buffer),
    case!(unordered_launches_become_writes_in_the_end),
    case!(unordered_memory_is_not_reused_while_it_runs),
    case!(unordered_memory_is_not_unmapped_while_it_runs, VirtualMemory),
    case!(shared_writes_are_ordered_across_threads),
    case!(one_buffer_is_both_input_and_output),
    case!(copy_within_matches_a_slice),
    case!(batch_within_moves_pages_and_refuses_a_clash),
];

const PAGE: usize = 1 << 12;

fn pages(values: &[u32]) -> Vec<u32> {
    values.iter().flat_map(|&value| [value; PAGE]).collect()
}

fn parts_are_independent_until_they_join(t: &Subject) -> Outcome {
    let [slow, quick] = t.streams()?;
    let buffer = slow.alloc_filled(3 * PAGE, 7u32)?;
    let mut parts = buffer.into_parts([2 * PAGE..3 * PAGE, 0..PAGE])?;
    let mut copy = quick.alloc(3 * PAGE)?;
    let latch = Latch::shut(&slow)?;
    slow.fill(parts.get_mut(0)?, 1)?;
    quick.fill(parts.get_mut(1)?, 2)?;
    quick.synchronize()?;

    quick.copy(&parts.join()?, &mut copy)?;
    release(latch, &quick)?;
    assert_same(&contents(&quick, &copy)?, &pages(&[2, 7, 1]));
    Ok(())
}

fn parts_follow_earlier_work(t: &Subject) -> Outcome {
    let [reader, writer] = t.streams()?;
    let (buffer, mut copy) = (writer.alloc_filled(2 * PAGE, 7u32)?, reader.alloc(2 * PAGE)?);
    let latch = Latch::shut(&reader)?;
    reader.copy(&buffer, &mut copy)?;
    let mut parts = buffer.into_parts([0..PAGE, PAGE..2 * PAGE])?;
    parts.iter_mut().try_for_each(|part| writer.fill(part, 1))?;
    release(latch, &writer)?;
    assert_same(&contents(&writer, &copy)?, &pages(&[7, 7]));
    Ok(())
}

fn parts_of_growable_and_pinned_buffers_join(t: &Subject) -> Outcome {
    let ([first, second], ranges) = (t.streams()?, [0..PAGE, PAGE..2 * PAGE]);
    let mut cache = t.device.alloc_growable::<u32>(4 * PAGE)?;
    cache.resize(2 * PAGE)?;
    let mut cache = cache.into_parts(ranges.clone())?;
    let mut host = t.device.alloc_pinned(2 * PAGE)?.into_parts(ranges)?;
    Latch::shut(&second)?.open_soon();
    for (at, stream) in [&first, &second].into_iter().enumerate() {
        stream.fill(cache.get_mut(at)?, at as u32 + 1)?;
        stream.copy(cache.get(at)?, host.get_mut(1 - at)?)?;
    }
    assert_same(host.join()?.read()?, &pages(&[2, 1]));
    Ok(cache.join()?.resize(4 * PAGE)?)
}

fn bad_parts_give_the_buffer_back(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    assert_fails!(stream.alloc::<u8>(4)?.into_parts([0..1, 2..5]), OutOfBounds, "2..5");
    let refused = stream.upload(&[1u32, 2, 3])?.into_parts([1..3, 0..2]).unwrap_err();
    assert_fails!(Err::<(), _>(refused.error), InvalidArgument, "0..2 and 1..3 overlap");

    let mut parts = refused.value.into_parts([0..1, 1..1, 1..3])?;
    assert_fails!(parts.get(3), OutOfBounds, "no part 3");
    let (graph, ()) = t.device.capture(|| stream.fill(parts.get_mut(0)?, 9))?;
    stream.replay(&graph)?;
    let refused = parts.join().unwrap_err();
    assert_fails!(Err::<(), _>(refused.error), InvalidOperation, "graph");
    drop(graph);
    assert_eq!(contents(&stream, &refused.value.join()?)?, [9, 2, 3]);
    Ok(())
}

/// Sets the element at `index` to 1.
///
/// # Safety
///
/// The buffer has that element.
unsafe fn mark(
    stream: &Stream,
    write_at: &Kernel,
    cache: &Unordered<u32>,
    index: i64,
) -> gpu_core::Result<()> {
    // SAFETY: the caller says so.
    unsafe { stream.launch(write_at, Grid::new(1, 1), (cache, index)) }
}

fn unordered_launches_wait_for_nothing(t: &Subject) -> Outcome {
    let ([slow, quick], write_at) = (t.streams()?, t.kernel("write_at")?);
    let mut cache = slow.alloc_filled(6, 0u32)?;
    // SAFETY: each operation has an element of its own, and all finish before the download.
    unsafe {
        let pages = cache.unordered()?;
        let (graph, ()) = t.device.capture(|| mark(&slow, &write_at, &pages, 0))?;
        let latch = Latch::shut(&slow)?;
        mark(&slow, &write_at, &pages, 1)?;
        slow.replay(&graph)?;
        quick.fill(cache.slice_mut(2..3)?, 2)?;
        slow.fill(cache.slice_mut(3..4)?, 3)?;
        mark(&quick, &write_at, &pages, 4)?;
        quick.synchronize()?;
        latch.open();
    }
    assert_eq!(contents(&slow, &cache)?, [1, 1, 2, 3, 1, 0]);
    Ok(())
}

fn unordered_launches_follow_earlier_work(t: &Subject) -> Outcome {
    let ([reader, writer], write_at) = (t.streams()?, t.kernel("write_at")?);
    let (cache, mut copy) = (writer.alloc_filled(1, 7u32)?, reader.alloc(1)?);
    let latch = Latch::shut(&reader)?;
    reader.copy(&cache, &mut copy)?;
    // SAFETY: nothing else uses the element afterwards.
    unsafe { mark(&writer, &write_at, &cache.unordered()?, 0)? };
    release(latch, &writer)?;
    assert_eq!(contents(&writer, &copy)?, [7]);
    Ok(())
}

fn unordered_launches_follow_the_replay_that_made_their_buffer(t: &Subject) -> Outcome {
    let ([held, writer], write_at) = (t.streams()?, t.kernel("write_at")?);
    let (graph, result) = t.device.capture(|| held.alloc_filled(2, 7u32))?;
    let latch = Latch::shut(&held)?;
    held.replay(&graph)?;
    // SAFETY: the launch has finished before the download.
    unsafe { mark(&writer, &write_at, &result.unordered()?, 0)? };
    release(latch, &writer)?;
    assert_eq!(contents(&writer, &result)?, [1, 7]);
    Ok(())
}

fn unordered_launches_become_writes_in_the_end(t: &Subject) -> Outcome {
    let ([home, other, reader], write_at) = (t.streams()?, t.kernel("write_at")?);
    for writer in [&home, &other] {
        let (cache, mut copy) = (home.alloc_filled(1, 0u32)?, reader.alloc(1)?);
        reader.copy(&cache, &mut copy)?;
        let latch = Latch::shut(writer)?;
        // SAFETY: the handle is gone before the next use.
        unsafe { mark(writer, &write_at, &cache.unordered()?, 0)? };
        reader.copy(&cache, &mut copy)?;
        release(latch, &reader)?;
        assert_eq!(contents(&reader, &copy)?, [1]);
    }
    Ok(())
}

fn unordered_memory_is_not_reused_while_it_runs(t: &Subject) -> Outcome {
    let ([owner, user], write_at) = (t.streams()?, t.kernel("write_at")?);
    for by_graph in [false, true] {
        let (latch, mut later) = (Latch::shut(&user)?, Vec::<Buffer<u32>>::new());
        for _ in 0..10 {
            // SAFETY: the buffer is dropped at once, so only this launch uses it.
            unsafe {
                let pages = owner.alloc::<u32>(PAGE)?.unordered()?;
                let launch = || mark(&user, &write_at, &pages, 0);
                if by_graph { user.replay(&t.device.capture(launch)?.0)? } else { launch()? }
            }
        }
        for _ in 0..10 {
            later.push(owner.alloc_filled(PAGE, 7)?);
        }
        latch.open_soon();
        t.device.synchronize()?;
        for buffer in later {
            assert_same(&contents(&owner, &buffer)?, &pages(&[7]));
        }
    }
    Ok(())
}

fn unordered_memory_is_not_unmapped_while_it_runs(t: &Subject) -> Outcome {
    let (stream, write_at) = (t.device.stream()?, t.kernel("write_at")?);
    let mut cache = t.device.alloc_growable::<u32>(PAGE)?;
    cache.resize(PAGE)?;
    // SAFETY: only this launch uses it.
    let pages = unsafe { cache.unordered()? };
    Latch::shut(&stream)?.open_soon();
    let earlier = stream.completion()?;
    // SAFETY: it has a page.
    unsafe { mark(&stream, &write_at, &pages, 0)? };
    drop(pages);
    cache.resize(0)?;
    assert!(earlier.is_complete()?, "the shrinking did not wait");
    Ok(stream.synchronize()?)
}

fn shared_writes_are_ordered_across_threads(t: &Subject) -> Outcome {
    const ROUNDS: usize = 50;
    let (streams, mixer) = (t.streams::<3>()?, t.mixer()?);
    let shared = streams[0].alloc_filled(PAGE, 1u32)?.into_shared();
    let latch = Latch::shut(&streams[0])?;
    mixer.stir(&streams[0], shared.writable(), 5)?;
    mixer.stir(&streams[1], shared.writable(), 5)?;
    release(latch, &streams[1])?;
    std::thread::scope(|scope| {
        for stream in &streams {
            scope.spawn(|| {
                (0..ROUNDS).for_each(|_| mixer.stir(stream, shared.writable(), 5).unwrap());
            });
        }
    });
    let expected = (0..2 + 3 * ROUNDS).fold(1, |value, _| mixed(value, 0, 5));
    assert_same(&contents(&streams[2], &shared)?, &pages(&[expected]));
    Ok(())
}

fn one_buffer_is_both_input_and_output(t: &Subject) -> Outcome {
    let ([first, second], mixer) = (t.streams()?, t.mixer()?);
    let buffer = second.alloc_filled(PAGE, 1u32)?;
    let latch = Latch::shut(&first)?;
    // SAFETY: no other thread has the buffer.
    mixer.mix(&first, &buffer, unsafe { buffer.view().assume_mut() }, 2)?;
    let shared = buffer.into_shared();
    mixer.mix(&second, &shared, shared.writable(), 3)?;
    release(latch, &second)?;
    let (graph, ()) = t.device.capture(|| mixer.mix(&first, &shared, shared.writable(), 4))?;
    first.replay(&graph)?;
    let expected = [2, 3, 4].into_iter().fold(1, |value, salt| mixed(value, value, salt));
    assert_same(&contents(&second, &shared)?, &pages(&[expected]));
    assert_fails!(first.copy(&shared, shared.writable()), InvalidArgument, "overlap");
    Ok(())
}

fn copy_within_matches_a_slice(t: &Subject) -> Outcome {
    let (stream, mut expected) = (t.device.stream()?, words(1, t.scale(9000, 20 << 20)));
    let (mut buffer, len) = (stream.upload(&expected)?, expected.len());
    let moves = [(0..99, 500), (1..len, 0), (0..len - 3, 3), (0..len / 2 + 9, len / 2 - 9)];
    for (source, destination) in moves.into_iter().chain([(5..9, 5), (7..7, len)]) {
        stream.copy_within(&mut buffer, source.clone(), destination)?;
        expected.copy_within(source, destination);
    }
    let (graph, ()) = t.device.capture(|| stream.copy_within(&mut buffer, 2.., 0))?;
    for _ in 0..2 {
        stream.replay(&graph)?;
        expected.copy_within(2.., 0);
    }
    assert_fails!(stream.copy_within(&mut buffer, ..=len, 0), OutOfBounds);
    assert_fails!(stream.copy_within(&mut buffer, ..2, len - 1), OutOfBounds);
    assert_fails!(stream.copy_within(&mut buffer, ..2, usize::MAX), OutOfBounds);
    assert_same(&contents(&stream, &buffer)?, &expected);
    Ok(())
}

fn batch_within_moves_pages_and_refuses_a_clash(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let mut cache = stream.upload(&pages(&[0, 1, 2, 3, 4]))?;
    let page = |from, to| BlockCopy { source: from * PAGE, destination: to * PAGE, len: PAGE };
    stream.copy_batch_within(&mut cache, &[page(1, 0), page(1, 4), page(3, 2)])?;
    let chain = stream.copy_batch_within(&mut cache, &[page(0, 2), page(2, 3)]);
    assert_fails!(chain, InvalidArgument, "block 0", "writes what block 1");
    assert_fails!(stream.copy_batch_within(&mut cache, &[page(0, 2), page(0, 5)]), OutOfBounds);
    assert_same(&contents(&stream, &cache)?, &pages(&[1, 1, 3, 3, 1]));
    Ok(())
}
