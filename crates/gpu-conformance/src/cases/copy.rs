//! Transfers, fills and views.

use gpu_runtime::{BlockCopy, Buffer, Grid, ManagedOptions, Rows, Stream, bf16, f16};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::{Latch, assert_stays_pending};
use crate::subject::{Subject, contents};

pub(super) const CASES: &[Case] = &[
    case!(round_trips_at_every_size),
    case!(views_at_odd_offsets_leave_their_neighbours),
    case!(fill_takes_any_element),
    case!(reinterpreted_views_share_bytes),
    case!(empty_buffers_copies_and_grids_succeed),
    case!(upload_ignores_later_writes_to_its_source),
    case!(download_is_a_snapshot_and_never_blocks),
    case!(pinned_access_waits_for_copies),
    case!(registered_memory_is_copied_in_place, HostRegistration),
    case!(rows_leave_their_gaps),
    case!(batch_moves_every_block),
    case!(batch_takes_any_alignment_length_and_memory),
    case!(batch_takes_managed_memory, ManagedMemory),
    case!(huge_batch_moves_every_block),
    case!(wide_fill_takes_any_alignment_and_length),
    case!(peer_copy_is_ordered_on_both_devices),
    case!(peer_source_is_overwritten_only_after_the_copy),
    case!(pinned_to_pinned_never_blocks),
    case!(pinned_rows_never_block),
    case!(managed_to_pinned_never_blocks, ManagedMemory),
    case!(download_far_past_the_pinned_limit_never_blocks),
];

fn round_trips_at_every_size(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    // So that a few MiB take every path that large transfers do.
    let mut limits = t.device.transfer_limits();
    (limits.copy_threads, limits.pinned_bytes) = (3, 2 << 20);
    t.device.set_transfer_limits(limits)?;
    let all: Vec<u8> = bytemuck::cast_slice(&words(1, 2 << 20)).to_vec();
    for len in [1, 3, 255, 4096, 4097, 16385, 65537, 1 << 19, (1 << 20) + 1, (7 << 20) - 3] {
        let input = &all[len % 7..][..len];
        let (uploaded, mut copied) = (stream.upload(input)?, stream.alloc(len)?);
        stream.copy(&uploaded, &mut copied)?;
        let mut output = vec![0; len];
        stream.read(&copied, &mut output)?;
        assert_same(&output, input);
        assert_same(&contents(&stream, &copied)?, input);
    }
    Ok(())
}

fn views_at_odd_offsets_leave_their_neighbours(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let mut expected: Vec<u8> = (0..200).collect();
    let mut buffer = stream.upload(&expected)?;
    stream.fill(buffer.slice_mut(3..10)?, 0xEE)?;
    expected[3..10].fill(0xEE);
    stream.write(&[1, 2, 3], buffer.slice_mut(51..=53)?)?;
    expected[51..=53].copy_from_slice(&[1, 2, 3]);
    let (front, back) = buffer.view_mut().split_at(101)?;
    stream.copy(front.view().slice(1..60)?, back.slice(2..61)?)?;
    expected.copy_within(1..60, 103);
    assert_same(&contents(&stream, &buffer)?, &expected);
    assert_same(&stream.download(buffer.slice(99..105)?)?.wait()?, &expected[99..105]);
    Ok(())
}

fn fill_takes_any_element(t: &Subject) -> Outcome {
    fn check<T: bytemuck::Pod + PartialEq + std::fmt::Debug + Send + Sync>(
        t: &Subject,
        value: T,
    ) -> Outcome {
        let stream = t.device.stream()?;
        let mut buffer = stream.upload(&[T::zeroed(); 1003])?;
        stream.fill(buffer.slice_mut(1..1002)?, value)?;
        assert_same(
            &contents(&stream, &buffer)?,
            &[&[T::zeroed()][..], &[value; 1001], &[T::zeroed()]].concat(),
        );
        Ok(())
    }
    check(t, 0xABu8)?;
    check(t, f16::from_f32(1.5))?;
    check(t, bf16::from_f32(-3.0))?;
    check(t, 1.25f32)?;
    check(t, std::f64::consts::PI)?;
    check(t, [1u8, 2, 3])?;
    check(t, [1u32, 2, 3, 4, 5])
}

fn reinterpreted_views_share_bytes(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let mut bytes = stream.alloc_filled(12, 0u8)?;
    stream.fill(bytes.slice_mut(4..8)?.reinterpret()?, 1.0f32)?;
    assert_eq!(
        stream.download(bytes.view().reinterpret::<u32>()?)?.wait()?,
        [0, 1.0f32.to_bits(), 0]
    );
    assert_fails!(bytes.slice(..7)?.reinterpret::<u32>(), LengthMismatch, "7 bytes");
    assert_fails!(bytes.slice(1..5)?.reinterpret::<u32>(), InvalidArgument, "aligned");
    Ok(())
}

fn empty_buffers_copies_and_grids_succeed(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let (empty, mut other) = (stream.upload::<u32>(&[])?, stream.alloc_filled(0, 1u32)?);
    stream.copy(&empty, &mut other)?;
    stream.copy(&t.device.alloc_pinned(0)?, &mut other)?;
    stream.copy_batch(&empty, &mut other, &[BlockCopy { source: 0, destination: 0, len: 0 }])?;
    stream.copy_2d(
        &empty,
        &mut other,
        Rows { count: 0, width: 4, source_stride: 4, destination_stride: 4 },
    )?;
    stream.read(&empty, &mut [])?;
    t.mixer()?.mix(&stream, &empty, &mut other, 1)?;
    assert!(contents(&stream, &other)?.is_empty());
    assert_eq!(contents(&stream, &stream.upload(&[(); 3])?)?.len(), 3);

    let mut untouched = stream.upload(&[9u32])?;
    // SAFETY: no thread runs.
    unsafe {
        stream.launch(&t.kernel("number_threads")?, Grid::new((4, 0), 32), (&mut untouched,))?
    };
    assert_eq!(contents(&stream, &untouched)?, [9]);
    Ok(())
}

fn upload_ignores_later_writes_to_its_source(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    for len in [16, 1000, 4000, 1 << 15, 1 << 22] {
        // Pinned memory is the hardest source: a driver would read it in place, later.
        let (expected, mut pinned) = (words(2, len), t.device.alloc_pinned(len)?);
        let (mut plain, pinned) = (expected.clone(), pinned.write()?);
        pinned.copy_from_slice(&expected);
        for source in [&mut plain[..], pinned] {
            let mut buffer = stream.alloc(len)?;
            let latch = Latch::shut(&stream)?;
            stream.write(source, &mut buffer)?;
            source.fill(0);
            latch.open();
            assert_same(&contents(&stream, &buffer)?, &expected);
        }
    }
    Ok(())
}

fn download_is_a_snapshot_and_never_blocks(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    for len in [100, 5 << 20] {
        let mut buffer = stream.alloc_filled(len, 0u32)?;
        let latch = Latch::shut(&stream)?;
        stream.fill(&mut buffer, 1)?;
        let download = stream.download(&buffer)?;
        stream.fill(&mut buffer, 2)?;
        assert_stays_pending(|| download.is_complete());
        latch.open();
        stream.synchronize()?;
        assert_same(&download.wait()?, &vec![1; len]);
    }
    Ok(())
}

fn pinned_access_waits_for_copies(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(3, 1 << 20));
    let (mut pinned, mut buffer) =
        (t.device.alloc_pinned(input.len())?, stream.alloc(input.len())?);
    pinned.write()?.copy_from_slice(&input);

    let latch = Latch::shut(&stream)?;
    stream.copy(&pinned, &mut buffer)?;
    assert_same(pinned.read()?, &input);
    latch.open_soon();
    pinned.write()?.fill(0);

    Latch::shut(&stream)?.open_soon();
    stream.copy(&buffer, &mut pinned)?;
    assert_same(pollster::block_on(pinned.read_async())?, &input);
    Ok(())
}

fn registered_memory_is_copied_in_place(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(4, 300_001));
    let memory = input.clone();
    let start = memory.as_ptr();
    let mut registered = t.device.register_host(memory)?;
    let mut buffer = stream.alloc(input.len())?;
    stream.copy(&registered, &mut buffer)?;
    stream.copy(buffer.slice(1..)?, registered.slice_mut(..300_000)?)?;
    assert_eq!(registered.read()?.as_ptr(), start);
    assert_same(&registered.read()?[..300_000], &input[1..]);
    Ok(())
}

fn rows_leave_their_gaps(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(5, 1000));
    let rows = Rows { count: 27, width: 13, source_stride: 37, destination_stride: 17 };
    let mut expected = vec![0; 26 * 17 + 13];
    (0..27)
        .for_each(|row| expected[row * 17..][..13].copy_from_slice(&input[5 + row * 37..][..13]));
    let (source, mut packed) = (stream.upload(&input)?, stream.alloc_filled(expected.len(), 0)?);
    stream.copy_2d(source.slice(5..)?, &mut packed, rows)?;
    assert_same(&contents(&stream, &packed)?, &expected);

    let mut pinned = t.device.alloc_pinned(expected.len())?;
    pinned.write()?.fill(0);
    stream.copy_2d(source.slice(5..)?, &mut pinned, rows)?;
    assert_same(pinned.read()?, &expected);

    assert_fails!(stream.copy_2d(&source, &mut packed, Rows { count: 28, ..rows }), OutOfBounds);
    assert_fails!(
        stream.copy_2d(&source, &mut packed, Rows { source_stride: usize::MAX, ..rows }),
        OutOfBounds
    );
    assert_fails!(
        stream.copy_2d(&source, &mut packed, Rows { width: 18, ..rows }),
        InvalidArgument,
        "stride"
    );
    Ok(())
}

fn batch_moves_every_block(t: &Subject) -> Outcome {
    let (stream, input, mut random) =
        (t.device.stream()?, words(6, 1 << 16), fastrand::Rng::with_seed(6));
    let mut blocks: Vec<_> = (0..200)
        .map(|at| BlockCopy {
            source: random.usize(..60_000),
            destination: at * 300,
            len: random.usize(..300),
        })
        .collect();
    random.shuffle(&mut blocks);
    let mut expected = vec![0; input.len()];
    blocks.iter().for_each(|it| {
        expected[it.destination..][..it.len].copy_from_slice(&input[it.source..][..it.len])
    });
    let (source, mut destination) = (stream.upload(&input)?, stream.alloc_filled(input.len(), 0)?);
    stream.copy_batch(&source, &mut destination, &blocks)?;

    let bad = [
        BlockCopy { source: 1, destination: 0, len: 999 },
        BlockCopy { source: 65_536, destination: 0, len: 1 },
    ];
    assert_fails!(stream.copy_batch(&source, &mut destination, &bad), OutOfBounds, "block 1");
    assert_same(&contents(&stream, &destination)?, &expected);
    Ok(())
}

/// Copies blocks of `lens`, between places that `seed` picks, and checks every byte.
fn check_batch<A, B>(
    stream: &Stream,
    (source, destination): (&mut Buffer<u8, A>, &mut Buffer<u8, B>),
    lens: impl IntoIterator<Item = usize>,
    seed: u64,
) -> Outcome {
    let (mut random, mut end) = (fastrand::Rng::with_seed(seed), 0);
    let (mut input, mut expected) = (vec![0; source.len()], vec![0xEE; destination.len()]);
    random.fill(&mut input);
    let mut place = |len: usize| {
        let to = end + random.usize(..16);
        // The ends agree in their alignment to 16 bytes, to 4, or by chance.
        let unit = [16, 4, 1][random.usize(..3)];
        let from = random.usize(..input.len() - len - unit) / unit * unit + to % unit;
        expected[to..][..len].copy_from_slice(&input[from..][..len]);
        end = to + len;
        BlockCopy { source: from, destination: to, len }
    };
    let blocks: Vec<_> = lens.into_iter().map(&mut place).collect();
    stream.write(&input, &mut *source)?;
    stream.fill(&mut *destination, 0xEE)?;
    let mut copy = || stream.copy_batch(&*source, &mut *destination, &blocks);
    // Other backends may take a place in their queue for each block.
    match &*stream.device().info().backend {
        "cuda" => behind_a_latch(stream, copy)?,
        _ => copy()?,
    }
    assert_same(&contents(stream, destination)?, &expected);
    Ok(())
}

const BATCH_BYTES: usize = 3 << 20;

/// Lengths from a byte to many times what one block of threads would take.
fn mixed_lens() -> impl Iterator<Item = usize> {
    (1..=40).chain([4095, 16_384, 16_385, 70_001, 300_007]).cycle().take(45 * 7)
}

fn batch_takes_any_alignment_length_and_memory(t: &Subject) -> Outcome {
    let (stream, device) = (t.device.stream()?, &t.device);
    let (mut a, mut b) = (stream.alloc(BATCH_BYTES)?, stream.alloc(BATCH_BYTES)?);
    let (mut c, mut d) = (device.alloc_pinned(BATCH_BYTES)?, device.alloc_pinned(BATCH_BYTES)?);
    check_batch(&stream, (&mut a, &mut b), mixed_lens(), 1)?;
    check_batch(&stream, (&mut a, &mut c), mixed_lens(), 2)?;
    check_batch(&stream, (&mut c, &mut a), mixed_lens(), 3)?;
    check_batch(&stream, (&mut c, &mut d), mixed_lens(), 4)?;
    check_batch(&stream, (&mut a, &mut c), [1 << 20; 2], 5)
}

fn batch_takes_managed_memory(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let mut managed = t.device.alloc_managed(BATCH_BYTES, ManagedOptions::global())?;
    let mut on_device = stream.alloc(BATCH_BYTES)?;
    check_batch(&stream, (&mut managed, &mut on_device), mixed_lens(), 6)?;
    check_batch(&stream, (&mut on_device, &mut managed), mixed_lens(), 7)
}

fn huge_batch_moves_every_block(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let (mut a, mut b) = (stream.alloc(BATCH_BYTES)?, stream.alloc(BATCH_BYTES)?);
    let blocks = if &*t.device.info().backend == "cuda" { 100_000 } else { t.scale(4500, 100_000) };
    check_batch(&stream, (&mut a, &mut b), (0..blocks).map(|it| 1 + it % 15), 8)
}

fn wide_fill_takes_any_alignment_and_length(t: &Subject) -> Outcome {
    fn check<const N: usize, K>(stream: &Stream, buffer: &mut Buffer<u8, K>) -> Outcome
    where
        [u8; N]: bytemuck::Pod,
    {
        let element: [u8; N] = std::array::from_fn(|at| at as u8 + 1);
        let (mut expected, mut end) = (vec![0; buffer.len()], 0usize);
        stream.fill(&mut *buffer, 0)?;
        for offset in [0, 1, 4, 8, 15] {
            for count in [1, 2, 3, 2500] {
                let start = (end + 1).next_multiple_of(16) + offset;
                end = start + count * N;
                stream.fill(buffer.slice_mut(start..end)?.reinterpret()?, element)?;
                expected[start..end].copy_from_slice(&element.repeat(count));
            }
        }
        assert_same(&contents(stream, buffer)?, &expected);
        Ok(())
    }
    let stream = t.device.stream()?;
    let mut buffer = stream.alloc(1 << 18)?;
    check::<4, _>(&stream, &mut buffer)?;
    check::<8, _>(&stream, &mut buffer)?;
    check::<16, _>(&stream, &mut buffer)?;
    check::<8, _>(&stream, &mut t.device.alloc_pinned(1 << 18)?)
}

fn peer_copy_is_ordered_on_both_devices(t: &Subject) -> Outcome {
    let (here, there) = (t.device.stream()?, t.other_device()?.stream()?);
    let (input, mut copy) = (words(7, 1 << 20), here.alloc(1 << 20)?);
    let (staged, mut source): (_, Buffer<u32>) =
        (there.upload(&input)?, there.alloc_filled(1 << 20, 0)?);
    Latch::shut(&there)?.open_soon();
    there.copy(&staged, &mut source)?;
    here.copy_from_peer(&source, &mut copy)?;
    there.fill(&mut source, 0)?;
    drop(source);
    assert_same(&contents(&here, &copy)?, &input);

    // Pinned memory takes the path through the host, which devices of two vendors do.
    let mut pinned = there.device().alloc_pinned(1 << 20)?;
    there.fill(&mut pinned, 5)?;
    here.copy_from_peer(&pinned, &mut copy)?;
    assert_same(&contents(&here, &copy)?, &vec![5; 1 << 20]);
    Ok(())
}

fn peer_source_is_overwritten_only_after_the_copy(t: &Subject) -> Outcome {
    let (here, there, input) = (t.device.stream()?, t.other_device()?.stream()?, words(8, 1 << 16));
    let (mut source, mut copy) = (there.upload(&input)?, here.alloc_filled(input.len(), 0)?);
    // It opens by itself, since a copy through the host may make the caller wait.
    Latch::shut(&here)?.open_soon();
    here.copy_from_peer(&source, &mut copy)?;
    there.fill(&mut source, 0)?;
    assert_same(&contents(&there, &source)?, &vec![0; input.len()]);
    assert_same(&contents(&here, &copy)?, &input);
    Ok(())
}

/// Calls `enqueue` while `stream` is latched. Neither it nor another stream may wait for the latch.
fn behind_a_latch<T>(stream: &Stream, enqueue: impl FnOnce() -> gpu_core::Result<T>) -> Outcome<T> {
    let other = stream.device().stream()?;
    let mut word = other.alloc_filled(1, 0u32)?;
    other.synchronize()?;
    let latch = Latch::shut(stream)?;
    let result = enqueue()?;
    other.fill(&mut word, 1)?;
    other.synchronize()?;
    latch.open();
    Ok(result)
}

fn pinned_to_pinned_never_blocks(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(9, 1 << 16));
    let (mut source, mut copy) =
        (t.device.alloc_pinned(input.len())?, t.device.alloc_pinned(input.len())?);
    let staged = stream.upload(&input)?;
    // The source is written behind the latch too, so a copy that does not wait its turn shows.
    behind_a_latch(&stream, || {
        stream.copy(&staged, &mut source)?;
        stream.copy(&source, &mut copy)
    })?;
    assert_same(copy.read()?, &input);
    Ok(())
}

fn pinned_rows_never_block(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(10, 64 * 50));
    let (mut source, mut copy) =
        (t.device.alloc_pinned(input.len())?, t.device.alloc_pinned(64 * 30)?);
    let staged = stream.upload(&input)?;
    let rows = Rows { count: 64, width: 30, source_stride: 50, destination_stride: 30 };
    behind_a_latch(&stream, || {
        stream.copy(&staged, &mut source)?;
        stream.copy_2d(&source, &mut copy, rows)
    })?;
    let expected: Vec<_> = input.chunks(50).flat_map(|row| &row[..30]).copied().collect();
    assert_same(copy.read()?, &expected);
    Ok(())
}

fn managed_to_pinned_never_blocks(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(11, 1 << 16));
    let mut source = t.device.alloc_managed(input.len(), ManagedOptions::global())?;
    source.write()?.copy_from_slice(&input);
    let mut copy = t.device.alloc_pinned(input.len())?;
    behind_a_latch(&stream, || stream.copy(&source, &mut copy))?;
    assert_same(copy.read()?, &input);
    Ok(())
}

fn download_far_past_the_pinned_limit_never_blocks(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(12, (100 << 20) / 4));
    let (buffer, mut limits) = (stream.upload(&input)?, t.device.transfer_limits());
    stream.synchronize()?;
    limits.pinned_bytes = 1 << 20;
    t.device.set_transfer_limits(limits)?;
    let download = behind_a_latch(&stream, || stream.download(&buffer))?;
    assert!(download.wait()? == input, "the download is wrong");
    Ok(())
}
